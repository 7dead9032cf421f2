"""A host with KVM on which to measure: this machine, or an emulated one in counted time."""

import contextlib
import dataclasses
import re
import shlex
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path

from harness import artifacts
from harness.artifacts import Artifacts
from harness.bench.findings import Row, row_of
from harness.daemon import Daemon
from harness.host import Host, LocalHost, cpu_can_virtualise
from harness.qemu import CountedHost
from harness.shell import Failure, Service

SETTINGS = """\
reserved_disk = 0
memory_overcommit = 100
cpu_overcommit = 2000
[tenants]
max_concurrent = 4096
requests_per_s = 100000
max_open_requests = 4096
[sessions]
max_disk_rate = 1000GiB
max_disk_ops = 1000000
[pool]
warm =
"""
MORE_ROUNDS_IN_REAL_TIME = 20
# What the daemon and the tools start, besides the peers.
PROGRAMS = [f"/usr/bin/{name}" for name in "bash cp mount sleep true umount unshare".split()]
PROGRAMS += ["/usr/sbin/mke2fs"]
FILES = ["/etc/ld.so.cache", "/etc/mke2fs.conf", "/etc/passwd", "/etc/group"]


def libraries_of(programs: list[Path]) -> set[str]:
    """What is no dynamic program has none."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    return set(re.findall(r"(/\S+) \(0x", listing))


class Rig(Service):
    """In counted time, a wait for anything outside the emulator makes the clock jump. So there, all
    that is measured runs in a root of its own, in memory."""

    def __init__(
        self,
        images: Collection[str] = ("python",),
        peers: Collection[str] = (),
        memory_gib: int = 4,
        always_emulate: bool = False,
    ) -> None:
        """`peers` are the programs and folders that it needs beyond our own."""
        self.built: Artifacts = artifacts.build_for("kvm")
        self.images, self.peers = images, peers
        self.is_counted = always_emulate or not cpu_can_virtualise()
        self.clock = "counted time" if self.is_counted else "real time"
        self.host: Host = CountedHost(memory_gib) if self.is_counted else LocalHost()
        self.programs = self.built.build
        self.wrapper = ""

    def start(self) -> None:
        self.host.start()
        if self.is_counted:
            self.move_into_memory()

    def close(self) -> None:
        self.host.close()

    def move_into_memory(self) -> None:
        scratch, build = self.host.scratch, self.built.build
        others = [Path(path) for path in (*PROGRAMS, *self.peers)]
        ours = [*build.glob("bin/*"), *build.glob("libexec/mayfly/mayfly-*")]
        files = " ".join(map(str, (*others, *FILES, *libraries_of(ours + others))))
        images = " ".join(f"{name}@*/{{image.json,root.erofs}}" for name in self.images)
        holder = self.host.run(
            f"""
            mount -t tmpfs -o size=90%,mode=755 bench {scratch}
            mkdir {scratch}/images
            cp -r {build}/{{bin,libexec,tools}} {self.built.kernel} {scratch}
            (cd {self.built.images} && cp -L --parents {images} {scratch}/images)

            mount --mkdir -t tmpfs -o mode=755 root /run/root
            cd /run/root
            mkdir -p usr/{{bin,sbin,lib,lib64}} dev proc sys run tmp old .{scratch}
            ln -s usr/{{bin,sbin,lib,lib64}} .
            for file in {files}; do install -D $file .$file; done
            unshare --mount bash -ec 'for each in /dev /proc /sys {scratch}; do
                    mount --rbind $each .$each
                done
                pivot_root . old
                /usr/bin/umount --lazy old
                exec /usr/bin/sleep infinity' > /dev/null &
            until [ "$(cat /proc/$!/comm)" = sleep ]; do sleep 0.01; done
            echo $!
            """
        ).strip()
        self.wrapper = f"nsenter --mount --target {holder}"
        self.programs = scratch
        self.built = dataclasses.replace(
            self.built, kernel=scratch / "vmlinux", images=scratch / "images"
        )

    def rounds(self, counted: int) -> int:
        return counted * (1 if self.is_counted else MORE_ROUNDS_IN_REAL_TIME)

    def image_file(self, name: str) -> str:
        return self.host.run(f"echo {self.built.images}/{name}@*/root.erofs").strip()

    def run(self, script: str, daemon: Daemon | None = None, then: str = "true") -> str:
        """With the tools on the PATH. `then` follows at once, with the host's own programs."""
        exports = f"LC_ALL=C PATH={self.programs}/tools:{self.programs}/bin:$PATH"
        if daemon:
            exports += f" MAYFLY_URL={daemon.url} MAYFLY_TOKEN={daemon.token}"
        return self.host.run(f"{exports} {self.wrapper} bash -ec {shlex.quote(script)} && {then}")

    def time(self, script: str, daemon: Daemon | None = None) -> Row:
        """QEMU may warn before the result."""
        return row_of(self.run(script, daemon).splitlines()[-1])

    @contextlib.contextmanager
    def daemon(self, settings: str) -> Iterator[Daemon]:
        """`settings` go on from within [pool]. A warning in its log fails the benchmark."""
        overlay = self.host.run_dir / "bench.conf"
        overlay.write_text(f"{SETTINGS}{settings}\n")
        daemon = Daemon(self.host, self.built, overlay)
        daemon.program, daemon.log = self.programs / "bin/mayflyd", self.host.scratch / "log"
        try:
            daemon.launch(self.wrapper)
            daemon.wait_for_pools()
            yield daemon
        finally:
            complaints = self.host.attempt(
                f"grep -E ': (warning|error): ' {daemon.log}; rm {daemon.log}"
            )[1]
            daemon.close()
            if complaints:
                raise Failure(f"mayflyd has complained:\n{complaints}")


@contextlib.contextmanager
def gvisor_daemon(settings: str) -> Iterator[Daemon]:
    """On this machine itself. `settings` go on from within [pool]."""
    with LocalHost() as host:
        overlay = host.run_dir / "bench.conf"
        overlay.write_text(f"{SETTINGS}{settings}\n")
        with Daemon(host, artifacts.build_for("gvisor"), overlay) as daemon:
            yield daemon
