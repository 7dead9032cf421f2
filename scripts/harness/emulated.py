"""A host with real KVM, on a machine without: an emulator plays a CPU that can virtualise.

Its root is this machine's own programs, shared, so there is no image to rebuild. Its network
reaches nothing; only the ports that are exposed lead in, from loopback.
"""

import abc
import base64
import shutil
import socket
import subprocess
import threading
from dataclasses import dataclass
from io import BufferedRWPair
from pathlib import Path

from harness import cache, packages
from harness.host import Host
from harness.shell import CHECKOUT, Command, Failure, last_lines, output_of, say, wait_until

SCRIPTS = CHECKOUT / "scripts/emulated"
DISK = "8G"
MORTAL = "setpriv --pdeathsig=KILL"
START_TIMEOUT_S = 60
SCRIPT_TIMEOUT_S = 1800
MODULES = """
    crc32c_generic erofs ext4 loop overlay tun veth vhost_net vhost_vsock
    nft_tproxy nft_reject_inet nft_fib_inet
""".split()
ARGUMENTS = "console=ttyS0 quiet panic=-1 no_timer_check net.ifnames=0"
# As systemd mounts them.
AS_INSTALLED = "cgroups=nsdelegate,memory_recursiveprot"
# Each is slow to emulate. In counted time the kernel's own checks stay on, as on hardware.
FOR_SPEED = f"mitigations=off {AS_INSTALLED},favordynmods"
# init_on_alloc must stay. QEMU does not see what virtiofsd writes, and only the clearing of a page
# makes it forget the code that was there before.
WITHOUT_CHECKS = "audit=0 hardened_usercopy=off"


@dataclass(frozen=True)
class Kernel:
    """One of Debian's, for the host."""

    package: str
    arguments: str = f"{FOR_SPEED} {WITHOUT_CHECKS}"

    def files(self, modules: list[str]) -> tuple[Path, Path]:
        """The kernel, and an initramfs that loads those modules and the usual ones."""
        packages.install(packages.EMULATOR)
        folder, wanted = packages.unpacked(self.package), [*modules, *MODULES]
        script, init = CHECKOUT / "scripts/artifacts/build-initramfs", SCRIPTS / "mount-root"

        def make(output: Path) -> None:
            output_of([script, output, folder, init, *wanted])

        made = cache.cached("initramfs", cache.key_of(script, init, str(folder), str(wanted)), make)
        return folder / "vmlinuz", made / "initramfs"


class EmulatedHost(Host):
    address = "10.0.2.15"
    scratch = Path("/scratch")

    def __init__(self, kernel: Kernel, has_uplink: bool, system: Path | None) -> None:
        """With the disk of a `system`, it boots that. Then only the run folder is shared."""
        super().__init__()
        self.kernel, self.has_uplink, self.system = kernel, has_uplink, system
        self.disk = self.run_dir / "disk"
        self.processes: list[subprocess.Popen[bytes]] = []
        self.channels: list[BufferedRWPair] = []
        self.lock = threading.Lock()

    @abc.abstractmethod
    def boot(self) -> BufferedRWPair:
        """Starts the emulator, and returns the channel to the host's init."""

    def start(self) -> None:
        say("starting the emulated host")
        shutil.copy(SCRIPTS / "init", self.run_dir)
        if self.system:
            output_of(["cp", "--sparse=always", self.system, self.disk])
        else:
            output_of(["/sbin/mke2fs", "-qt", "ext4", "-O^has_journal", self.disk, DISK])
        self.shell = self.boot()
        self.read_line(self.shell)

    def command_line(self, share: str) -> str:
        folders = f"run={self.run_dir} artifacts={cache.ROOT}"
        return f"{ARGUMENTS} {self.kernel.arguments} share={share} {folders}"

    def sharing_root(self, server: Command) -> Command:
        return ["unshare", "--mount", SCRIPTS / "share-root", self.run_dir, cache.ROOT, *server]

    def spawn(self, command: Command) -> "subprocess.Popen[bytes]":
        """It does not get the terminal's Ctrl-C, and does not outlive this process."""
        with open(self.run_dir / "emulator.log", "ab") as log:
            self.processes.append(
                subprocess.Popen(
                    [*MORTAL.split(), *command],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )
        return self.processes[-1]

    def failure(self) -> Failure:
        logs = [self.run_dir / name for name in ("console.log", "emulator.log")]
        texts = (last_lines(log.read_text(errors="replace")) for log in logs if log.exists())
        statuses = [process.poll() for process in self.processes]
        return Failure("\n".join([f"the emulated host has failed, with {statuses}:", *texts]))

    def require_processes(self) -> None:
        if any(process.poll() is not None for process in self.processes):
            raise self.failure()

    def await_socket(self, name: str) -> None:
        """Until the last process listens on it, which comes a moment after the file appears."""

        def listens() -> bool:
            self.require_processes()
            with open(f"/proc/{self.processes[-1].pid}/net/unix", errors="replace") as sockets:
                path = str(self.run_dir / name)
                return any(row.endswith(f" {path}\n") and " 00010000 " in row for row in sockets)

        wait_until(listens, START_TIMEOUT_S, f"the emulator's {name}")

    def connect(self, name: str) -> BufferedRWPair:
        self.await_socket(name)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(SCRIPT_TIMEOUT_S)
            connection.connect(str(self.run_dir / name))
            self.channels.append(connection.makefile("rwb"))
        return self.channels[-1]

    def read_line(self, channel: BufferedRWPair, request: bytes = b"") -> bytes:
        try:
            channel.write(request)
            channel.flush()
            line = channel.readline()
        except OSError:
            line = b""
        if not line:
            raise self.failure()
        return line

    def plug_in(self) -> str:
        if not self.has_uplink:
            raise Failure("this emulated host was started with no uplink")
        return "eth1"

    def attempt(self, script: str) -> tuple[int, str]:
        with self.lock:
            reply = self.read_line(self.shell, base64.b64encode(script.encode()) + b"\n")
        status, _, output = reply.partition(b" ")
        return int(status), base64.b64decode(output).decode(errors="replace")

    def close(self) -> None:
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        for channel in self.channels:
            channel.close()
        super().close()
