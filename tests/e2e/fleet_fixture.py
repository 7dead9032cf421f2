"""A fleet of small hosts with short leases, and what can befall them."""

import contextlib
import json
import re
import signal
import sqlite3

from client import Api
from harness.fleet import Fleet
from harness.shell import wait_until

LEASE_S = 6
PATIENCE_S = 90
SETTINGS = """
[sessions]
default_image = shell
default_size = tiny
[pool]
warm =
min = 0
max = 0
[fleet]
lease_s = {lease_s}
"""


class FleetFixture(Fleet):
    def __init__(self, s3, built, servers, **options):
        super().__init__(s3, built, **options)
        self.egress = servers.config
        self.api = Api(self)

    def launch(self, name, settings="", host=None):
        usual, own = (self.folder / f"{name}-{kind}.conf" for kind in ("usual", "own"))
        usual.write_text(SETTINGS.format(lease_s=LEASE_S + 8 * (self.network.host.slowness - 1)))
        own.write_text(settings)
        return self.add(name, *([] if host else [self.egress]), usual, own, host=host)

    def join(self, **settings):
        """Each host's name, with its own settings."""
        for name, text in settings.items():
            self.launch(name, text)
        self.wait_for(*settings)
        return self

    def at(self, name, client=None):
        """A client that goes straight to that host."""
        return Api(self.daemons[name], (client and client.token) or self.token)

    def until(self, condition, what):
        wait_until(condition, PATIENCE_S * self.network.host.slowness, what, 0.2)

    def roll(self, asked):
        return {each["name"]: each for each in self.at(asked).items("/v1/hosts")}

    def await_state(self, name, state, asked):
        self.until(lambda: self.roll(asked).get(name, {}).get("state") == state, f"{name} {state}")

    def is_in_touch(self, name):
        return b"mayfly_fleet_in_touch 1" in self.at(name).call("GET", "/metrics").body

    @contextlib.contextmanager
    def cut_from_etcd(self, name):
        """Its packets vanish, in the tests' own network namespace."""
        daemon, table = self.daemons[name], f"inet cut_{name}"
        ports = ",".join(map(str, self.etcd.ports))
        daemon.host.run(
            f"""nft -f - <<< 'table {table} {{
                chain out {{
                    type filter hook output priority 0
                    meta skuid {daemon.first_uid - 1} tcp dport {{ {ports} }} drop
                }}
            }}'"""
        )
        try:
            yield
        finally:
            daemon.host.run(f"nft delete table {table}")

    @contextlib.contextmanager
    def unsteered(self):
        """HAProxy hears no news of the hosts."""
        self.steer.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.steer.send_signal(signal.SIGCONT)

    def history(self, name):
        """Every session that a host has on record, read past its daemon."""
        with contextlib.closing(sqlite3.connect(self.daemons[name].state_dir / "mayfly.db")) as db:
            rows = db.execute("SELECT id, tenant, settings, created, ended FROM sessions")
            return [(*names, json.loads(text), began, ended) for *names, text, began, ended in rows]

    def shipped_audit(self, name):
        """The records in a host's first object in S3, if it has shipped one."""
        fetch = f"{self.s3.curl} '{self.s3.bucket}"
        listing = self.network.run(f"{fetch}?list-type=2&prefix={self.name}%2Faudit%2F1%2F{name}.'")
        first = re.search("<Key>(.*?)<", listing)
        lines = self.network.run(f"{fetch}/{first[1]}'").splitlines() if first else []
        return [json.loads(line) for line in lines]

    def show_logs(self):
        """pytest shows this only after a failure."""
        for log in (self.log, *(each.log for each in self.daemons.values())):
            lines = log.read_text(errors="replace").splitlines() if log.exists() else []
            print(log.name, *[each for each in lines if " request " not in each][-40:], sep="\n")

    def __exit__(self, *error):
        self.show_logs()
        super().__exit__(*error)
