"""Firecracker under its jailer, with our kernel, image and agent. The user builds it."""

import contextlib
import json
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness.bench import peers
from harness.bench.findings import Row
from harness.bench.rig import Rig
from harness.shell import Failure, say

# As in tests/bench/firecracker.c.
CGROUP = "/sys/fs/cgroup/mayfly-peer-firecracker"
DRIVE = {"is_root_device": False, "cache_type": "Unsafe"}
# The size `small`, with no device that the job can do without.
MACHINE = {
    "boot-source": {
        "kernel_image_path": "vmlinux",
        "initrd_path": "agent.cpio",
        "boot_args": "quiet 8250.nr_uarts=0 reboot=k panic=-1 swiotlb=noforce no_timer_check",
    },
    "drives": [
        {**DRIVE, "drive_id": "image", "path_on_host": "image", "is_read_only": True},
        {**DRIVE, "drive_id": "disk", "path_on_host": "disk", "is_read_only": False},
    ],
    "machine-config": {"vcpu_count": 2, "mem_size_mib": 1024},
    "vsock": {"guest_cid": 3, "uds_path": "vsock"},
}


program: Path | None = None


def use(path: Path) -> None:
    global program
    program = path.resolve()
    if not (program.is_file() and program.with_name("jailer").is_file()):
        raise Failure(f"{path} must be Firecracker's program, with `jailer` beside it")


class Firecracker:
    def __init__(self, rig: Rig, path: Path) -> None:
        self.rig, self.folder = rig, rig.host.scratch / "firecracker"
        self.has_snapshot = False
        # An emulated host sees only some of this machine's folders.
        shutil.copy(path, rig.host.run_dir / "firecracker")
        shutil.copy(path.with_name("jailer"), rig.host.run_dir)
        rig.host.run(
            f"""
            mkdir -p {self.folder}/{{files,jails/firecracker}}; cd {self.folder}
            cp {rig.host.run_dir}/{{firecracker,jailer}} .
            cp {rig.built.kernel} files/vmlinux; cp {rig.image_file('python')} files/image
            cp {rig.programs}/libexec/mayfly/agent.cpio files
            {peers.FORMAT} disk.base 5G > /dev/null
            """
        )
        self.configure({})

    def configure(self, changes: dict[str, object]) -> None:
        self.rig.host.write(self.folder / "files/machine.json", json.dumps(MACHINE | changes))
        self.rig.host.run(f"chmod a+r {self.folder}/files/*")

    @contextlib.contextmanager
    def cleaning_up(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.rig.host.attempt(f"echo 1 > {CGROUP}/cgroup.kill; rmdir {CGROUP}/*/ {CGROUP}")

    def time(self, what: str, count: int) -> Row:
        """Cold boots must come first, since a snapshot keeps the disk that it has used."""
        say(f"timing Firecracker: {what}")
        script = f"cd {self.folder}\n"
        if what != "cold" and not self.has_snapshot:
            script += f"time-firecracker save {shlex.quote(peers.warm_up())}\n"
            self.has_snapshot = True
        with self.cleaning_up():
            return self.rig.time(f"{script}time-firecracker {what} {count}")


def set_up(rig: Rig) -> Firecracker | None:
    if not program:
        say("there are no figures against Firecracker: give its program with --firecracker")
    return Firecracker(rig, program) if program else None
