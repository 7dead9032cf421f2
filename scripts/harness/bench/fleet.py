"""Admission in a large fleet: the real code and a real etcd, with no guests."""

import contextlib
import http.client
import json
import math
import os
import re
import secrets
import subprocess
import time
from pathlib import Path
from typing import Any

from harness import artifacts
from harness.bench.findings import Findings, Row, row_of
from harness.etcd import Etcd
from harness.host import LocalHost, free_port
from harness.internet import Internet, seal
from harness.shell import Failure, last_lines, say, wait_until

HOSTS, LIVE, TENANTS, PEAK_PER_S = 54, 7830, 100, 87
OVERLOAD_PER_S = 30 * PEAK_PER_S
SECONDS = 20
ROOMY_LIMIT = 100_000
SETTINGS = """\
host = h{number}
listen = 127.0.0.1:{port}
cpu_overcommit = 1000
memory_overcommit = 1000
[tenants]
kept_percent = 0
[audit]
journal = false
[snapshots]
dir = {folder}/store
master_key = {folder}/key
[fleet]
etcd = {etcd}
url = http://127.0.0.1:{port}
key = {folder}/key
"""


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def tight_limit(rank: int) -> int:
    """Half as many again as the tenant has on average, and a few."""
    return round(1.5 * LIVE * math.log(1 + 1 / rank) / math.log(TENANTS + 1)) + 10


class HollowFleet:
    def __init__(self, etcd: Etcd, stack: contextlib.ExitStack) -> None:
        self.etcd, self.folder = etcd, etcd.folder
        self.log = self.folder / "hosts.log"
        self.ports: list[int] = []
        (self.folder / "key").write_text(secrets.token_hex(32))
        (self.folder / "store").mkdir()
        program = artifacts.build_programs() / "tools/hollow-host"
        self.hosts = [stack.enter_context(self.launch(program, each)) for each in range(HOSTS)]

    def launch(self, program: Path, number: int) -> "subprocess.Popen[bytes]":
        """It ends when its input does."""
        state = self.folder / f"h{number}"
        state.mkdir()
        while (port := free_port()) in self.ports:
            continue
        self.ports.append(port)
        config = self.folder / f"h{number}.conf"
        config.write_text(
            SETTINGS.format(number=number, port=port, folder=self.folder, etcd=self.etcd.urls[0])
        )
        with open(self.log, "ab") as log:
            host = subprocess.Popen(
                [program, config, str(number)],
                cwd=state,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        wait_until(lambda: f"as h{number}\n" in self.log.read_text(), 60, f"h{number} to join")
        return host

    def call(self, method: str, path: str, body: object = None) -> Any:
        token = (self.folder / "h0/admin.token").read_text().strip()
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.ports[0])) as link:
            text = None if body is None else json.dumps(body)
            link.request(method, path, text, {"Authorization": f"Bearer {token}"})
            reply = link.getresponse()
            if reply.status >= 300:
                raise Failure(f"{method} {path}: {reply.read().decode()}")
            return json.load(reply)

    def is_whole(self) -> bool:
        return [each.get("open") for each in self.call("GET", "/v1/hosts")["items"]] == [
            True
        ] * HOSTS

    def set_limits(self, is_tight: bool) -> None:
        for rank in range(1, TENANTS + 1):
            limit = tight_limit(rank) if is_tight else ROOMY_LIMIT
            self.call("PUT", f"/v1/tenants/t{rank}", {"max_concurrent": limit})

    def counters(self) -> list[float]:
        text = self.etcd.ask("/metrics")
        names = "etcd_server_proposals_committed_total etcd_disk_wal_fsync_duration_seconds_sum"
        found = [float(re.findall(f"^{name} (.*)", text, re.M)[0]) for name in names.split()]
        hosts = sum(cpu_seconds(host.pid) for host in self.hosts)
        return [time.monotonic(), cpu_seconds(self.etcd.processes[0].pid), hosts, *found]

    def run(self, per_s: float, is_keyed: bool, seconds: float = SECONDS) -> Row:
        order = {"per_s": per_s / HOSTS, "seconds": seconds, "keyed": is_keyed}
        order |= {"live": LIVE // HOSTS, "tenants": TENANTS}
        before, lines = self.counters(), []
        for host in self.hosts:
            assert host.stdin
            host.stdin.write(json.dumps(order).encode())
        for host in self.hosts:
            assert host.stdout
            lines.append(host.stdout.readline())
        if not all(lines):
            raise Failure(f"a host has stopped:\n{last_lines(self.log.read_text())}")
        elapsed, etcd, hosts, writes, syncing = (b - a for a, b in zip(before, self.counters()))
        outcomes = [json.loads(line) for line in lines]
        row = row_of({"us": [each for outcome in outcomes for each in outcome["us"]]})
        admitted = row.pop("rounds")
        row["admitted_per_s"] = round(admitted / elapsed)
        for name in "over_limit", "failed", "live":
            row[name] = sum(outcome.get(name, 0) for outcome in outcomes)
        if refusals := [each for outcome in outcomes for each in outcome["refusals_us"]]:
            row["refused_in_ms"] = row_of({"us": refusals})["median_ms"]
        return row | {
            "etcd_writes_per_s": round(writes / elapsed),
            "etcd_cores": round(etcd / elapsed, 2),
            "etcd_syncing": round(syncing / elapsed, 2),
            "hosts_cores": round(hosts / elapsed, 2),
        }


def measure_in(etcd: Etcd) -> dict[str, Row]:
    with contextlib.ExitStack() as stack:
        fleet, rows = HollowFleet(etcd, stack), {}
        wait_until(fleet.is_whole, 60, "the fleet", 0.5)
        fleet.set_limits(is_tight=False)
        while fleet.run(5 * PEAK_PER_S, False, 10)["live"] < LIVE:
            continue
        for kind, is_keyed in ("no keys", False), ("keys", True), ("keys, near limits", True):
            if "limits" in kind:
                fleet.set_limits(is_tight=True)
                fleet.run(PEAK_PER_S, False)
            for per_s in PEAK_PER_S, 10 * PEAK_PER_S:
                say(f"{per_s} creates a second, with {kind}")
                rows[f"{per_s}/s, {kind}"] = fleet.run(per_s, is_keyed)
        say("more creates than it can take")
        rows[f"{OVERLOAD_PER_S}/s, {kind}"] = fleet.run(OVERLOAD_PER_S, True)
    return rows


def measure() -> Findings:
    say(f"timing admission on {HOSTS} hosts that have no guests")
    artifacts.build_programs()
    seal()
    with LocalHost() as host, Internet(host) as network, Etcd(network, host.run_dir) as etcd:
        rows = measure_in(etcd)
    cores = len(os.sched_getaffinity(0))
    title = f"Admission alone, with NO GUESTS: {HOSTS} hosts and one etcd on {cores} cores"
    peak = rows[f"{PEAK_PER_S}/s, keys"]
    tight = rows[f"{10 * PEAK_PER_S}/s, keys, near limits"]
    summary = {"admission_p99_ms": peak["p99_ms"], "near_limits_p99_ms": tight["p99_ms"]}
    return Findings({f"{title}, in real time": rows}, summary)
