"""scripts/test."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import artifacts, cache, packages
from harness.shell import CHECKOUT, Command, run_main, say

SOURCE_FOLDERS = [".ci", "docs", "guest-agent", "include", "scripts", "src", "tests"]
PYTHON = [sys.executable, "-B", "-m"]
CPUS = len(os.sched_getaffinity(0))
# Each of pytest's processes has a host of its own, and an emulated one keeps one CPU busy.
HOSTS = min(CPUS, 4)


def files(*suffixes: str) -> list[Path]:
    found = (path for folder in SOURCE_FOLDERS for path in Path(folder).rglob("*"))
    return sorted(path for path in found if path.is_file() and path.suffix in suffixes)


def shell_scripts() -> list[Path]:
    return [path for path in files("", ".sh") if b"bash" in path.read_bytes().partition(b"\n")[0]]


def tidy(tree: Path, sources: list[Path]) -> Command:
    """The analyser is slow, so each CPU takes some of the files."""
    script = f'printf "%s\\0" "${{@:2}}" | xargs -0 -P {CPUS} -n 8 clang-tidy --quiet -p "$1"'
    quiet = f"set -o pipefail; {script} 2>&1 | sed '/ generated\\.$/d'"
    return ["bash", "-c", quiet, "-", tree, *sources]


def checks(quick: bool) -> Iterator[tuple[str, Command]]:
    python, unit_tests = files(".py"), Path("tests/unit")
    yield "clang-format", ["clang-format", "--dry-run", "--Werror", *files(".c", ".h")]
    yield "shfmt", ["shfmt", "--diff", *shell_scripts()]
    yield "shellcheck", ["shellcheck", "--external-sources", *shell_scripts()]
    yield "black", [*PYTHON, "black", "--quiet", "--check", "--diff", *python]
    yield "flake8", [*PYTHON, "flake8", *python]
    yield "mypy", [*PYTHON, "mypy", "--cache-dir", cache.ROOT / "mypy"]

    release, unit = artifacts.build_programs(), artifacts.build_programs("unit")
    yield "unit tests", ["ctest", "--test-dir", unit, "--output-on-failure", "--no-tests=error"]
    if quick:
        say("skipped, because of --quick: clang-tidy and the end-to-end tests")
        return

    programs = [path for path in files(".c") if unit_tests not in path.parents]
    yield "clang-tidy", tidy(release, programs)
    yield "clang-tidy, on the unit tests", tidy(unit, sorted(unit_tests.glob("*.c")))
    artifacts.build_all()
    yield "end-to-end tests", [*PYTHON, "pytest", "--verbose", "--tb=short", f"-n{HOSTS}"]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/test", description="Installs what is missing, builds, and runs every check."
    )
    parser.add_argument("--quick", action="store_true", help="no clang-tidy, and no guests")
    parser.add_argument("--only", metavar="WORDS", help="only end-to-end tests with this name")
    arguments = parser.parse_args()
    os.chdir(CHECKOUT)
    packages.install(packages.CHECKS)
    if arguments.only:
        artifacts.build_all()
        return subprocess.call([*PYTHON, "pytest", "--verbose", "-k", arguments.only])

    failed = []
    for name, command in checks(arguments.quick):
        began = time.monotonic()
        passed = subprocess.call(command, stdin=subprocess.DEVNULL) == 0
        say(f"{name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s")
        if not passed:
            failed.append(name)
    say(f"these failed: {', '.join(failed)}" if failed else "every check that ran has passed")
    return 1 if failed else 0


if __name__ == "__main__":
    run_main(main)
