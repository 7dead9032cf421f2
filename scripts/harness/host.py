"""The machine that a daemon runs on."""

import abc
import os
import shlex
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.shell import Failure, Service

UPLINK = "uplink"
# Not /tmp by default: it is often in memory, and this holds disks.
TEMPORARY = Path(os.environ.get("MAYFLY_TMPDIR", "/var/tmp"))


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def cpu_can_virtualise() -> bool:
    return bool({"vmx", "svm"} & set(Path("/proc/cpuinfo").read_text().split()))


class Host(Service):
    """The cache and the run folder have the same paths there as here."""

    # How many times longer things take there than on hardware, for deadlines.
    slowness = 1
    # The address on the host that this machine's loopback reaches.
    address = "127.0.0.1"
    # A folder on the host's own disk.
    scratch: Path

    def __init__(self) -> None:
        self.run_dir = Path(tempfile.mkdtemp(prefix="mayfly-", dir=TEMPORARY))
        self.run_dir.chmod(0o711)

    def close(self) -> None:
        shutil.rmtree(self.run_dir)

    @abc.abstractmethod
    def attempt(self, script: str) -> tuple[int, str]:
        """Runs a bash script as root. Returns its exit status and all that it printed."""

    @abc.abstractmethod
    def expose(self, port: int) -> None:
        """Makes a port on this machine's loopback lead to that port at `address`."""

    @abc.abstractmethod
    def plug_in(self) -> str:
        """Returns the host's end of a link whose other end is here, and named UPLINK."""

    def run(self, script: str) -> str:
        status, output = self.attempt(f"set -e\n{script}")
        if status != 0:
            raise Failure(f"on the host, this failed:\n{script}\n{output}")
        return output

    def write(self, path: Path, text: str) -> None:
        self.run(f"printf %s {shlex.quote(text)} > {shlex.quote(str(path))}")


class LocalHost(Host):
    """This machine."""

    def start(self) -> None:
        self.scratch = self.run_dir

    def attempt(self, script: str) -> tuple[int, str]:
        # A file, since what the script leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as output:
            command = ["bash", "-c", script]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            output.seek(0)
            return done.returncode, output.read().decode(errors="replace")

    def expose(self, port: int) -> None:
        """It is there already."""

    def plug_in(self) -> str:
        self.run(f"ip link add wan type veth peer name {UPLINK}")
        return "wan"
