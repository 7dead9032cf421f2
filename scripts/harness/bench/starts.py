"""From a request to the exit of its first command, beside the peers."""

import json
import shlex

from harness.bench import firecracker, peers
from harness.bench.findings import Findings, Row, ratio
from harness.bench.rig import Rig
from harness.shell import say

# The config that makes every create take one path.
PATHS = {
    "cold": "max = 0\nbase_snapshots = false",
    "restore": "max = 0",
    "pool": "min = 2\nmax = 2",
    "live": "min = 2\nmax = 2",
}
PANDAS = "min = 1\nmax = 1\n[sessions]\ndefault_image = python-ds"
PANDAS_CODE = """import pandas as pd
pd.DataFrame({"k": ["a", "b", "a"], "n": [1, 2, 3]}).groupby("k").sum()"""
PANDAS_CELL = shlex.quote(json.dumps({"code": PANDAS_CODE}))
FEW, SOME, MANY = 5, 15, 100
MEMORY_GIB = 7


def time_path(rig: Rig, path: str, rounds: int) -> Row:
    say(f"timing mayfly: {path}")
    with rig.daemon(PATHS[path]) as daemon:
        return rig.time(f"time-sessions {path} {rounds}", daemon)


def time_pandas_cell(rig: Rig, rounds: int, lives: int) -> tuple[Row, Row]:
    """After a claim, and as all the CPU of a whole life."""
    say("timing mayfly: a first pandas cell")
    with rig.daemon(PANDAS) as daemon:
        return (
            rig.time(f"time-sessions pool {rounds} {PANDAS_CELL}", daemon),
            rig.time(f"time-sessions life {lives} {PANDAS_CELL}", daemon),
        )


def time_pandas_import(rig: Rig, rounds: int) -> Row:
    """On the host itself, from the image's files once they are in its cache."""
    say("timing an import of pandas")
    root = rig.host.scratch / "pandas"
    timing = f"""mount --mkdir -o loop,ro {rig.image_file('python-ds')} {root}
        time-program {rounds} /usr/bin/unshare --root {root} python3 -c 'import pandas'"""
    return rig.time(f"unshare --mount bash -ec {shlex.quote(timing)}")


def measure() -> Findings:
    with Rig(("python", "python-ds"), peers.QEMU + peers.runtime_files(), MEMORY_GIB) as rig:
        few, some, many = map(rig.rounds, (FEW, SOME, MANY))
        pandas, pandas_life = time_pandas_cell(rig, few, 2 * some)
        rows = {
            "Cold boot": (cold := time_path(rig, "cold", few)),
            "  QEMU microvm, cold": (qemu_cold := peers.time_qemu_boot(rig, few)),
            "Restore": (restore := time_path(rig, "restore", some)),
            "  QEMU microvm, restored": (qemu_restore := peers.time_qemu_restore(rig, few)),
            "Pool claim": (claim := time_path(rig, "pool", many)),
            "  crun run": (crun := peers.time_crun(rig, some)),
            "  runsc run": (runsc := peers.time_runsc(rig, few)),
            "In a live session": (live := time_path(rig, "live", many)),
            "  fork and exec": (fork := rig.time(f"time-program {many} /usr/bin/true")),
            "Claim, and a pandas cell": pandas,
            "A whole life with a pandas cell": pandas_life,
            "  import pandas": (imported := time_pandas_import(rig, rig.rounds(1))),
        }
        against_firecracker = {}
        if peer := firecracker.set_up(rig):
            for what, ours in ("cold", cold), ("restore", restore):
                rows[f"Firecracker: {what}"] = theirs = peer.time(what, few)
                against_firecracker[f"{what}_vs_firecracker"] = ratio(ours, theirs)
    summary = {
        "cold_vs_qemu": ratio(cold, qemu_cold),
        "restore_vs_qemu": ratio(restore, qemu_restore),
        "claim_vs_crun": ratio(claim, crun),
        "claim_vs_runsc": ratio(claim, runsc),
        "exec_vs_fork": ratio(live, fork),
        "pandas_vs_import": ratio(pandas, imported),
        "pandas_life_vs_import": ratio(pandas_life, imported),
        **against_firecracker,
        "restore_vs_cold": ratio(restore, cold),
        "claim_vs_cold": ratio(claim, cold),
    }
    return Findings({f"To the exit of `true`, in {rig.clock}": rows}, summary)
