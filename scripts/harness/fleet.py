"""A whole fleet on one machine: etcd, the shipped HAProxy config, and daemons that share an S3."""

import contextlib
import http.client
import os
import secrets
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

from harness import etcd, internet, packages, tools
from harness.artifacts import Artifacts
from harness.daemon import BLOCK, Daemon
from harness.host import Host
from harness.s3 import S3
from harness.shell import CHECKOUT, Service, output_of, wait_until

JOIN_TIMEOUT_S = 60


def fetch() -> Path:
    """All that a fleet needs, before the process is sealed. Returns HAProxy."""
    packages.install(packages.FLEET)
    tools.seaweedfs()
    etcd.program()
    return packages.unpacked("haproxy") / "usr/sbin/haproxy"


def make_identity(path: Path) -> Path:
    """One key and certificate for every server and client, which is also their authority."""
    names = ",".join(f"IP:{each}" for each in (internet.SITE, internet.HOST))
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /O=mayfly"
    options += f" -addext subjectAltName={names} -keyout {path}.key -out {path}"
    output_of(["openssl", *options.split()])
    return path


class Fleet(Service):
    """To a client it is like one daemon, at HAProxy's address."""

    certificate = ""

    def __init__(
        self,
        s3: S3,
        built: Artifacts,
        listener: socket.socket | None = None,
        etcd_size: int = 1,
        uses_tls: bool = False,
    ) -> None:
        """It takes the listener, which is HAProxy's and may be in another namespace."""
        self.s3, self.built, self.network = s3, built, s3.network
        self.name = f"fleet-{secrets.token_hex(4)}"
        self.folder = self.network.host.run_dir / self.name
        self.folder.mkdir()
        self.identity = make_identity(self.folder / "identity.pem") if uses_tls else None
        self.etcd = etcd.Etcd(self.network, self.folder, etcd_size, self.identity)
        self.listener = listener or socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.previews = socket.create_server(("127.0.0.1", 0))
        self.previews_port = self.previews.getsockname()[1]
        self.program = built.build / "bin" / built.daemon
        self.admin_socket = self.folder / "admin.sock"
        self.log = self.folder / "balancer.log"
        self.daemons: dict[str, Daemon] = {}
        self.token = ""
        self.stack = contextlib.ExitStack()

    def settings(self) -> str:
        text = f"[fleet]\netcd = {' '.join(self.etcd.urls)}\nkey = {self.folder}/fleet.key\n"
        if path := self.identity:
            text += f"ca_file = {path}\netcd_certificate = {path}\netcd_key = {path}.key\n"
        return text

    def spawn(self, *command: str | Path, **options: Any) -> "subprocess.Popen[bytes]":
        process = self.network.spawn(command, self.log, **options)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def start(self) -> None:
        self.stack.callback(self.listener.close)
        self.stack.callback(self.previews.close)
        self.stack.enter_context(self.etcd)
        (self.folder / "fleet.key").write_text(secrets.token_hex(32))
        (self.folder / "steer.conf").write_text(self.settings())
        # This machine need not have HAProxy's user, and may allow few descriptors.
        shipped = (CHECKOUT / "configs/haproxy.cfg").read_text()
        config = self.folder / "haproxy.cfg"
        config.write_text(
            shipped.replace("user haproxy", "user root").replace("group haproxy", "group root")
        )
        fds = [self.listener.fileno(), self.previews.fileno()]
        place = {"MAYFLY_BIND": f"fd@{fds[0]}", "MAYFLY_PREVIEWS_BIND": f"fd@{fds[1]}"}
        place["MAYFLY_SOCKET"] = str(self.admin_socket)
        environment = {**os.environ, **place, "MAYFLY_CONNECTIONS": "1000"}
        self.spawn(fetch(), "-db", "-f", config, env=environment, pass_fds=fds)
        wait_until(self.admin_socket.exists, JOIN_TIMEOUT_S, "HAProxy")
        steer = self.built.build / "libexec/mayfly/mayfly-steer"
        self.steer = self.spawn(steer, self.folder / "steer.conf", self.admin_socket)

    def add(self, name: str, *overlays: Path, host: Host | None = None) -> Daemon:
        """Launches a daemon. A `host` other than the network's first is attached to it."""
        first = self.network.host
        host = host or first
        daemon = Daemon(host, self.built)
        address = internet.HOST if host is first else internet.SECOND_HOST
        text = f"host = {name}\nlisten = 0.0.0.0:{daemon.port}\n"
        text += self.s3.settings(self.name) + self.settings()
        text += f"url = http{'s' if self.identity else ''}://{address}:{daemon.port}\n"
        text += f"[previews]\nlisten = 0.0.0.0:{daemon.previews_port}\n"
        text += f"public_port = {self.previews_port}\n"
        for section in ("tls", "previews") if self.identity else ():
            text += f"[{section}]\ncertificate = {self.identity}\nkey = {self.identity}.key\n"
        if host is not first:
            for path in (Path(word) for word in text.split() if word.startswith("/")):
                copy = host.run_dir / path.relative_to(first.run_dir)
                copy.parent.mkdir(exist_ok=True)
                shutil.copy(path, copy)
            text = text.replace(str(first.run_dir), str(host.run_dir))
        own = self.folder / f"{name}.conf"
        own.write_text(text)
        daemon.overlays = (own, *overlays)
        daemon.configure(*daemon.overlays)
        self.stack.callback(daemon.close)
        self.daemons[name] = daemon
        daemon.launch()
        return daemon

    def ask_haproxy(self, command: str) -> str:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(self.admin_socket))
            connection.sendall(f"{command}\n".encode())
            return connection.makefile().read().strip()

    def servers(self, backend: str) -> dict[str, dict[str, str]]:
        """What HAProxy says of each."""
        head, *lines = self.ask_haproxy(f"show stat {backend} 4 -1").splitlines()
        rows = (dict(zip(head.split(","), line.split(","))) for line in lines)
        return {row["svname"]: row for row in rows}

    def wait_for(self, *names: str) -> None:
        """Until HAProxy sends them creates, and each knows the others."""

        def have_joined() -> bool:
            servers = self.servers("creates")
            for name in names:
                server = servers.get(name, {})
                if server.get("status") != "UP" or server["weight"] == "0":
                    return False
                roll = self.daemons[name].get("/v1/hosts")[1].get("items", [])
                if not set(names) <= {each["name"] for each in roll if each.get("open")}:
                    return False
            return True

        for name in names:
            self.daemons[name].wait_until_serving()
        self.token = self.token or self.daemons[names[0]].token
        timeout_s = JOIN_TIMEOUT_S * self.network.host.slowness
        wait_until(have_joined, timeout_s, "the hosts to join the fleet", 0.2)

    def log_text(self) -> str:
        return "".join(daemon.log_text() for daemon in self.daemons.values())

    def connect(self, timeout_s: float) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout_s, blocksize=BLOCK)

    def close(self) -> None:
        self.stack.close()
