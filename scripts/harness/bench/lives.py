"""What a busy host pays: whole lives in a row, and many creates at once."""

from harness.bench import firecracker, peers
from harness.bench.findings import Findings, Row, Table, ratio
from harness.bench.rig import Rig
from harness.shell import say

COUNT = 100
MEMORY_GIB = 6


def time_mayfly(rig: Rig, what: str) -> Row:
    say(f"timing mayfly: {what}")
    with rig.daemon("") as daemon:
        return rig.time(f"time-sessions {what} {COUNT}", daemon)


def as_table(rows: Table) -> Table:
    """Each has one sample."""
    dropped = "median_ms", "max_ms", "rounds"
    return {
        title: {"ms": row["median_ms"]} | {name: row[name] for name in row if name not in dropped}
        for title, row in rows.items()
    }


def measure_life() -> Findings:
    with Rig(peers=[peers.CRUN], memory_gib=MEMORY_GIB) as rig:
        rows = {
            "mayfly": (ours := time_mayfly(rig, "life")),
            "crun": peers.time_runtime(rig, peers.CRUN, f"--life {COUNT}"),
        }
        if peer := firecracker.set_up(rig):
            rows["Firecracker"] = peer.time("life", COUNT)
    summary = {f"life_vs_{name.lower()}": ratio(ours, rows[name]) for name in list(rows)[1:]}
    title = f"All the host's CPU for a create, `true` and a delete, in {rig.clock}"
    return Findings({title: as_table(rows)}, summary)


def measure_burst() -> Findings:
    with Rig(memory_gib=MEMORY_GIB) as rig:
        rows, summary = {"mayfly": time_mayfly(rig, "burst")}, {}
        if peer := firecracker.set_up(rig):
            rows["Firecracker"] = peer.time("burst", COUNT)
            summary["burst_vs_firecracker"] = ratio(rows["mayfly"], rows["Firecracker"])
    title = f"{COUNT} creates at once, until the last `true` has exited, in {rig.clock}"
    return Findings({title: as_table(rows)}, summary)
