"""How long a search of a large audit takes, over HTTP."""

import contextlib
import hashlib
import json
import random
import sqlite3
import statistics
import time
from collections.abc import Iterator

from harness.bench.findings import Findings
from harness.bench.rig import gvisor_daemon
from harness.daemon import Daemon
from harness.shell import Failure, say

RECORDS = 1_000_000
SESSIONS = 50_000
ROUNDS = 200


def make_records(previous_hash: str) -> Iterator[tuple[str, str]]:
    """Each session's records are spread over the whole audit, which is the worst case."""
    for number in range(RECORDS):
        fields = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime()),
            "kind": "exec.started",
            "actor": "tok_bench",
            "tenant": "default",
            "session": f"h1-{number % SESSIONS:026}",
            "command_sha256": previous_hash,
        }
        record = json.dumps(fields, sort_keys=True, separators=(",", ":"))
        previous_hash = hashlib.sha256(f"{previous_hash}{record}".encode()).hexdigest()
        yield record, previous_hash


def time_search(daemon: Daemon, query: str, expected: int) -> float:
    began = time.perf_counter()
    found = len(daemon.get(f"/v1/audit?{query}")[1]["items"])
    if found != expected:
        raise Failure(f"{query} found {found} records, not {expected}")
    return (time.perf_counter() - began) * 1000


def measure() -> Findings:
    say(f"timing a search among {RECORDS:,} audit records")
    with gvisor_daemon("max = 0") as daemon:
        with contextlib.closing(sqlite3.connect(daemon.state_dir / "mayfly.db")) as database:
            (head,) = database.execute("SELECT hash FROM audit ORDER BY number DESC").fetchone()
            database.executemany(
                "INSERT INTO audit (record, hash) VALUES (?, ?)", make_records(head)
            )
            database.commit()
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        sessions = random.Random(1).sample(range(SESSIONS), ROUNDS)
        indexed = [
            time_search(daemon, f"session=h1-{n:026}", RECORDS // SESSIONS) for n in sessions
        ]
        scans = [time_search(daemon, "kind=abuse", 0) for _ in range(3)]
    rows = {
        "By session": {"median_ms": round(statistics.median(indexed), 2)},
        "Reading them all": {"median_ms": round(statistics.median(scans), 2)},
    }
    return Findings({f"A search among {RECORDS:,} audit records, in real time": rows})
