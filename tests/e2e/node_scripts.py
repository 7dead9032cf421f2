"""Runs the scripts of tests/sdk, beside the packages that they import."""

import shutil

from harness import tools
from harness.shell import CHECKOUT


def node_command(folder, script, *imported):
    folder.mkdir(exist_ok=True)
    for name in script, *imported:
        shutil.copy(CHECKOUT / "tests/sdk" / name, folder)
    if not (folder / "node_modules").exists():
        (folder / "node_modules").symlink_to(tools.node_modules())
    return [tools.node(), folder / script]
