"""An emulated host with Intel's VT-x, in Bochs.

Bochs has no virtio, and cannot load a kernel. So it boots from a CD, and its root and its scripts
come over a tap, in a network namespace that has nothing else.
"""

import shutil
import threading
from io import BufferedRWPair
from pathlib import Path

from harness import cache, packages, tools
from harness.emulated import MORTAL, START_TIMEOUT_S, EmulatedHost, Kernel
from harness.host import UPLINK
from harness.shell import output_of, wait_until

GENERIC = "linux-image-amd64" if packages.IS_DEBIAN_13 else "linux-image-6.12-amd64"
# With APICv, Bochs refuses the address of the posted interrupts' descriptor, and so every entry.
MODULES = ["kvm-intel enable_apicv=0", *"e1000 ata_piix sd_mod 9pnet_fd 9p".split()]
SKYLAKE, ICE_LAKE = "corei7_skylake_x", "corei7_icelake_u"
LOADER = ["/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32"]
SERVER = "10.0.2.2"

# With sync=slowdown, its clock follows the real one: see build-bochs.
CONFIG = """\
romimage: file={bios}, options=fastboot
vgaromimage: file=/usr/share/seabios/vgabios-isavga.bin
display_library: nogui
cpu: model={host.model}, count={host.cpus}, ips={host.tsc_mhz}000000, reset_on_triple_fault=0
memory: guest=2048, host=2048
clock: sync=slowdown, time0=utc
pci: enabled=1, chipset=i440fx, slot1=e1000
ata0-master: type=disk, mode=flat, path={host.disk}
ata1-master: type=cdrom, status=inserted, path={host.run_dir}/boot.iso
boot: cdrom
com1: enabled=1, mode=file, dev={host.run_dir}/console.log
e1000: card=0, enabled=1, mac=52:54:00:00:00:01, ethmod=tuntap, ethdev=/dev/net/tun:share
info: action=ignore
error: action=ignore
panic: action=fatal
"""
UPLINK_CARD = f"""\
e1000: card=1, enabled=1, mac=52:54:00:00:00:02, ethmod=tuntap, ethdev=/dev/net/tun:{UPLINK}
"""


class BochsHost(EmulatedHost):
    slowness = 10

    def __init__(
        self,
        kernel: Kernel = Kernel(GENERIC),
        has_uplink: bool = False,
        system: Path | None = None,
        model: str = SKYLAKE,
        cpus: int = 1,
        tsc_mhz: int = 500,
    ) -> None:
        super().__init__(kernel, has_uplink, system)
        self.model, self.cpus, self.tsc_mhz = model, cpus, tsc_mhz
        self.inside: list[str] = []

    @staticmethod
    def fetch(kernel: Kernel = Kernel(GENERIC)) -> None:
        kernel.files(MODULES)
        tools.bochs()
        tools.bochs_bios()

    def write_cd(self) -> None:
        folder = self.run_dir / "cd"
        folder.mkdir()
        for path in *map(Path, LOADER), *self.kernel.files(MODULES):
            shutil.copy(path, folder)
        # Or Linux would take the rate of the real model from CPUID.
        rate = f"tsc_early_khz={self.tsc_mhz}000"
        line = f"default vmlinuz initrd=initramfs {rate} {self.command_line('9p')}\n"
        (folder / "isolinux.cfg").write_text(line)
        options = "-quiet -l -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table"
        output_of(["genisoimage", *options.split(), "-o", self.run_dir / "boot.iso", folder])
        shutil.rmtree(folder)

    def serve_root(self) -> None:
        """The server's namespace is the one in which the rest runs too."""
        mounts = ("", "/usr", cache.ROOT, self.run_dir)
        exports = " ".join(f"--export {self.run_dir}/root{mount}" for mount in mounts)
        options = "--foreground --no-auth --no-userdb --config-file /dev/null --rfdno 0 --wfdno 1"
        diod = f"diod {options} {exports}"
        script = f"""
            ip tuntap add share mode tap
            ip address add {SERVER}/24 dev share
            ip link set share up
            exec socat TCP-LISTEN:564,bind={SERVER},fork,nodelay 'EXEC:{MORTAL} {diod},nofork'
            """
        server = self.spawn(self.sharing_root(["unshare", "--net", "bash", "-ec", script])).pid
        self.inside = ["nsenter", "--net", f"--target={server}"]

        def serves() -> bool:
            self.require_processes()
            return Path(f"/proc/{server}/comm").read_text() == "socat\n"

        wait_until(serves, START_TIMEOUT_S, "the file server")

    def boot(self) -> BufferedRWPair:
        program, config = tools.bochs(), self.run_dir / "bochsrc"
        text = CONFIG.format(host=self, bios=tools.bochs_bios())
        config.write_text(text + UPLINK_CARD * self.has_uplink)
        self.write_cd()
        self.serve_root()
        ends = [f"UNIX-LISTEN:{self.run_dir}/shell.sock", f"TCP-LISTEN:1,bind={SERVER},nodelay"]
        relay = self.spawn([*self.inside, "socat", *ends])
        shell = self.connect("shell.sock")
        emulator = self.spawn([*self.inside, program, "-q", "-f", config])

        def hang_up() -> None:
            """No packet says that it has stopped."""
            emulator.wait()
            relay.kill()

        threading.Thread(target=hang_up, daemon=True).start()
        return shell

    def plug_in(self) -> str:
        device = super().plug_in()
        here = str(threading.get_native_id())
        output_of([*self.inside, "ip", "link", "set", UPLINK, "netns", here])
        return device

    def expose(self, port: int) -> None:
        """Either side may end its half of a connection, and the other half goes on."""
        ends = ["FD\\:0\\,shut-down", f"TCP\\:{self.address}\\:{port}"]
        onward = " ".join([*self.inside, "socat", "-t600", *ends])
        listener = f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,backlog=1024"
        self.spawn(["socat", listener, f"EXEC:{MORTAL} {onward},nofork"])
