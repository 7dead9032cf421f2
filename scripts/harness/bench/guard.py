"""Holds the fast paths to the counts in tests/bench/budgets.json. It judges no time.

It runs in counted time on any machine, since only there do the counts repeat.
"""

import json
import re

from harness.bench import footprint, starts
from harness.bench.findings import Row, Table, print_table
from harness.bench.rig import Rig
from harness.daemon import Daemon
from harness.shell import CHECKOUT, run_main

BUDGETS = CHECKOUT / "tests/bench/budgets.json"
PAGES_PER_MIB = 256


def least_counts(rig: Rig, daemon: Daemon, path: str) -> Row:
    """A timer that fires within a round can only add to them."""
    samples = json.loads(rig.run(f"time-sessions {path} 1", daemon))
    return {name: min(counts) for name, counts in samples.items()}


def turn_pool_off(rig: Rig, daemon: Daemon) -> None:
    """Another daemon would have to build its base snapshot again."""
    daemon.config = re.sub(r"(?m)^(min|max) = 2$", r"\1 = 0", daemon.config)
    daemon.write_config()
    rig.run(f"kill -HUP {daemon.pid}; sleep 1")


def count() -> Table:
    with Rig(always_emulate=True) as rig, rig.daemon(starts.PATHS["pool"]) as daemon:
        counts = {path: least_counts(rig, daemon, path) for path in ("live", "pool")}
        turn_pool_off(rig, daemon)
        counts["restore"] = least_counts(rig, daemon, "restore")
        # In one command: between two, the clock jumps by as much as the machine's load allows.
        smaps = rig.run("crowd add 1", daemon, then=footprint.oldest_smaps(daemon))
        for name, mib in footprint.private_memory(smaps).items():
            counts["restore"][name.replace("mib", "pages")] = round(mib * PAGES_PER_MIB)
    return counts


def main() -> int:
    counts, budgets = count(), json.loads(BUDGETS.read_bytes())
    rows = {
        f"{path}: {name.replace('_', ' ')}": {"count": counts[path][name], "budget": most}
        for path, budget in budgets.items()
        for name, most in budget.items()
    }
    print_table("To the exit of `true`", rows)
    excesses = [name for name, row in rows.items() if not 0 < row["count"] <= row["budget"]]
    for name in excesses:
        print(f"{name}: over its budget, or not counted")
    return 1 if excesses else 0


if __name__ == "__main__":
    run_main(main)
