"""scripts/test."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import artifacts, cache, packages, tools
from harness.shell import CHECKOUT, Command, run_main, say

SOURCE_FOLDERS = ".ci configs debian docs guest-agent guest-shim include scripts src tests".split()
IN_UNIT_TREE = [Path("tests", name) for name in ("fuzz", "proofs", "threads", "unit")]
NO_TEST_MATCHED = 5
PYTHON = [sys.executable, "-B", "-m"]
TSC = "--noEmit --allowJs --checkJs --strict --skipLibCheck --lib es2021 --target es2021".split()
TSC += "--module commonjs --types node --typeRoots".split()
LINTR = "for (f in commandArgs(TRUE)) if (length(print(lintr::lint(f)))) quit(status = 1)"
CPUS = len(os.sched_getaffinity(0))
# Each of pytest's processes has a host of its own, and one of them mostly waits.
HOSTS = {"gvisor": 5, "kvm": min(CPUS + 1, 4)}


def files(*suffixes: str) -> list[Path]:
    found = (path for folder in SOURCE_FOLDERS for path in Path(folder).rglob("*"))
    return sorted(path for path in found if path.is_file() and path.suffix in suffixes)


def shell_scripts() -> list[Path]:
    found = files("", ".sh", ".bash", ".postinst", ".postrm", ".prerm")
    return [path for path in found if re.match(rb"#.*(bash|/sh)\n", path.read_bytes())]


def module(name: str, *arguments: str | Path) -> Command:
    return ["env", "PYTHONPATH=scripts", *PYTHON, f"harness.{name}", *arguments]


def end_to_end(isolation: str, *options: str) -> tuple[str, Command]:
    artifacts.build_for(isolation)
    command = [*PYTHON, "pytest", "tests/e2e", "-v", "--tb=short", f"--isolation={isolation}"]
    command += ["--dist=loadgroup"] * any(option.startswith("-n") for option in options)
    return f"end-to-end tests on {isolation}", [*command, *options]


def checks(quick: bool, thorough: bool) -> Iterator[tuple[str, Command]]:
    python, in_full = files(".py"), ["--thorough"] * thorough
    yield "clang-format", ["clang-format", "--dry-run", "--Werror", *files(".c", ".h")]
    yield "shfmt", ["shfmt", "--diff", *shell_scripts()]
    yield "shellcheck", ["shellcheck", "--external-sources", *shell_scripts()]
    yield "black", [*PYTHON, "black", "--quiet", "--check", "--diff", *python]
    yield "flake8", [*PYTHON, "flake8", *python]
    yield "mypy", [*PYTHON, "mypy", "--cache-dir", cache.ROOT / "mypy"]

    node, modules = tools.node(), tools.node_modules()
    yield "biome", [node, modules / ".bin/biome", "ci", "--colors=off", *files(".js", ".mjs")]
    yield "tsc", [node, modules / ".bin/tsc", *TSC, modules / "@types", *files(".js")]
    # With no network, since it would look for a newer release of itself.
    redocly: Command = ["unshare", "--net", node, modules / ".bin/redocly", "lint"]
    yield "OpenAPI", [*redocly, "--config=docs/redocly.yaml", "docs/openapi.yaml"]
    yield "lintr", ["Rscript", "-e", LINTR, *files(".R")]

    promtool = packages.unpacked("prometheus") / "usr/bin/promtool"
    yield "alert rules", [promtool, "check", "rules", "configs/alerts.yml"]
    yield "alert rules' tests", [promtool, "test", "rules", "tests/alerts.yml"]

    release, unit = artifacts.build_programs(), artifacts.build_programs("unit")
    ctest: Command = ["ctest", "--test-dir", unit, "--output-on-failure", "--no-tests=error"]
    yield "unit tests", ["env", "LLVM_PROFILE_FILE=/dev/null", *ctest, f"-j{CPUS}"]
    yield "the fuzzers' corpus", module("fuzz", "--replay")
    yield end_to_end("gvisor", f"-n{HOSTS['gvisor']}", *["--quick"] * quick, *in_full)
    if quick:
        say("skipped, because of --quick: clang-tidy, the proofs, and all that needs KVM")
        return

    apart = [path for path in files(".c") if path.parent in IN_UNIT_TREE]
    yield "clang-tidy", module("tidy", release, *sorted(set(files(".c")) - set(apart)))
    yield "clang-tidy, on the unit tests and their like", module("tidy", unit, *apart)
    yield "proofs", module("proofs")
    yield end_to_end("kvm", f"-n{HOSTS['kvm']}", *in_full)
    yield "counts on the fast paths", module("bench.guard")


def run_checks(wanted: Iterable[tuple[str, Command]], may_be_empty: bool = False) -> int:
    failed = []
    for name, command in wanted:
        began = time.monotonic()
        status = subprocess.call(command, stdin=subprocess.DEVNULL)
        if may_be_empty and status == NO_TEST_MATCHED:
            say(f"{name}: skipped, since none has that name")
            continue
        passed = status == 0
        say(f"{name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s")
        if not passed:
            failed.append(name)
    say(f"these failed: {', '.join(failed)}" if failed else "every check that ran has passed")
    return 1 if failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/test", description="Installs what is missing, builds, and runs every check."
    )
    parser.add_argument(
        "--quick", action="store_true", help="no clang-tidy, proof, KVM or slow test"
    )
    parser.add_argument("--thorough", action="store_true", help="all tests, at their full counts")
    parser.add_argument("--only", metavar="WORDS", help="only end-to-end tests with this name")
    arguments = parser.parse_args()
    os.chdir(CHECKOUT)
    packages.install(packages.CHECKS)
    wanted: Iterable[tuple[str, Command]] = checks(arguments.quick, arguments.thorough)
    if arguments.only:
        kinds = ["gvisor"] if arguments.quick else ["gvisor", "kvm"]
        options = ["-k", arguments.only, *["--thorough"] * arguments.thorough]
        wanted = (end_to_end(isolation, *options) for isolation in kinds)
    return run_checks(wanted, bool(arguments.only))


if __name__ == "__main__":
    run_main(main)
