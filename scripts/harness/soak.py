"""scripts/soak."""

import argparse
import os
from collections.abc import Iterator

from harness import artifacts, matrix, packages
from harness.checks import end_to_end, run_checks, sanitized
from harness.shell import CHECKOUT, Command, run_main

PARTS = {
    "sessions": "3,000 on gVisor and 1,000 on KVM, with flat memory and descriptors",
    "lives": "500 sessions in a row on KVM, each with a fork, and none lost",
    "limits": "those that take minutes to reach",
    "kills": "each process, at every step of a create, a snapshot and a delete",
    "threads": "the VMM's and the core's, under ThreadSanitizer",
    "addresses": "the moves between two KVM hosts, under AddressSanitizer and UBSan",
}
# They use every kind of worker that the core has.
THREADED_TESTS = "test_store or test_s3 or test_workspace_snapshots or test_audit or test_sessions"


def checks(parts: list[str], isolations: list[str]) -> Iterator[tuple[str, Command]]:
    if "limits" in parts:
        archives = artifacts.build_programs("unit") / "tests/unit/soak_archives"
        yield "the entries of an archive", ["env", "LLVM_PROFILE_FILE=/dev/null", archives]
        yield end_to_end(matrix.GVISOR, "--soak", "-m", "soak", "-k", "not test_soak", "-n3")
    if "lives" in parts and "kvm" in isolations:
        yield end_to_end(matrix.fastest("kvm"), "--soak", "-k", "test_500_lives", "--capture=no")
    for isolation in isolations:
        host = matrix.fastest(isolation)
        if "sessions" in parts:
            yield end_to_end(host, "--soak", "-k", "stay_flat", "--capture=no")
        if "kills" in parts:
            yield end_to_end(host, "--thorough", "--full-counts", "-k", "test_kills", "-rP")
        if "addresses" in parts and isolation == "kvm":
            yield end_to_end(host, sanitized("addresses"), "-k", "test_moves")
    if "threads" in parts:
        tree = artifacts.build_programs("threads") / "tests/threads"
        yield "the VMM's threads", [tree / "vmm-threads"]
        yield end_to_end(matrix.GVISOR, sanitized("threads"), "-n2", "-k", THREADED_TESTS)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/soak",
        description="Runs the checks that are too long for CI. "
        + " ".join(f"{name}: {text}." for name, text in PARTS.items()),
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--isolation", nargs="+", choices=["gvisor", "kvm"], default=["gvisor", "kvm"]
    )
    arguments = parser.parse_args()
    os.chdir(CHECKOUT)
    packages.install(packages.END_TO_END)
    return run_checks(checks(arguments.only, arguments.isolation))


if __name__ == "__main__":
    run_main(main)
