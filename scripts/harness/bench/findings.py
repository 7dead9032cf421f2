"""What was measured, and how it is shown."""

import json
import math
import statistics
from dataclasses import dataclass, field

Row = dict[str, float]
Table = dict[str, Row]

# A nearest-rank p99 of fewer would only be the longest again.
ROUNDS_FOR_P99 = 100
AT_MOST = {
    "life_vs_firecracker": 0.5,
    "life_vs_crun": 1,
    "burst_vs_firecracker": 0.5,
    "restore_vs_firecracker": 0.5,
    "cold_vs_firecracker": 0.8,
    "cold_vs_qemu": 0.7,
    "restore_vs_qemu": 0.1,
    "claim_vs_crun": 1,
    "claim_vs_runsc": 0.05,
    "exec_vs_fork": 3,
    "pandas_vs_import": 0.05,
    "pandas_life_vs_import": 0.05,
    "fork_child_vs_restore": 0.7,
    "store_vs_zstd": 2,
    "work_vs_host": 1.15,
    "shared_read_mib": 16,
    "near_limits_p99_ms": 250,
    "idle_mib": 5,
    "vmm_mib": 1,
    "pandas_mib": 25,
    "wakeups_per_s": 1,
    "loaded_vs_empty": 1.2,
    "core_2000_vs_20_streams": 1,
}
AT_LEAST = {"gateway_vs_direct": 0.8} | {
    f"{device}_vs_{peer}": 1
    for device in ("disk", "vsock", "network")
    for peer in ("qemu", "firecracker")
}


@dataclass
class Findings:
    tables: dict[str, Table] = field(default_factory=dict)
    summary: Row = field(default_factory=dict)

    def add(self, other: "Findings") -> None:
        self.tables |= other.tables
        self.summary |= other.summary

    def print(self) -> None:
        for title, table in self.tables.items():
            print_table(title, table)
        print("\nSummary\n")
        for name, value in self.summary.items():
            print(f"{name:<32}{value:>10g}  {verdict(name, value)}".rstrip())


def row_of(samples: dict[str, list[int]] | str) -> Row:
    """From what the tools in tests/bench print."""
    measures = json.loads(samples) if isinstance(samples, str) else samples
    times = sorted(each / 1000 for each in measures["us"])
    row = {"median_ms": round(statistics.median(times), 2)}
    if len(times) >= ROUNDS_FOR_P99:
        row["p99_ms"] = round(times[math.ceil(0.99 * len(times)) - 1], 2)
    row |= {"max_ms": round(times[-1], 2), "rounds": len(times)}
    return row | {name: statistics.median_low(of) for name, of in measures.items() if name != "us"}


def ratio(ours: Row, theirs: Row) -> float:
    return round(ours["median_ms"] / theirs["median_ms"], 3)


def verdict(name: str, value: float) -> str:
    if name in AT_MOST:
        return f"{'meets' if value <= AT_MOST[name] else 'MISSES'} at most {AT_MOST[name]}"
    if name in AT_LEAST:
        return f"{'meets' if value >= AT_LEAST[name] else 'MISSES'} at least {AT_LEAST[name]}"
    return ""


def print_table(title: str, table: Table) -> None:
    columns = max((list(row) for row in table.values()), key=len)
    columns += {name for row in table.values() for name in row} - set(columns)
    lines = [["", *(name.replace("_", " ") for name in columns)]]
    for name, row in table.items():
        lines.append([name, *(f"{row[each]:,g}" if each in row else "" for each in columns)])
    first, *widths = (max(map(len, cells)) for cells in zip(*lines))
    print(f"\n{title}\n")
    for name, *cells in lines:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep="   ")
