"""What needs no KVM, and so is measured on this machine itself, in real time, on gVisor."""

import contextlib
import json
import resource
import statistics
import time
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from harness.bench import starts
from harness.bench.findings import Findings, Row, row_of
from harness.bench.rig import gvisor_daemon
from harness.daemon import Daemon
from harness.shell import Failure, say

FEW_STREAMS, MANY_STREAMS, HOLDERS = 20, 2000, 10
# The two loads take turns, so that a drift of the machine's speed falls on both.
TURNS, EXECS_PER_TURN = 4, 75
KEEP_ALIVE_S = 6


def measure_starts() -> Findings:
    rows = {}
    for title, path in (
        ("Cold start", "cold"),
        ("Pool claim", "pool"),
        ("In a live session", "live"),
    ):
        say(f"timing gVisor: {path}")
        with gvisor_daemon(starts.PATHS[path]) as daemon:
            rows[title] = row_of(daemon.as_admin(f"time-sessions {path} {starts.SOME}"))
    return Findings({"To the exit of `true` on gVisor, in real time": rows})


class Client:
    def __init__(self, daemon: Daemon) -> None:
        self.connection: HTTPConnection = daemon.connect(60)
        self.headers = {"Authorization": f"Bearer {daemon.token}"}

    def open(self, method: str, path: str, accepted: str, body: str = "") -> HTTPResponse:
        self.connection.request(method, path, body or None, self.headers | {"Accept": accepted})
        reply = self.connection.getresponse()
        if reply.status >= 300:
            raise Failure(f"{method} {path}: {reply.read()!r}")
        return reply

    def post(self, path: str, **body: object) -> Any:
        return json.load(self.open("POST", path, "application/json", json.dumps(body)))

    def create(self) -> str:
        return f"/v1/sessions/{self.post('/v1/sessions', timeout_s=3600)['id']}"


@contextlib.contextmanager
def open_streams(daemon: Daemon, paths: list[str], count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for number in range(count):
            client = Client(daemon)
            stack.callback(client.connection.close)
            path = paths[number % len(paths)]
            stack.enter_context(client.open("GET", path, "text/event-stream"))
        yield


@contextlib.contextmanager
def frozen(switches: list[Path]) -> Iterator[None]:
    """Each is a cgroup's freezer, under v2 or v1. The streams stay open, but have no heartbeats."""

    def turn(v2: str, v1: str) -> None:
        for switch in switches:
            switch.write_text(v2 if switch.name == "cgroup.freeze" else v1)

    turn("1", "FROZEN")
    try:
        yield
    finally:
        turn("0", "THAWED")


def freezers(daemon: Daemon) -> list[Path]:
    patterns = [f"{daemon.name}/*/cgroup.freeze", f"freezer/{daemon.name}/*/freezer.state"]
    return [path for pattern in patterns for path in Path("/sys/fs/cgroup").glob(pattern)]


def cpu_us(daemon: Daemon) -> float:
    threads = Path(f"/proc/{daemon.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1000


def cost_of_exec(daemon: Daemon, client: Client, session: str) -> tuple[float, float]:
    """In microseconds: until the reply, and of the core's CPU time."""
    used, began = cpu_us(daemon), time.perf_counter()
    client.post(f"{session}/exec", argv=["true"])
    return (time.perf_counter() - began) * 1e6, cpu_us(daemon) - used


def cost_of_waiting(daemon: Daemon) -> float:
    """Of the core's CPU time, in microseconds a second: heartbeats and keep-alives."""
    used = cpu_us(daemon)
    time.sleep(KEEP_ALIVE_S)
    return (cpu_us(daemon) - used) / KEEP_ALIVE_S


def row_for(costs: list[tuple[float, float]], waiting: float) -> Row:
    row = row_of({"us": [round(took) for took, _ in costs]})
    own = statistics.median(used for _, used in costs)
    return row | {"core_us_per_exec": round(own), "core_us_per_idle_s": round(waiting)}


def measure_streams() -> Findings:
    say("timing the core among open streams")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    costs: dict[int, list[tuple[float, float]]] = {FEW_STREAMS: [], MANY_STREAMS: []}
    waiting = dict.fromkeys(costs, 0.0)
    with gvisor_daemon("max = 0") as daemon:
        client = Client(daemon)
        holders = [client.create() for _ in range(HOLDERS)]
        switches, session = freezers(daemon), client.create()
        paths = []
        for holder in holders:
            started = client.post(f"{holder}/exec", argv=["sleep", "3600"], background=True)
            paths.append(f"{holder}/execs/{started['exec_id']}/events")
        for count in [*costs] * TURNS:
            with open_streams(daemon, paths, count):
                waiting[count] += cost_of_waiting(daemon) / TURNS
                with frozen(switches):
                    costs[count] += (
                        cost_of_exec(daemon, client, session) for _ in range(EXECS_PER_TURN)
                    )
            # A stream's end is noticed at its next keep-alive but one.
            time.sleep(15 if count == MANY_STREAMS else 0)
    few, many = (row_for(costs[count], waiting[count]) for count in costs)
    rows = {f"Among {FEW_STREAMS} open streams": few, f"Among {MANY_STREAMS:,}": many}
    return Findings(
        {"`true` in a live session on gVisor, in real time": rows},
        {"core_2000_vs_20_streams": round(many["core_us_per_exec"] / few["core_us_per_exec"], 2)},
    )
