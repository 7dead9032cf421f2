"""Runs one of the scripts again, in a Debian 13 that is kept in the cache.

It installs its own packages there, and builds mayfly with them. It shares the guest kernel, the
images and the emulators, which hold nothing of the system that built them.
"""

from pathlib import Path

from harness import artifacts, cache, packages, tools
from harness.host import TEMPORARY
from harness.qemu import QemuHost
from harness.shell import CHECKOUT, Command, run_step, say

BUILD, ENTER = (tools.RECIPES / name for name in ("build-debian-13", "enter-root"))


def build_root() -> Path:
    packages.install(packages.IMAGES)

    def make(folder: Path) -> None:
        say("building a Debian 13, once: about a minute")
        folder.chmod(0o700)
        run_step("building Debian 13", [BUILD, folder])

    return cache.cached("debian-13", cache.key_of(BUILD), make) / "root"


def inside(script: str, *arguments: str | Path, shared: Path | None = None) -> Command:
    """`shared` is one more folder that it sees."""
    artifacts.build_images()
    artifacts.build_runsc()
    QemuHost.fetch()
    tools.seaweedfs()
    tools.node_modules()
    folders = [TEMPORARY, cache.ROOT, CHECKOUT, *filter(None, [shared])]
    enter: Command = ["unshare", "--mount", ENTER, build_root(), *folders, "--"]
    kernel = f"MAYFLY_KERNEL={artifacts.build_kernel()}"
    return [
        *enter,
        "env",
        "--unset=MAYFLY_CALLER",
        kernel,
        CHECKOUT / "scripts" / script,
        *arguments,
    ]
