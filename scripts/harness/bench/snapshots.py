"""What pauses, forks and snapshots cost."""

import json
import re
import shlex
import statistics
from typing import Any

from harness import artifacts, internet, matrix
from harness.bench.findings import Findings, Row
from harness.bench.rig import Rig
from harness.daemon import Daemon
from harness.internet import Internet
from harness.s3 import S3
from harness.shell import say

WRITTEN_MIB = 32
ROUNDS = 3
SNAPSHOT_MIB = 256
TITLES = {
    "pause": "Pause",
    "pause_and_store": "Pause, and store",
    "fork": "Fork one",
    "fork_again": "Fork one again",
    "further_child": "Each further child",
    "restore": "A create, by restore",
}


def time_copies(rig: Rig, daemon: Daemon, size: str) -> Row:
    """Milliseconds for each step. The first round builds the base, and stores it."""
    say(f"timing pauses and forks: {size}")
    lines = rig.run(f"time-copies {1 + ROUNDS} {size} {WRITTEN_MIB}", daemon).splitlines()
    samples = [json.loads(line) for line in lines[1:]]
    return {
        step: round(statistics.median(each[step] for each in samples) / 1000, 2) for step in TITLES
    }


def measure_copies() -> Findings:
    with Rig() as rig, rig.daemon("max = 0") as daemon:
        tiny, large = (time_copies(rig, daemon, size) for size in ("tiny", "large"))
    rows = {
        title: {"tiny_ms": tiny[step], "large_ms": large[step]} for step, title in TITLES.items()
    }
    summary = {
        f"{step}_large_vs_tiny": round(large[step] / tiny[step], 3)
        for step in ("pause", "pause_and_store", "fork")
    }
    summary["child_vs_restore"] = max(
        round(size["further_child"] / size["restore"], 3) for size in (tiny, large)
    )
    title = f"A session that has written {WRITTEN_MIB} MiB, in {rig.clock}"
    return Findings({title: rows}, summary)


def count_bytes(daemon: Daemon) -> Row:
    def ask(path: str, options: str = "") -> str:
        return daemon.as_admin(
            f'curl -fsS -H "Authorization: Bearer $MAYFLY_TOKEN" {options} $MAYFLY_URL{path}'
        )

    def post(path: str, **body: object) -> Any:
        return json.loads(
            ask(path, f"-H 'Accept: application/json' -d {shlex.quote(json.dumps(body))}")
        )

    def bytes_read() -> float:
        return float(re.findall(r'store_bytes_total{direction="read"} (.*)', ask("/metrics"))[0])

    session = f"/v1/sessions/{post('/v1/sessions', size='tiny', timeout_s=3600)['id']}"
    post(
        f"{session}/exec",
        code=f"import os; data = [os.urandom(1 << 20) for _ in range({SNAPSHOT_MIB})]",
        timeout_s=1800,
    )
    first = post(f"{session}/snapshot", kind="full")
    post(f"{session}/exec", code="data[100] = os.urandom(1 << 20)")
    second = post(f"{session}/snapshot", kind="full")
    before = bytes_read()
    post(f"/v1/sessions/{post('/v1/sessions', snapshot=first['id'])['id']}/exec", argv=["true"])
    sizes = {
        "snapshot_mib": first["bytes"],
        "second_adds_mib": second["added_bytes"],
        "lazy_fetched_mib": bytes_read() - before,
    }
    return {name: round(size / 2**20, 2) for name, size in sizes.items()}


def measure_store() -> Findings:
    """These are bytes, so the clock does not matter."""
    say("counting the bytes of snapshots in S3")
    internet.seal()
    with matrix.MACHINES[matrix.fastest("kvm")].host(has_uplink=True) as host:
        with Internet(host) as network, S3(network) as s3:
            overlay = host.run_dir / "store.conf"
            overlay.write_text(f"{s3.settings('bench')}[pool]\nmax = 0\n")
            with Daemon(host, artifacts.build_for("kvm"), overlay) as daemon:
                sizes = count_bytes(daemon)
    summary = {
        "second_snapshot_mib": sizes["second_adds_mib"],
        "lazy_fetched_part": round(sizes["lazy_fetched_mib"] / sizes["snapshot_mib"], 4),
    }
    return Findings({"Snapshots in S3": {f"Of {SNAPSHOT_MIB} random MiB": sizes}}, summary)
