"""One mayflyd with fresh state, and its own port, cgroup and uids."""

import configparser
import http.client
import json
import re
import secrets
import shlex
import ssl
from pathlib import Path
from typing import Any

from harness.artifacts import Artifacts
from harness.host import Host, free_port
from harness.shell import Failure, Service, last_lines, output_of, wait_until

START_TIMEOUT_S = 60
BLOCK = 1 << 20
# No system gives out uids here. A daemon takes one block: the first for its core, by number.
UID_BLOCKS = range(1_900_000_000, 2_100_000_000, 524_288)
CONNECTOR_UID_OFFSET = 262_144

SETTINGS = """\
isolation = {artifacts.isolation}
listen = 127.0.0.1:{port}
user = {uid}
state_dir = {scratch}/{name}
cpu_overcommit = 200
memory_overcommit = 50
disk_overcommit = 1000

[guest]
kernel = {kernel}
runsc = {runsc}
images_dir = {artifacts.images}
start_timeout_s = {start_timeout_s}

[jail]
cgroup = /sys/fs/cgroup/{name}
first_uid = {first_uid}

[pool]
warm = python shell
"""


class Daemon(Service):
    def __init__(self, host: Host, artifacts: Artifacts, *overlays: Path) -> None:
        """Each of `overlays` is a config file, laid over the settings above."""
        self.host = host
        self.name = f"mayfly-{secrets.token_hex(4)}"
        # Under cgroups v2, and under v1.
        self.own_cgroups = (
            f"/sys/fs/cgroup/{{,cpu/,memory/,pids/,blkio/,cpuacct/,freezer/}}{self.name}"
        )
        self.program = artifacts.build / "bin" / artifacts.daemon
        self.log = host.run_dir / f"{self.name}.log"
        self.pid: int | None = None
        self.token = ""

        uid = secrets.choice(UID_BLOCKS)
        self.base = host.run_dir / f"{self.name}.conf"
        self.base.write_text(
            SETTINGS.format(
                port=free_port(),
                uid=uid,
                first_uid=uid + 1,
                name=self.name,
                scratch=host.scratch,
                artifacts=artifacts,
                kernel=artifacts.kernel or "/nonexistent",
                runsc=artifacts.runsc or "/nonexistent",
                start_timeout_s=30 * host.slowness,
            )
        )
        # Apart from the rest, since the first release knows no such section.
        self.bases = [self.base, host.run_dir / f"{self.name}.previews.conf"]
        self.bases[1].write_text(f"[previews]\nlisten = 127.0.0.1:{free_port()}\n")
        self.overlays = overlays
        self.configure(*overlays)
        for port in filter(None, (self.port, self.previews_port)):
            host.expose(port)

    def configure(self, *overlays: Path) -> None:
        """The daemon itself merges the files, so an error in one is reported as it would be."""
        options = [f"--config={path}" for path in (*self.bases, *overlays)]
        self.config = output_of([self.program, *options, "--print-config"])
        settings = configparser.ConfigParser(interpolation=None)
        settings.read_string(f"[top]\n{self.config}")
        self.listen = settings["top"]["listen"]
        self.port = int(self.listen.rpartition(":")[2])
        self.previews_listen = settings.get("previews", "listen", fallback="")
        self.previews_port = int(self.previews_listen.rpartition(":")[2] or 0)
        self.certificate = settings["tls"]["certificate"]
        self.url = f"http{'s' if self.certificate else ''}://127.0.0.1:{self.port}"
        self.state_dir = Path(settings["top"]["state_dir"])
        self.cgroup = Path(settings["jail"]["cgroup"])
        self.first_uid = int(settings["jail"]["first_uid"])
        self.firewall = f"mayfly_{self.first_uid + CONNECTOR_UID_OFFSET}"

    def write_config(self) -> Path:
        config = self.host.scratch / f"{self.name}.effective.conf"
        text = self.config
        if self.host.address != "127.0.0.1":
            text = re.sub(r"(?m)^listen = .*:", "listen = 0.0.0.0:", text)
        self.host.write(config, text)
        return config

    def launch(self, wrapper: str = "") -> None:
        """`wrapper` is the start of a command that ends by executing the daemon."""
        config = self.write_config()
        program = shlex.quote(str(self.program))
        controllers = shlex.quote(f"{self.cgroup.parent}/cgroup.subtree_control")
        # If the controllers cannot be turned on, the daemon says what to do.
        started = self.host.run(
            f"""
            if [ -e {controllers} ]; then
                for name in cpu memory pids io; do echo +$name > {controllers} || true; done
            fi
            setsid {wrapper} {program} --config {config} >> {self.log} 2>&1 &
            echo $!
            """
        )
        self.pid = int(started.split()[-1])

    def start(self) -> None:
        """Returns once every warm pool is full."""
        self.launch()
        self.wait_for_pools()

    def connect(self, timeout_s: float) -> http.client.HTTPConnection:
        if not self.certificate:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout_s, blocksize=BLOCK)
        # The certificate need not name loopback, and the peer is a process that we started.
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=timeout_s, context=context, blocksize=BLOCK
        )

    def get(self, path: str) -> tuple[int, Any]:
        connection = self.connect(START_TIMEOUT_S)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            reply = connection.getresponse()
            return reply.status, json.load(reply)
        finally:
            connection.close()

    def as_admin(self, script: str) -> str:
        """Runs it on the host, with `mayfly` and the tools on the PATH."""
        programs = self.program.parent
        return self.host.run(
            f"export MAYFLY_URL={self.url} MAYFLY_TOKEN={self.token}"
            f" PATH={programs}:{programs.parent}/tools:$PATH\n{script}"
        )

    def is_running(self) -> bool:
        """Its files and locks are held until the last thread has gone, not only the first."""
        threads = f"/proc/{self.pid}/task/*/status"
        return self.host.attempt(f"grep -qsE '^State:\\s+[^ZX]' {threads}")[0] == 0

    def log_text(self) -> str:
        return self.log.read_text(errors="replace") if self.log.exists() else ""

    def wait_until_serving(self) -> None:
        def listens() -> bool:
            # Connecting before it listens can leave the emulator's network waiting to retry.
            if self.host.attempt(f"grep -q ':{self.port:04X} 0*:0000 0A' /proc/net/tcp*")[0] == 0:
                return True
            if not self.is_running():
                raise Failure(f"mayflyd did not start:\n{last_lines(self.log_text())}")
            return False

        # Each look takes CPU time that an emulated host needs for the daemon.
        slowness = self.host.slowness
        wait_until(listens, START_TIMEOUT_S * slowness, "mayflyd to listen", 0.1 * slowness - 0.05)
        try:
            self.get("/healthz")
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f"mayflyd did not start:\n{last_lines(self.log_text())}") from error
        self.token = self.host.run(f"cat {shlex.quote(str(self.state_dir))}/admin.token").strip()

    def wait_for_pools(self) -> None:
        seen = len(self.log_text())
        self.wait_until_serving()

        def pools_are_full() -> bool:
            if "cannot fill the pool" in self.log_text()[seen:]:
                raise Failure(f"no sandbox starts:\n{last_lines(self.log_text())}")
            pools = self.get("/v1/host")[1]["pools"]
            return all(pool["ready"] >= pool["target"] and not pool["starting"] for pool in pools)

        wait_until(pools_are_full, START_TIMEOUT_S * self.host.slowness, "the warm pools", 0.25)

    def wait_for_clean_up(self) -> None:
        """A refill that waits for its base snapshot has no sandbox yet."""

        def is_empty() -> bool:
            report = self.get("/v1/host")[1]
            return not report["capacity"]["sandboxes"] and not any(
                pool["starting"] for pool in report["pools"]
            )

        wait_until(is_empty, START_TIMEOUT_S, "the last sandbox to go")

    def stop(self, signal: str = "TERM") -> None:
        """Its sessions live on."""
        if self.pid and self.is_running():
            # One that is dying already may be gone by now.
            self.host.attempt(f"kill -{signal} {self.pid}")
            wait_until(lambda: not self.is_running(), START_TIMEOUT_S, "mayflyd to stop")
        self.pid = None

    def close(self) -> None:
        """Ends its sessions too. A cgroup or a state folder that an overlay chose is left alone."""
        self.stop("TERM" if self.cgroup.name != self.name else "KILL")
        self.host.run(
            f"""
            for state in /sys/fs/cgroup/freezer/{self.name}/*/freezer.state; do
                [ ! -e $state ] || echo THAWED > $state
            done
            for cgroup in {self.own_cgroups}; do
                [ -d $cgroup ] || continue
                until find $cgroup -depth -type d -delete; do
                    kill -KILL $(cat $cgroup/*/cgroup.procs) || true
                    sleep 0.05
                done
            done
            nft delete table inet {self.firewall} 2>/dev/null || true
            rm -rf {self.host.scratch / self.name}
            """
        )
