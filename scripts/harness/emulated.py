"""A host with real KVM, on a machine without: QEMU emulates a CPU that has AMD-V.

Its root is this machine's own programs, shared over virtio-fs, so there is no image to rebuild. Its
network reaches nothing; only the ports that are exposed lead in, from loopback.
"""

import base64
import json
import shutil
import socket
import subprocess
import threading
from io import BufferedRWPair
from pathlib import Path

from harness import cache, packages
from harness.host import UPLINK, Host
from harness.shell import CHECKOUT, Command, Failure, last_lines, output_of, say, wait_until

SCRIPTS = CHECKOUT / "scripts/emulated"
KERNEL = "linux-image-6.12-cloud-amd64"
DISK = "8G"
START_TIMEOUT_S = 60
SCRIPT_TIMEOUT_S = 1800


class EmulatedHost(Host):
    slowness = 4
    address = "10.0.2.15"

    def __init__(
        self,
        counted_time: bool = False,
        has_uplink: bool = False,
        cpu: str = "max",
        memory_gib: int = 4,
        system: Path | None = None,
    ) -> None:
        """In counted time, the host's clock advances by 1 ns for each instruction.

        With the disk of a `system`, it boots that. Then only the run folder is shared with it.
        """
        super().__init__()
        self.system = system
        self.counted_time = counted_time
        self.slowness *= 5 if counted_time else 1
        self.has_uplink = has_uplink
        self.cpu = cpu
        self.memory = f"{memory_gib}G"
        self.scratch = Path("/scratch")
        self.processes: list[subprocess.Popen[bytes]] = []
        self.channels: list[BufferedRWPair] = []
        self.lock = threading.Lock()

    def start(self) -> None:
        packages.install(packages.EMULATOR)
        command = self.qemu_command()
        say("starting the emulated host")
        shutil.copy(SCRIPTS / "init", self.run_dir)
        disk = self.run_dir / "disk"
        if self.system:
            output_of(["cp", "--sparse=always", self.system, disk])
        else:
            output_of(["/sbin/mke2fs", "-qt", "ext4", "-O^has_journal", disk, DISK])

        self.spawn(["unshare", "--mount", SCRIPTS / "share-root", self.run_dir, cache.ROOT])
        self.await_socket("root.sock")
        self.spawn(command)
        self.monitor, self.shell = self.connect("monitor.sock"), self.connect("shell.sock")
        self.read_line(self.monitor)
        self.ask_monitor("qmp_capabilities")
        self.ask_monitor("cont")
        self.read_line(self.shell)

    def qemu_command(self) -> Command:
        kernel, run = packages.unpacked(KERNEL), self.run_dir
        # When it enters or leaves a guest, QEMU can lose sight of a pending interrupt until the
        # next one. If that was a one-shot timer's, no next one comes, and the host hangs; a
        # periodic tick always brings one. In counted time, timers cannot race with the CPU.
        tick = "" if self.counted_time else "nohz=off highres=off"
        # These are slow to emulate. With ERMS, each byte of a copy would also count as a whole
        # instruction. The kernel's own checks stay on in counted time, as they would on hardware.
        cpu = f"{self.cpu},la57=off,erms=off,pku=off,smap=off"
        lax = "" if self.counted_time else "init_on_alloc=0 audit=0 hardened_usercopy=off"
        arguments = (
            f"console=ttyS0 quiet panic=-1 mitigations=off no_timer_check net.ifnames=0 {tick}"
            f" {lax} rootfstype=virtiofs root=root rw init={run}/init -- {kernel}"
        )
        options = [
            "-nodefaults -no-user-config -display none -no-reboot -S",
            # With a second CPU, QEMU's emulation of AMD-V crashes the host or its guests.
            f"-accel tcg -cpu {cpu} -smp 1 -m {self.memory} -machine memory-backend=memory",
            f"-object memory-backend-memfd,id=memory,size={self.memory},share=on",
            f"-chardev socket,id=root,path={run}/root.sock",
            "-device vhost-user-fs-pci,chardev=root,tag=root",
            f"-drive file={run}/disk,format=raw,if=virtio,cache=unsafe,discard=unmap",
            "-netdev user,id=net,restrict=on,ipv6=off -device virtio-net-pci,netdev=net,romfile=",
            f"-chardev socket,id=shell,path={run}/shell.sock,server=on,wait=off",
            "-device virtio-serial-pci -device virtserialport,chardev=shell",
            f"-qmp unix:{run}/monitor.sock,server=on,wait=off -serial file:{run}/console.log",
            "-icount shift=0,sleep=off" if self.counted_time else "",
        ]
        if self.has_uplink:
            options.append(f"-netdev tap,id=wan,ifname={UPLINK},script=no,downscript=no")
            options.append("-device virtio-net-pci,netdev=wan,romfile=")
        boot = ["-kernel", str(kernel / "vmlinuz"), "-append", arguments]
        return ["qemu-system-x86_64", *" ".join(options).split(), *boot]

    def spawn(self, command: Command) -> None:
        """It does not get the terminal's Ctrl-C, and does not outlive this process."""
        with open(self.run_dir / "emulator.log", "ab") as log:
            self.processes.append(
                subprocess.Popen(
                    ["setpriv", "--pdeathsig=KILL", *command],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            )

    def failure(self) -> Failure:
        logs = [self.run_dir / name for name in ("console.log", "emulator.log")]
        text = "".join(log.read_text(errors="replace") for log in logs if log.exists())
        return Failure(f"the emulated host has failed:\n{last_lines(text)}")

    def await_socket(self, name: str) -> None:
        """Until it listens, which comes a moment after the file appears."""

        def listens() -> bool:
            if any(process.poll() is not None for process in self.processes):
                raise self.failure()
            with open("/proc/thread-self/net/unix", errors="replace") as sockets:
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

    def ask_monitor(self, command: str, arguments: dict[str, str] | None = None) -> None:
        request = json.dumps({"execute": command, "arguments": arguments or {}}).encode()
        reply = json.loads(self.read_line(self.monitor, request))
        while "event" in reply:
            reply = json.loads(self.read_line(self.monitor))
        if reply.get("return") not in ({}, ""):
            raise Failure(f"QEMU refused {command}: {reply}")

    def expose(self, port: int) -> None:
        rule = f"hostfwd_add net tcp:127.0.0.1:{port}-{self.address}:{port}"
        self.ask_monitor("human-monitor-command", {"command-line": rule})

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
