"""Fails if any modules include each other in a circle. A module is a source file with its header.

CMake keeps the folders in order. This does the same for the files within each.
"""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from harness.shell import CHECKOUT, Failure, run_main


def module_of(path: Path) -> str:
    return path.relative_to(CHECKOUT).with_suffix("").as_posix().removeprefix("src/")


def main() -> int:
    modules: TopologicalSorter[str] = TopologicalSorter()
    for folder in "src", "guest-agent":
        for path in (CHECKOUT / folder).rglob("*.[ch]"):
            included = set(re.findall(r'^#include "(.+)\.h"', path.read_text(), re.M))
            modules.add(module_of(path), *included - {module_of(path)})
    try:
        modules.prepare()
    except CycleError as error:
        raise Failure(f"these include each other: {' <- '.join(error.args[1])}") from error
    return 0


if __name__ == "__main__":
    run_main(main)
