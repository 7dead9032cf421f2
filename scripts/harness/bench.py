"""scripts/bench."""

import argparse
import dataclasses
import json
import shlex
import statistics
from dataclasses import dataclass

from harness import artifacts, bench_audit, bench_network, bench_snapshots, internet, packages
from harness.artifacts import Artifacts
from harness.daemon import Daemon
from harness.emulated import EmulatedHost
from harness.host import Host, LocalHost, cpu_can_virtualise
from harness.shell import Failure, run_main, say

# The config that makes every create take one path, and how many rounds to time under emulation.
PATHS = {
    "cold": ("max = 0\nbase_snapshots = false", 3),
    "restore": ("max = 0", 9),
    "pool": ("min = 2\nmax = 2", 9),
}
PANDAS = "min = 1\nmax = 1\n[sessions]\ndefault_image = python-ds"
PANDAS_CELL = """import pandas as pd
pd.DataFrame({"k": ["a", "b", "a"], "n": [1, 2, 3]}).groupby("k").sum()"""
IMPORT_ROUNDS = 3
MORE_ROUNDS_IN_REAL_TIME = 5
# The first may build the snapshot, and the second reads in what the first did not.
WARM_UP_ROUNDS = 2
TITLES = {"cold": "Cold start", "restore": "Restore", "pool": "Pool claim"}


@dataclass
class Figures:
    median_ms: float
    max_ms: float
    rounds: int
    vm_exits: int
    page_faults: int
    idle_private_mib: float
    idle_cgroup_mib: float


def copy_into_memory(host: Host, built: Artifacts) -> Artifacts:
    """In counted time, waiting for anything outside the emulator makes the clock jump."""
    host.run(
        f"""
        mount -t tmpfs bench {host.scratch}
        mkdir {host.scratch}/images
        cp -r {built.build}/{{bin,libexec,tools}} {built.kernel} {host.scratch}
        cd {built.images}
        cp -L --parents python{{,-ds}}@*/{{image.json,root.squashfs}} {host.scratch}/images
        """
    )
    return dataclasses.replace(
        built, kernel=host.scratch / "vmlinux", images=host.scratch / "images"
    )


def idle_memory(daemon: Daemon) -> tuple[float, float]:
    """Of the oldest sandbox: its anonymous pages, and all that its cgroup is charged."""
    private_kib, charged = daemon.host.run(
        f"""
        sleep 1
        cgroups=$(ls -d /sys/fs/cgroup/{{,memory/}}{daemon.name}/sandbox-* 2>/dev/null || true)
        oldest=$(cat $(printf '%s/cgroup.procs ' $cgroups) | sort -n | head -1)
        cd "$(dirname "$(grep -lx $oldest $(printf '%s/cgroup.procs ' $cgroups))")"
        maps=$(sed 's|.*|/proc/&/smaps_rollup|' cgroup.procs)
        awk '/^Pss_Anon:/ {{sum += $2}} END {{print sum}}' $maps
        cat memory.current 2>/dev/null || cat memory.usage_in_bytes
        """
    ).split()
    return round(int(private_kib) / 2**10, 1), round(int(charged) / 2**20, 1)


def daemon_for(host: Host, built: Artifacts, settings: str) -> Daemon:
    overlay = host.run_dir / "bench.conf"
    overlay.write_text(f"reserved_disk = 0\n[pool]\nwarm =\n{settings}\n")
    daemon = Daemon(host, built, overlay)
    if isinstance(host, EmulatedHost):
        daemon.program, daemon.log = host.scratch / "bin/mayflyd", host.scratch / "log"
    return daemon


def time_pandas_import(host: Host, built: Artifacts) -> float:
    """In milliseconds, on the host itself, from the image's files once they are in its cache."""
    seconds = host.run(
        f"""
        mount --mkdir -o loop,ro {built.images}/python-ds@*/root.squashfs {host.scratch}/pandas
        trap 'umount {host.scratch}/pandas' EXIT
        TIMEFORMAT=%R
        for round in {{0..{IMPORT_ROUNDS}}}; do
            time chroot {host.scratch}/pandas python3 -c 'import pandas'
        done
        """
    ).split()
    return 1000 * statistics.median(map(float, seconds[1:]))


def measure(host: Host, built: Artifacts, path: str, with_pandas: bool = False) -> Figures:
    settings, rounds = PATHS[path]
    cell = shlex.quote(json.dumps({"code": PANDAS_CELL})) if with_pandas else ""
    rounds *= 1 if isinstance(host, EmulatedHost) else MORE_ROUNDS_IN_REAL_TIME
    say(f"timing {built.isolation}: {TITLES[path].lower()}, {rounds} rounds")
    with daemon_for(host, built, PANDAS if with_pandas else settings) as daemon:
        lines = daemon.as_admin(
            f"time-to-first-command {WARM_UP_ROUNDS + rounds} {cell}"
        ).splitlines()
        private, charged = idle_memory(daemon)

    samples = [json.loads(line) for line in lines[WARM_UP_ROUNDS:]]
    if any(sample["path"] != path for sample in samples):
        raise Failure(f"not every session took the path {path}: {samples}")
    return Figures(
        median_ms=round(statistics.median(sample["us"] for sample in samples) / 1000, 2),
        max_ms=round(max(sample["us"] for sample in samples) / 1000, 2),
        rounds=len(samples),
        vm_exits=statistics.median_low(sample["exits"] for sample in samples),
        page_faults=statistics.median_low(sample["faults"] for sample in samples),
        idle_private_mib=private,
        idle_cgroup_mib=charged,
    )


def print_table(title: str, paths: dict[str, Figures]) -> None:
    print(f"\n{title}\n")
    row = "{:<12}{:>11}{:>10}{:>8}{:>10}{:>10}{:>13}{:>18}{:>17}".format
    print(
        row(
            "",
            "median ms",
            "max ms",
            "rounds",
            "of cold",
            "VM exits",
            "page faults",
            "idle private MiB",
            "idle cgroup MiB",
        )
    )
    for path, figures in paths.items():
        values = dataclasses.astuple(figures)
        ratio = f"{figures.median_ms / paths['cold'].median_ms:.3f}"
        print(row(TITLES[path], *values[:3], ratio, *values[3:]))


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Measures starts, copies, the audit and the gateway."
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    arguments = parser.parse_args()

    built = artifacts.build_for("kvm")
    on_hardware = cpu_can_virtualise()
    with LocalHost() if on_hardware else EmulatedHost(counted_time=True) as host:
        if not on_hardware:
            built = copy_into_memory(host, built)
        paths = {path: measure(host, built, path) for path in PATHS}
        pandas = measure(host, built, "pool", with_pandas=True)
        import_ms = time_pandas_import(host, built)
        say("timing refusals")
        with daemon_for(host, built, "max = 0") as daemon:
            refusals = {"kvm": bench_network.time_refusals(daemon)}
        with daemon_for(host, built, "max = 0") as daemon:
            copies = bench_snapshots.time_copies(daemon)
    with LocalHost() as host:
        built = artifacts.build_for("gvisor")
        gvisor = {path: measure(host, built, path) for path in ("cold", "pool")}
        audit = bench_audit.measure(host, built)
    packages.install(packages.BENCH)
    packages.seaweedfs()
    internet.seal()
    gateway, refusals["gvisor"] = bench_network.measure(built)
    store = bench_snapshots.measure_store(artifacts.build_for("kvm"))
    pandas_vs_import = round(pandas.median_ms / import_ms, 4)
    gateway_vs_direct = round(gateway["gateway_mib_per_s"] / gateway["direct_mib_per_s"], 3)

    clock = "real time" if on_hardware else "counted time (1 ns per instruction; not hardware time)"
    if not arguments.json:
        print("From the create request to the exit of `true`: the python image, size small.")
        print_table(f"KVM, in {clock}:", paths)
        print(f"\nA create and a first pandas cell, from the pool, take {pandas.median_ms} ms:")
        print(f"{pandas_vs_import} of the {import_ms:.0f} ms that importing it takes on the host.")
        print(f"That session then has {pandas.idle_private_mib} MiB of private memory.")
        bench_snapshots.print_figures(copies, store, clock)
        print_table("gVisor, in real time:", gvisor)
        print(f"\nAmong {bench_audit.RECORDS:,} audit records, in real time:\n")
        print(f"A search by session takes {audit['by_session_ms']} ms,")
        print(f"and one that must read them all {audit['whole_scan_ms']} ms.")
        print("\nA TLS download by a native client, in real time:\n")
        print(f"{gateway['direct_mib_per_s']} MiB/s directly,")
        print(f"and {gateway['gateway_mib_per_s']} MiB/s through a gateway: {gateway_vs_direct}.")
        print(f"An idle gateway has {gateway['idle_private_mib']} MiB of private memory.")
        print("\nSeconds until a tool gives up on a host that is not allowed:\n")
        for isolation, tools in refusals.items():
            print(f"{isolation}: {', '.join(f'{tool} {time}' for tool, time in tools.items())}")
        return 0
    summary = {
        "restore_vs_cold": round(paths["restore"].median_ms / paths["cold"].median_ms, 4),
        "claim_vs_cold": round(paths["pool"].median_ms / paths["cold"].median_ms, 4),
        "idle_private_mib": paths["pool"].idle_private_mib,
        "idle_mib": paths["pool"].idle_cgroup_mib,
        "pandas_vs_import": pandas_vs_import,
        "gateway_vs_direct": gateway_vs_direct,
        **bench_snapshots.ratios(copies),
        "second_snapshot_mib": store["second_adds_mib"],
        "lazy_fetched_part": round(store["lazy_fetched_mib"] / store["snapshot_mib"], 4),
    }
    report = {
        "clock": clock,
        "paths": paths,
        "pandas": {"first_cell": pandas, "import_ms": import_ms},
        "copies_ms": copies,
        "store": store,
        "gvisor": gvisor,
        "audit": audit,
        "gateway": gateway,
        "refusal_s": refusals,
        "summary": summary,
    }
    print(json.dumps(report, indent=2, default=dataclasses.asdict))
    return 0


if __name__ == "__main__":
    run_main(main)
