"""A stand-in for the internet: a network namespace, joined to its hosts and to nothing else."""

import ctypes
import functools
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from harness.host import UPLINK, Host
from harness.shell import Command, Service, output_of

CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000

# All but the private one are set aside for documentation, and so count as public.
ROUTER = "203.0.113.1"
HOST = "203.0.113.2"
SITE = "203.0.113.10"
SECOND_HOST = "203.0.113.3"
RESOLVER = "203.0.113.53"
OFF_LIST = "203.0.113.66"
PRIVATE = "10.9.8.7"

ETC = {
    "resolv.conf": f"nameserver {RESOLVER}\n",
    "nsswitch.conf": "hosts: files dns\n",
    "hosts": "127.0.0.1 localhost\n",
}

Result = TypeVar("Result")


def unshare(flags: int) -> None:
    """Moves the calling thread, and all that it starts from now on."""
    if ctypes.CDLL(None, use_errno=True).unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


@functools.cache
def seal() -> None:
    """For good, so install what is needed first. After this, only loopback can be reached."""
    unshare(CLONE_NEWNET | CLONE_NEWNS)
    output_of(["mount", "--make-rprivate", "/"])
    output_of(["ip", "link", "set", "lo", "up"])
    with tempfile.TemporaryDirectory() as layer:
        output_of(["mount", "-t", "tmpfs", "-o", "mode=755", "etc", layer])
        for name, text in ETC.items():
            Path(layer, name).write_text(text)
        output_of(["mount", "-t", "overlay", "-o", f"lowerdir={layer}:/etc", "etc", "/etc"])
        output_of(["umount", layer])


class Internet(Service):
    def __init__(self, host: Host) -> None:
        """The host was started after `seal`."""
        self.host = host
        self.thread = ThreadPoolExecutor(1, initializer=unshare, initargs=(CLONE_NEWNET,))

    def within(self, work: Callable[[], Result]) -> Result:
        """A socket or a process that `work` makes stays in the namespace."""
        return self.thread.submit(work).result()

    def run(self, script: str) -> str:
        return self.within(lambda: output_of(["bash", "-ec", script]))

    def spawn(self, command: Command, log: Path, **options: Any) -> "subprocess.Popen[bytes]":
        """It does not get the terminal's Ctrl-C, and does not outlive this process."""
        whole = ["setpriv", "--pdeathsig=KILL", *command]
        with open(log, "ab") as file:
            options.update(stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            return self.within(lambda: subprocess.Popen(whole, start_new_session=True, **options))

    def start(self) -> None:
        device = self.host.plug_in()
        output_of(["ip", "link", "set", UPLINK, "netns", str(self.within(threading.get_native_id))])
        self.run(
            f"""
            for address in {ROUTER} {SITE} {RESOLVER} {OFF_LIST} {PRIVATE}; do
                ip address add $address/24 dev {UPLINK}
            done
            ip link set lo up
            ip link set {UPLINK} up
            """
        )
        self.host.run(
            f"""
            ip address add {HOST}/24 dev {device}
            ip link set {device} up
            ip route add default via {ROUTER}
            """
        )

    def attach(self, host: Host) -> None:
        """A second host, at SECOND_HOST. Its link goes when it does."""
        device = host.plug_in()
        here = str(self.within(threading.get_native_id))
        output_of(["ip", "link", "set", UPLINK, "netns", here, "name", "second"])
        self.run(
            f"""
            cd /proc/sys/net/ipv4
            echo 1 | tee ip_forward conf/all/proxy_arp
            echo 0 | tee neigh/{UPLINK}/proxy_delay neigh/second/proxy_delay
            ip link set second up
            ip route add {SECOND_HOST} dev second src {ROUTER}
            """
        )
        host.run(f"ip address add {SECOND_HOST}/24 dev {device}; ip link set {device} up")

    def close(self) -> None:
        self.host.attempt("ip link delete wan")
        self.thread.shutdown()
