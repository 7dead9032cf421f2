"""The hosts that mayfly is tested on. docs/internals/development.md says what each adds."""

from dataclasses import dataclass

from harness.bochs import GENERIC, BochsHost
from harness.emulated import AS_INSTALLED, Kernel
from harness.host import Host, LocalHost, cpu_can_virtualise
from harness.qemu import CLOUD, QemuHost
from harness.shell import Failure

AMD, GVISOR, NATIVE = "amd", "gvisor-current", "native"
# It is `amd` and `gvisor-current` again, with the harness and all that it builds in that system.
DEBIAN_13 = "debian-13"


@dataclass(frozen=True)
class Machine:
    isolation: str
    emulator: type[QemuHost] | type[BochsHost] | None = None
    kernel: Kernel = Kernel(CLOUD)

    def fetch(self) -> None:
        """All that it needs, before the process is sealed."""
        if self.emulator:
            self.emulator.fetch(self.kernel)

    def host(self, has_uplink: bool = False) -> Host:
        if self.emulator:
            return self.emulator(self.kernel, has_uplink)
        if self.isolation == "kvm" and not cpu_can_virtualise():
            raise Failure(f"this CPU cannot virtualise; choose a host other than {NATIVE}")
        return LocalHost()


MACHINES = {
    GVISOR: Machine("gvisor"),
    AMD: Machine("kvm", QemuHost),
    "intel": Machine("kvm", BochsHost, Kernel(GENERIC)),
    "linux-6.1": Machine("kvm", QemuHost, Kernel("linux-image-amd64", AS_INSTALLED)),
    NATIVE: Machine("kvm"),
}
NAMES = [*(name for name in MACHINES if name != NATIVE or cpu_can_virtualise()), DEBIAN_13]


def fastest(isolation: str) -> str:
    return GVISOR if isolation == "gvisor" else NATIVE if cpu_can_virtualise() else AMD
