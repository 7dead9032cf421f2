"""An emulated host with AMD-V, in QEMU."""

import json
import re
from io import BufferedRWPair
from pathlib import Path
from typing import ClassVar

from harness import packages, tools
from harness.emulated import FOR_SPEED, EmulatedHost, Kernel
from harness.host import UPLINK
from harness.shell import Command, Failure

CLOUD = "linux-image-cloud-amd64" if packages.IS_DEBIAN_13 else "linux-image-6.12-cloud-amd64"
MODULES = "kvm-amd virtio_pci virtio_blk virtio_net virtio_console virtiofs".split()
FIRMWARE = ["-L", "/usr/share/seabios", "-L", "/usr/share/qemu"]
# These are slow to emulate. With ERMS and its kin, each byte of a copy or a fill would count as a
# whole instruction.
SLOW_FEATURES = "la57=off,erms=off,fsrm=off,fsrs=off,fzrm=off,fsrc=off,pku=off,smap=off"


class QemuHost(EmulatedHost):
    slowness = 4
    # All share this machine's TSC. On a busy machine Linux measures its rate some 0.2% off, so that
    # a session could not go from one to the next. So each is told what the first has measured.
    tsc_khz: ClassVar[dict[type, str]] = {}

    def __init__(
        self,
        kernel: Kernel = Kernel(CLOUD),
        has_uplink: bool = False,
        system: Path | None = None,
        cpu: str = "max",
        cpus: int = 2,
        memory_gib: int = 4,
    ) -> None:
        super().__init__(kernel, has_uplink, system)
        self.cpu, self.cpus, self.memory = cpu, cpus, f"{memory_gib}G"

    @staticmethod
    def fetch(kernel: Kernel = Kernel(CLOUD)) -> None:
        kernel.files(MODULES)
        tools.virtiofsd()
        tools.qemu()

    def start(self) -> None:
        super().start()
        measured = re.findall(r"tsc: Detected (\d+)\.(\d{3}) MHz", self.run("dmesg"))
        self.tsc_khz.setdefault(type(self), "".join(measured[-1]))

    def command_line(self, share: str) -> str:
        rate = self.tsc_khz.get(type(self))
        return super().command_line(share) + (f" tsc_early_khz={rate}" if rate else "")

    def options(self) -> list[str]:
        run = self.run_dir
        options = [
            "-nodefaults -no-user-config -display none -no-reboot -S -accel tcg",
            # Or a triple fault would end it in silence.
            "-d cpu_reset",
            f"-cpu {self.cpu},{SLOW_FEATURES} -smp {self.cpus}",
            f"-m {self.memory} -machine pc,memory-backend=memory",
            f"-object memory-backend-memfd,id=memory,size={self.memory},share=on",
            f"-chardev socket,id=root,path={run}/root.sock",
            "-device vhost-user-fs-pci,chardev=root,tag=root",
            f"-drive file={self.disk},format=raw,if=virtio,cache=unsafe,discard=unmap",
            "-netdev user,id=net,restrict=on,ipv6=off -device virtio-net-pci,netdev=net,romfile=",
            f"-chardev socket,id=shell,path={run}/shell.sock,server=on,wait=off",
            "-device virtio-serial-pci -device virtserialport,chardev=shell",
            f"-qmp unix:{run}/monitor.sock,server=on,wait=off -serial file:{run}/console.log",
        ]
        if self.has_uplink:
            options.append(f"-netdev tap,id=wan,ifname={UPLINK},script=no,downscript=no")
            options.append("-device virtio-net-pci,netdev=wan,romfile=")
        return " ".join(options).split()

    def boot(self) -> BufferedRWPair:
        kernel, initramfs = self.kernel.files(MODULES)
        share = f"--socket-path={self.run_dir}/root.sock --shared-dir={self.run_dir}/root"
        share += " --sandbox=chroot --cache=always --inode-file-handles=never --log-level=error"
        self.spawn(self.sharing_root([*tools.virtiofsd(), *share.split()]))
        self.await_socket("root.sock")
        boot: Command = ["-kernel", kernel, "-initrd", initramfs]
        arguments = ["-append", self.command_line("virtiofs")]
        self.spawn([tools.qemu(), *FIRMWARE, *self.options(), *boot, *arguments])
        self.monitor, shell = self.connect("monitor.sock"), self.connect("shell.sock")
        self.read_line(self.monitor)
        self.ask_monitor("qmp_capabilities")
        self.ask_monitor("cont")
        return shell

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


class CountedHost(QemuHost):
    """Its one CPU's clock advances by 1 ns for each instruction."""

    slowness = 20

    def __init__(self, memory_gib: int) -> None:
        super().__init__(Kernel(CLOUD, FOR_SPEED), cpus=1, memory_gib=memory_gib)

    def options(self) -> list[str]:
        return [*super().options(), "-icount", "shift=0,sleep=off"]
