"""What pauses, forks and snapshots cost."""

import json
import re
import shlex
import statistics
from typing import Any

from harness.artifacts import Artifacts
from harness.daemon import Daemon
from harness.emulated import EmulatedHost
from harness.host import LocalHost, cpu_can_virtualise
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

Times = dict[str, dict[str, float]]


def time_copies(daemon: Daemon) -> Times:
    """Milliseconds, by size and step. The first round builds the base, and stores it."""
    times = {}
    for size in "tiny", "large":
        say(f"timing pauses and forks: {size}")
        lines = daemon.as_admin(f"time-copies {1 + ROUNDS} {size} {WRITTEN_MIB}").splitlines()
        samples = [json.loads(line) for line in lines[1:]]
        times[size] = {
            step: round(statistics.median(each[step] for each in samples) / 1000, 2)
            for step in TITLES
        }
    return times


def ratios(times: Times) -> dict[str, float]:
    tiny, large = times["tiny"], times["large"]
    found = {
        f"{step}_large_vs_tiny": large[step] / tiny[step]
        for step in ("pause", "pause_and_store", "fork")
    }
    found["child_vs_restore"] = max(
        size["further_child"] / size["restore"] for size in (tiny, large)
    )
    return {name: round(ratio, 3) for name, ratio in found.items()}


def count_bytes(daemon: Daemon) -> dict[str, float]:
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


def measure_store(built: Artifacts) -> dict[str, float]:
    """In a process sealed from the network. These are bytes, so the clock does not matter."""
    say("counting the bytes of snapshots in S3")
    with LocalHost() if cpu_can_virtualise() else EmulatedHost(has_uplink=True) as host:
        with Internet(host) as network, S3(network) as s3:
            overlay = host.run_dir / "store.conf"
            overlay.write_text(f"{s3.settings('bench')}[pool]\nmax = 0\n")
            with Daemon(host, built, overlay) as daemon:
                return count_bytes(daemon)


def print_figures(times: Times, store: dict[str, float], clock: str) -> None:
    print(f"\nA session that has written {WRITTEN_MIB} MiB, in {clock}:\n")
    row = "{:<22}{:>10}{:>10}{:>15}".format
    print(row("", "tiny ms", "large ms", "large of tiny"))
    for step, title in TITLES.items():
        tiny, large = times["tiny"][step], times["large"][step]
        print(row(title, tiny, large, f"{large / tiny:.2f}"))
    print(f"\nA further child costs at most {ratios(times)['child_vs_restore']} restores.")
    print(f"A full snapshot of {store['snapshot_mib']} MiB in S3:")
    print(f"after a change of 1 MiB, another adds {store['second_adds_mib']} MiB;")
    print(f"a lazy restore has fetched {store['lazy_fetched_mib']} MiB when `true` exits.")
