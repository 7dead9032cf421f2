"""How many sessions a host holds, and whether it is slower for them."""

import json
import shlex

from harness.bench import footprint, starts
from harness.bench.findings import Findings, Table, ratio
from harness.bench.rig import Rig
from harness.daemon import Daemon
from harness.shell import say

HOST_GIB = 14
FEW, MANY, WORKING, WITH_PANDAS = 5, 500, 150, 20
WORK = shlex.quote(json.dumps({"command": "python3 -c 'print(6 * 7)' > answer"}))


def time_requests(rig: Rig, daemon: Daemon, alive: int) -> Table:
    return {
        f"{title}, among {alive}": rig.time(
            f"time-sessions {path} {rig.rounds(starts.SOME)}", daemon
        )
        for title, path in (("Pool claim", "pool"), ("In a live session", "live"))
    }


def measure_crowd(rig: Rig) -> Findings:
    with rig.daemon(starts.PATHS["pool"]) as daemon:
        rig.run(f"crowd add {FEW}", daemon)
        empty, before = time_requests(rig, daemon, FEW), footprint.spare_mib(daemon)
        say(f"starting {MANY} sessions")
        rig.run(f"crowd add {MANY - FEW}", daemon)
        idle = footprint.spare_mib(daemon)
        cost = {"host_mib": footprint.mib_each(before, idle, MANY - FEW)}
        cost |= footprint.private_memory(daemon.host.run(footprint.oldest_smaps(daemon)))
        cost["wakeups_per_s"] = footprint.wakeups_per_s(daemon)
        loaded = time_requests(rig, daemon, MANY)

        say("running commands in them")
        answers = rig.time(f"crowd visit {MANY}", daemon)
        work = rig.time(f"crowd visit {WORKING} {WORK}", daemon)
        more = footprint.mib_each(idle, footprint.spare_mib(daemon), WORKING)
    times = empty | loaded | {"`true` in each": answers, f"Python in {WORKING}": work}
    costs = {"Idle": cost, "After starting Python": {"host_mib": round(cost["host_mib"] + more, 2)}}
    summary = {
        "idle_mib": cost["host_mib"],
        "idle_private_mib": round(cost["guest_private_mib"] + cost["vmm_private_mib"], 2),
        "vmm_mib": cost["vmm_private_mib"],
        "wakeups_per_s": cost["wakeups_per_s"],
        "sessions_answering": answers["rounds"],
        "sessions_working": work["rounds"],
        "loaded_vs_empty": max(map(ratio, loaded.values(), empty.values())),
    }
    return Findings({f"A crowded host, in {rig.clock}": times, "Each session": costs}, summary)


def measure_pandas(rig: Rig) -> float:
    say(f"starting {WITH_PANDAS} sessions that run pandas")
    with rig.daemon(starts.PANDAS) as daemon:
        rig.run(f"crowd add 1 {starts.PANDAS_CELL}", daemon)
        before = footprint.spare_mib(daemon)
        rig.run(f"crowd add {WITH_PANDAS} {starts.PANDAS_CELL}", daemon)
        return footprint.mib_each(before, footprint.spare_mib(daemon), WITH_PANDAS)


def measure() -> Findings:
    with Rig(("python", "python-ds"), memory_gib=HOST_GIB) as rig:
        pandas_mib = measure_pandas(rig)
        findings = measure_crowd(rig)
    findings.tables["Each session"]["After a pandas cell"] = {"host_mib": pandas_mib}
    findings.summary["pandas_mib"] = pandas_mib
    return findings
