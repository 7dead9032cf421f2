"""scripts/test."""

import argparse
import atexit
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import artifacts, cache, clients, debian13, matrix, packages, tools
from harness.shell import CHECKOUT, Command, last_lines, run_main, say

SOURCE_FOLDERS = """
    .ci clients configs console debian docs guest-agent include scripts src tests
""".split()
IN_UNIT_TREE = [Path("tests", name) for name in ("fuzz", "proofs", "threads", "unit")]
NO_TEST_MATCHED = 5
PYTHON = [sys.executable, "-B", "-m"]
PYTHON_APART = ["docs/examples/many_tasks.py", "clients/python/hatch_build.py"]
TSC = "--noEmit --allowJs --checkJs --strict --skipLibCheck --lib es2021 --target es2021".split()
TSC += "--module commonjs --types node --typeRoots".split()
LINTR = "for (f in commandArgs(TRUE)) if (length(print(lintr::lint(f)))) quit(status = 1)"
CPUS = len(os.sched_getaffinity(0))
# Each of pytest's processes has a host of its own, and one of them mostly waits.
PROCESSES = {"gvisor": 5, "kvm": min(CPUS + 1, 4)}
# How much of the end-to-end tests runs, as pytest's options.
EXTENTS: dict[str, list[str]] = {
    "main": ["-m", "main"],
    "quick": ["--quick"],
    "usual": [],
    "thorough": ["--thorough"],
}

Check = tuple[str, Command]


def files(*suffixes: str) -> list[Path]:
    found = (path for folder in SOURCE_FOLDERS for path in Path(folder).rglob("*"))
    found = (path for path in found if not {"node_modules", "dist"} & set(path.parts))
    return sorted(path for path in found if path.is_file() and path.suffix in suffixes)


def shell_scripts() -> list[Path]:
    found = files("", ".sh", ".bash", ".postinst", ".postrm", ".prerm")
    return [path for path in found if re.match(rb"#.*(bash|/sh)\n", path.read_bytes())]


def module(name: str, *arguments: str | Path) -> Command:
    return ["env", "PYTHONPATH=scripts", *PYTHON, f"harness.{name}", *arguments]


def end_to_end(host: str, *options: str) -> Check:
    machine = matrix.MACHINES[host]
    artifacts.build_for(machine.isolation)
    machine.fetch()
    command = [*PYTHON, "pytest", "tests/e2e", "-v", "--tb=short", f"--host={host}"]
    command += ["--dist=loadgroup"] * any(option.startswith("-n") for option in options)
    return f"end-to-end tests on {host}", [*command, *options]


def sanitized(preset: str) -> str:
    """The option for a core and a storage service that were built so.

    A daemon finds its helpers by its own path, so these get a tree with links to all the others.
    """
    built, release = artifacts.build_programs(preset) / "tests/threads", artifacts.build_programs()
    tree = release / preset
    shutil.rmtree(tree, ignore_errors=True)
    for folder in "bin", "libexec", "share", "tools":
        shutil.copytree(release / folder, tree / folder, copy_function=os.link)
    for program in tree / "bin/mayflyd", tree / "libexec/mayfly/mayfly-storage":
        program.unlink()
        shutil.copy(built / program.name, program)
    return f"--daemon=../{preset}/bin/mayflyd"


def on_host(name: str, extent: str, only: str | None = None) -> Iterator[Check]:
    if name == matrix.DEBIAN_13 and not packages.IS_DEBIAN_13:
        options = [f"--{extent}"] * (extent != "usual") + [f"--only={only}"] * bool(only)
        yield f"all on {name}", debian13.inside("test", f"--host={name}", *options)
        return
    for host in [matrix.GVISOR, matrix.AMD] if name == matrix.DEBIAN_13 else [name]:
        machine = matrix.MACHINES[host]
        # A second emulated host would cost more than its few tests.
        processes = 0 if extent == "main" and machine.emulator else PROCESSES[machine.isolation]
        options = [*EXTENTS[extent], *(["-k", only] if only else [f"-n{processes}"])]
        if extent == "thorough" and name == matrix.fastest(machine.isolation):
            options.append("--full-counts")
        if (name, extent) == (matrix.AMD, "main"):
            options += ["-m", "main or amd_too"]
        if name == matrix.GVISOR and extent in ("usual", "thorough"):
            options.append(sanitized("addresses"))
        yield end_to_end(host, *options)


def main_jobs(names: Iterable[str]) -> list[Check]:
    """The longest come first."""
    ordered = sorted(names, key=lambda name: name not in (matrix.AMD, "intel", matrix.DEBIAN_13))
    return [check for name in ordered for check in on_host(name, "main")]


def checks(extent: str) -> Iterator[Check | list[Check]]:
    packages.install(packages.LINTERS)
    python = files(".py")
    yield "clang-format", ["clang-format", "--dry-run", "--Werror", *files(".c", ".h", ".java")]
    yield "includes", module("includes")
    yield "shfmt", ["shfmt", "--diff", *shell_scripts()]
    yield "shellcheck", ["shellcheck", "--external-sources", *shell_scripts()]
    yield "black", [*PYTHON, "black", "--quiet", "--check", "--diff", *python]
    yield "flake8", [*PYTHON, "flake8", *python]
    yield "mypy", [*PYTHON, "mypy", "--cache-dir", cache.ROOT / "mypy"]
    yield "the clients' models", module("client_models", "--check")
    # Half of it is made as it is built, so it is checked as it is installed.
    mypy: Command = ["env", f"PYTHONPATH={clients.python_client()}", clients.python_with("newest")]
    mypy = [*mypy, "-Bm", "mypy", "--config-file=", "--strict", "--cache-dir", cache.ROOT / "mypy"]
    yield "mypy, on the Python client", [*mypy, "--python-version=3.11", "--package=mayfly"]
    yield "mypy, on its example and its build", [*mypy, *PYTHON_APART]

    node, modules = tools.node(), tools.node_modules()
    yield "biome", [
        node,
        modules / ".bin/biome",
        "ci",
        "--colors=off",
        *files(".js", ".mjs", ".ts", ".tsx", ".css"),
    ]
    yield "tsc", [node, modules / ".bin/tsc", *TSC, modules / "@types", *files(".js")]
    yield "tsc, on the console", module("console")
    # With no network, since it would look for a newer release of itself.
    redocly: Command = ["unshare", "--net", node, modules / ".bin/redocly", "lint"]
    yield "OpenAPI", [*redocly, "--config=docs/redocly.yaml", "docs/openapi.yaml"]
    yield "lintr", ["Rscript", "-e", LINTR, *files(".R")]

    promtool = tools.promtool()
    yield "alert rules", [promtool, "check", "rules", "configs/alerts.yml"]
    yield "alert rules' tests", [promtool, "test", "rules", "tests/alerts.yml"]

    release, unit = artifacts.build_programs(), artifacts.build_programs("unit")
    ctest: Command = ["ctest", "--test-dir", unit, "--output-on-failure", "--no-tests=error"]
    yield "unit tests", ["env", "LLVM_PROFILE_FILE=/dev/null", *ctest, f"-j{CPUS}"]
    yield "the fuzzers' corpus", module("fuzz", "--replay")
    yield from on_host(matrix.GVISOR, extent)
    if extent == "quick":
        say("skipped, because of --quick: clang-tidy, the proofs, and all that needs KVM")
        return

    apart = [path for path in files(".c") if path.parent in IN_UNIT_TREE]
    yield "clang-tidy", module("tidy", release, *sorted(set(files(".c")) - set(apart)))
    yield "clang-tidy, on the unit tests and their like", module("tidy", unit, *apart)
    yield "proofs", module("proofs")
    others = [name for name in matrix.NAMES if name != matrix.GVISOR]
    whole = [name for name in others if extent == "thorough" or name == matrix.NATIVE]
    for name in whole:
        yield from on_host(name, extent)
    counts = "counts on the fast paths", module("bench.guard")
    yield [*main_jobs(name for name in others if name not in whole), counts]


def passes(check: Check, may_be_empty: bool, is_alone: bool) -> bool:
    """The output of one that runs beside others is held until it ends. If it has failed, the end
    of that is shown again last."""
    (name, command), began = check, time.monotonic()
    output = None if is_alone else subprocess.PIPE
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=output, stderr=output and subprocess.STDOUT
    )
    sys.stdout.buffer.write(done.stdout or b"")
    sys.stdout.flush()
    if may_be_empty and done.returncode == NO_TEST_MATCHED:
        say(f"{name}: skipped, since none has that name")
        return True
    passed = done.returncode == 0
    if not passed and done.stdout:
        atexit.register(say, f"{name}:\n{last_lines(done.stdout.decode(errors='replace'))}")
    say(f"{name}: {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s")
    return passed


def run_checks(wanted: Iterable[Check | list[Check]], may_be_empty: bool = False) -> int:
    """Those in a list run side by side."""
    failed = []
    for each in wanted:
        group = each if isinstance(each, list) else [each]
        with ThreadPoolExecutor(CPUS + 1) as threads:
            results = threads.map(lambda check: passes(check, may_be_empty, len(group) == 1), group)
            failed += [name for (name, _), passed in zip(group, results) if not passed]
    say(f"these failed: {', '.join(failed)}" if failed else "every check that ran has passed")
    return 1 if failed else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/test", description="Installs what is missing, builds, and runs every check."
    )
    extents = parser.add_mutually_exclusive_group()
    for name, text in (
        ("quick", "no clang-tidy, proof, KVM or slow test"),
        ("main", "only the short main job of each host"),
        ("thorough", "all tests on every host, with full counts on one host of each isolation"),
    ):
        extents.add_argument(
            f"--{name}", dest="extent", action="store_const", const=name, help=text
        )
    parser.add_argument("--host", choices=matrix.NAMES, help="only end-to-end tests, on this host")
    parser.add_argument("--only", metavar="WORDS", help="only end-to-end tests with this name")
    arguments = parser.parse_args()
    extent = arguments.extent or "usual"
    os.chdir(CHECKOUT)
    packages.install(packages.END_TO_END)
    if arguments.host:
        hosts = [arguments.host]
    elif extent == "main" and not arguments.only:
        return run_checks([main_jobs(matrix.NAMES)])
    elif arguments.only:
        hosts = [matrix.GVISOR] + [matrix.fastest("kvm")] * (extent != "quick")
    else:
        return run_checks(checks(extent))
    wanted = (check for host in hosts for check in on_host(host, extent, arguments.only))
    return run_checks(wanted, bool(arguments.only))


if __name__ == "__main__":
    run_main(main)
