"""What pauses, forks and snapshots cost."""

import json
import re
import shlex
import statistics
from typing import Any

from harness import artifacts, internet, matrix
from harness.bench.findings import Findings, Row, Table
from harness.bench.rig import Rig
from harness.daemon import Daemon
from harness.internet import Internet
from harness.s3 import S3
from harness.shell import say

WRITTEN_MIB = 32
WRITTEN = f"head -c {WRITTEN_MIB}M /dev/urandom"
ROUNDS = 3
CHILDREN = 100
ZSTD = "/usr/bin/zstd"
SNAPSHOT_MIB = 256
TITLES = {
    "pause": "Pause",
    "pause_and_store": "Pause, and store",
    "fork": "Fork one",
    "fork_again": "Fork one again",
    "further_child": "Each further child",
    "restore": "A create, by restore",
}


def time_copies(
    rig: Rig, daemon: Daemon, size: str, further: int, source: str, rounds: int = 1
) -> Row:
    """Milliseconds for each step, in a session that holds what `source` prints. The first rounds
    build the base, store it and learn its working set."""
    say(f"timing pauses and forks: {size}")
    rig.run(f"time-copies 2 {size} 0 true", daemon)
    command = shlex.quote(f"{source} > /dev/shm/written")
    lines = rig.run(f"time-copies {rounds} {size} {further} {command}", daemon).splitlines()
    samples = [json.loads(line) for line in lines]
    return {
        step: round(statistics.median(each[step] for each in samples) / 1000, 2)
        for step in samples[0]
    }


def measure_copies() -> Findings:
    with Rig() as rig, rig.daemon("max = 0") as daemon:
        tiny, large = (
            time_copies(rig, daemon, size, 4, WRITTEN, ROUNDS) for size in ("tiny", "large")
        )
    rows = {
        title: {"tiny_ms": tiny[step], "large_ms": large[step]} for step, title in TITLES.items()
    }
    summary = {
        f"{step}_large_vs_tiny": round(large[step] / tiny[step], 3)
        for step in ("pause", "pause_and_store", "fork")
    }
    title = f"A session that has written {WRITTEN_MIB} MiB, in {rig.clock}"
    return Findings({title: rows}, summary)


def measure_wide_fork() -> Findings:
    with Rig(memory_gib=6) as rig, rig.daemon("max = 0") as daemon:
        times = time_copies(rig, daemon, "small", CHILDREN - 1, WRITTEN)
    rows = {TITLES[step]: {"ms": times[step]} for step in ("further_child", "restore")}
    summary = {"fork_child_vs_restore": round(times["further_child"] / times["restore"], 3)}
    return Findings({f"A fork of {CHILDREN}, in {rig.clock}": rows}, summary)


def measure_large_store() -> Findings:
    """zstd gives up at once on random bytes, and has to work on those of an image."""
    rows: Table = {}
    with Rig(("dev",), [ZSTD, "/usr/bin/head"], memory_gib=6) as rig:
        sources = {
            "Random bytes": ("/dev/urandom", "/dev/urandom"),
            "Programs and text": ("/dev/vda", rig.image_file("dev")),
        }
        head, file = f"head -c {SNAPSHOT_MIB}M", rig.host.scratch / "written"
        with rig.daemon("max = 0\n[sessions]\ndefault_image = dev") as daemon:
            for title, (in_guest, on_host) in sources.items():
                ours = time_copies(rig, daemon, "small", 0, f"{head} {in_guest}")["pause_and_store"]
                theirs = rig.time(
                    f"{head} {on_host} > {file}; time-program --once {ZSTD} -1qf {file}"
                )["median_ms"]
                rows[title] = {
                    "store_ms": ours,
                    "zstd_ms": theirs,
                    "ratio": round(ours / theirs, 3),
                }
    summary = {"store_vs_zstd": max(row["ratio"] for row in rows.values())}
    return Findings({f"Pause and store {SNAPSHOT_MIB} MiB, in {rig.clock}": rows}, summary)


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
