"""scripts/bench."""

import argparse
import json
import traceback
from collections.abc import Callable
from pathlib import Path

from harness import artifacts, etcd, matrix, packages, tools
from harness.bench import audit, density, devices, firecracker, fleet, lives, native, network
from harness.bench import sharing, snapshots, starts, work
from harness.bench.findings import Findings
from harness.host import cpu_can_virtualise
from harness.shell import Failure, run_main, say

# The last three seal the process from the network.
PARTS: dict[str, Callable[[], Findings]] = {
    "starts": starts.measure,
    "life": lives.measure_life,
    "burst": lives.measure_burst,
    "devices": devices.measure,
    "density": density.measure,
    "sharing": sharing.measure,
    "work": work.measure,
    "copies": snapshots.measure_copies,
    "fork": snapshots.measure_wide_fork,
    "zstd": snapshots.measure_large_store,
    "refusals": network.measure_refusals,
    "gvisor": native.measure_starts,
    "streams": native.measure_streams,
    "audit": audit.measure,
    "gateway": network.measure_gateway,
    "store": snapshots.measure_store,
    "fleet": fleet.measure,
}
COUNTED = "counted time (1 ns per instruction; not hardware time)"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Measures speed and density, beside peers."
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="just these parts")
    parser.add_argument(
        "--firecracker", metavar="PATH", help="Firecracker's program, with its jailer beside it"
    )
    arguments = parser.parse_args()
    if arguments.firecracker:
        firecracker.use(Path(arguments.firecracker))

    packages.install(packages.BENCH)
    if list(arguments.only) != ["fleet"]:
        artifacts.build_for("kvm")
        artifacts.build_runsc()
        matrix.MACHINES[matrix.fastest("kvm")].fetch()
    if "fleet" in arguments.only:
        etcd.program()
    if "store" in arguments.only:
        tools.seaweedfs()
    findings, failed = Findings(), []
    for name in (name for name in PARTS if name in arguments.only):
        try:
            findings.add(PARTS[name]())
        except Failure as failure:
            say(f"{name} has no figures: {failure}")
            failed.append(name)
        except Exception:
            # A fault in one part must not cost the figures of all the others.
            say(f"{name} has no figures:\n{traceback.format_exc()}")
            failed.append(name)

    clock = "real time" if cpu_can_virtualise() else COUNTED
    if arguments.json:
        print(json.dumps({"clock": clock, "failed": failed, **vars(findings)}, indent=2))
    else:
        print(f"Whatever needs KVM is measured in {clock}.")
        findings.print()
    return 1 if failed else 0


if __name__ == "__main__":
    run_main(main)
