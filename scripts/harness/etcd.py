"""A real etcd cluster, in the stand-in for the internet."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import packages
from harness.host import free_port
from harness.internet import SITE, Internet
from harness.shell import Failure, Service, wait_until

START_TIMEOUT_S = 60


def program() -> Path:
    return packages.unpacked("etcd-server") / "usr/bin/etcd"


class Etcd(Service):
    def __init__(
        self, network: Internet, folder: Path, size: int = 1, identity: Path | None = None
    ) -> None:
        """`identity` is a certificate, also asked of every client. Its key has ".key" added."""
        self.network, self.folder, self.identity = network, folder, identity
        self.ports = [network.within(free_port) for _ in range(size)]
        self.peers = [f"http://127.0.0.1:{network.within(free_port)}" for _ in range(size)]
        self.urls = [f"http{'s' if identity else ''}://{SITE}:{port}" for port in self.ports]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def launch(self, number: int) -> None:
        cluster = ",".join(f"m{index}={peer}" for index, peer in enumerate(self.peers))
        url, peer = self.urls[number], self.peers[number]
        options = (
            f"--name=m{number} --data-dir={self.folder}/etcd/{number} --initial-cluster={cluster}"
            f" --listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls={peer}"
            f" --initial-advertise-peer-urls={peer} --auto-compaction-retention=5m"
        )
        if self.identity:
            options += f" --cert-file={self.identity} --key-file={self.identity}.key"
            options += f" --client-cert-auth --trusted-ca-file={self.identity}"
        command = [str(program()), *options.split()]
        self.processes[number] = self.network.spawn(command, self.folder / "etcd.log")

    def ask(self, path: str, request: object = None) -> str:
        options = "--cacert {0} --cert {0} --key {0}.key".format(self.identity) * bool(
            self.identity
        )
        options += "" if request is None else f" -d {shlex.quote(json.dumps(request))}"
        url = self.urls[min(self.processes)]
        return self.network.run(f"curl -fsS --noproxy '*' -m 10 {options} {url}{path}")

    def call(self, method: str, **request: object) -> Any:
        return json.loads(self.ask(f"/v3/{method}", request))

    def start(self) -> None:
        """Those members that are not running."""

        def answers() -> bool:
            try:
                return bool(self.call("kv/range", key="AA=="))
            except Failure:
                return False

        for number in set(range(len(self.urls))) - set(self.processes):
            self.launch(number)
        wait_until(answers, START_TIMEOUT_S, "etcd", 0.1)

    def kill(self, number: int) -> None:
        process = self.processes.pop(number)
        process.kill()
        process.wait()

    def close(self) -> None:
        for number in list(self.processes):
            self.kill(number)

    def wipe(self) -> None:
        self.close()
        shutil.rmtree(self.folder / "etcd")

    def back_up(self) -> None:
        self.close()
        shutil.copytree(self.folder / "etcd", self.folder / "etcd-backup")
        self.start()

    def restore(self) -> None:
        self.wipe()
        (self.folder / "etcd-backup").rename(self.folder / "etcd")
        self.start()
