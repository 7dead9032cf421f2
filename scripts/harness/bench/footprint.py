"""What sandboxes take of their host while they do nothing."""

import re

from harness.bench.findings import Row
from harness.daemon import Daemon

IDLE_S = 20
GUARD_BYTES = 2 << 20
MAPPING = re.compile(r"^(\w+)-(\w+) (\S+) .*?^Anonymous: +(\d+)", re.M | re.S)


def processes(daemon: Daemon) -> str:
    """A command that lists them all, oldest first."""
    cgroups = f"/sys/fs/cgroup/{{,memory/}}{daemon.name}/sandbox-*"
    return f"cat {cgroups}/cgroup.procs 2> /dev/null | sort -n"


def spare_mib(daemon: Daemon) -> tuple[float, ...]:
    """Free, and available: the first misses what a full page cache gives up, the second what the
    kernel could reclaim."""
    report = daemon.host.run(f"sleep {IDLE_S}; cat /proc/meminfo")
    return tuple(int(kib) / 1024 for kib in re.findall(r"Mem(?:Free|Available): +(\d+)", report))


def mib_each(before: tuple[float, ...], after: tuple[float, ...], sessions: int) -> float:
    return round(max(first - second for first, second in zip(before, after)) / sessions, 2)


def oldest_smaps(daemon: Daemon) -> str:
    """A command that prints them."""
    return f"cat /proc/$({processes(daemon)} | head -1)/smaps"


def private_memory(smaps: str) -> Row:
    """Of a VMM. The guest's lies between the two guards that are furthest apart."""
    mappings = [
        (int(start, 16), int(end, 16), rights, int(kib) / 1024)
        for start, end, rights, kib in MAPPING.findall(smaps)
    ]
    guards = [
        start
        for start, end, rights, _ in mappings
        if rights == "---p" and end - start >= GUARD_BYTES
    ]
    low, high = max(zip(guards, guards[1:]), key=lambda pair: pair[1] - pair[0])
    guest = sum(mib for start, _, _, mib in mappings if low < start < high)
    own = sum(mib for *_, mib in mappings) - guest
    return {"guest_private_mib": round(guest, 2), "vmm_private_mib": round(own, 2)}


def wakeups_per_s(daemon: Daemon) -> float:
    """Of each sandbox, on average: how often one of its threads went back to sleep."""
    count, *marks = map(
        float,
        daemon.host.run(
            f"""
            threads=$({processes(daemon)} | sed 's|.*|/proc/&/task/*/status|')
            wc -l <<< "$threads"
            mark() {{
                cut -d' ' -f1 /proc/uptime
                awk '/^voluntary_ctxt_switches/ {{sum += $2}} END {{print sum}}' $threads
            }}
            mark; sleep {IDLE_S}; mark
            """
        ).split(),
    )
    return round((marks[3] - marks[1]) / (marks[2] - marks[0]) / count, 2)
