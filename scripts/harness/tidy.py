"""Runs clang-tidy on each file that has not passed as it is now. Takes a build tree, then files."""

import functools
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import cache
from harness.shell import CHECKOUT, output_of, run_main

PASSED = cache.ROOT / "tidy"


@functools.cache
def included_by(path: Path) -> list[Path]:
    folders = [path.parent, CHECKOUT / "include", CHECKOUT / "src", CHECKOUT]
    names = re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def with_headers(source: Path) -> list[Path]:
    found = [source]
    for path in found:
        found += [header for header in included_by(path) if header not in found]
    return found


def passes(tree: Path, settings: str, source: Path) -> bool:
    stamp = PASSED / cache.key_of(settings, str(source), *with_headers(CHECKOUT / source))
    if stamp.exists():
        return True
    command = ["clang-tidy", "--quiet", "-p", str(tree), str(source)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    tree, *sources = map(Path, sys.argv[1:])
    PASSED.mkdir(exist_ok=True)
    version = output_of(["clang-tidy", "--version"])
    settings = cache.key_of(version, CHECKOUT / ".clang-tidy", CHECKOUT / "CMakeLists.txt")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        return 0 if all([*threads.map(functools.partial(passes, tree, settings), sources)]) else 1


if __name__ == "__main__":
    run_main(main)
