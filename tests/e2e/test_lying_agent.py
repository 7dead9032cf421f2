"""The test takes an agent's place. Whatever it says, a caller gets a clear error, soon."""

import http.client
import itertools
import json
import random
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import peak_memory_kib, reset_peak_memory
from liar import DATA, HEARTBEAT, REPLY, RESULT, STDOUT, Liar, frame

pytestmark = pytest.mark.core

MEMORY_KIB_MAX = 192 * 1024
CALLS = [
    ("POST", "/exec", {"command": "true"}, {"Accept": "application/json"}),
    ("GET", "/execs"),
    ("GET", "/contexts"),
    ("GET", "/files/a"),
    ("PUT", "/files/a", b"data"),
]


def endless(kind, data):
    yield frame(REPLY, b'{"type": "file", "size": 1, "length": 1}')
    yield from (frame(kind, data, number) for number in itertools.count(2))


def slowly(pieces):
    for piece in pieces:
        time.sleep(0.2)
        yield piece


LIES = {
    "huge": lambda: itertools.chain(
        [struct.pack("<IIQ", 2**32 - 1, REPLY, 0)], itertools.repeat(bytes(65536))
    ),
    "deep": lambda: [frame(REPLY, b'{"a":' + b"[" * 100000)],
    "many values": lambda: [frame(REPLY, b'{"items":[' + b"{}," * 300000 + b"{}]}")],
    "no JSON": lambda: [frame(REPLY, b"\xff")],
    "noise": lambda: [random.Random(1).randbytes(4096)],
    "cut short": lambda: [frame(REPLY, b"{}")[:-1]],
    "silent": lambda: slowly(itertools.repeat(b"")),
    "trickling": lambda: slowly(bytes([byte]) for byte in frame(REPLY, b" " * 9999)),
}


@pytest.fixture
def deceived(own_daemon):
    """A session and its liar. Afterwards the daemon has stayed small, and a neighbour works."""
    api = own_daemon("[guest]\nanswer_timeout_s = 5\n[pool]\nmax = 0\n")
    session, neighbour = api.create(limits={"disk_bytes": 64 << 20}), api.create()
    before = reset_peak_memory(api.daemon)
    with Liar(session) as liar:
        yield session, liar
    assert peak_memory_kib(api.daemon) - before < MEMORY_KIB_MAX
    assert neighbour.shell("echo fine") == "fine\n"
    session.delete()


@pytest.mark.slow
def test_huge_slow_and_malformed_answers(deceived):
    session, liar = deceived
    with ThreadPoolExecutor(len(CALLS)) as threads:
        for name, liar.lie in LIES.items():
            for reply in threads.map(lambda call: session.call(*call), CALLS):
                assert reply.status == 504 and "guest" in reply.json["detail"], name


@pytest.mark.slow
def test_endless_answers(deceived):
    session, liar = deceived
    piece = bytes(65536)
    liar.lie = lambda: endless(STDOUT, piece)
    session.try_exec(command="true").expect_problem(504, "guest-unresponsive", "broke the protocol")
    liar.lie = lambda: endless(RESULT, json.dumps({"data": {"text/plain": "x" * 60000}}).encode())
    session.try_exec(code="1", language="bash").expect_problem(
        504, "guest-unresponsive", "broke the protocol"
    )

    liar.lie = lambda: endless(DATA, piece)
    with pytest.raises(http.client.HTTPException):
        session.file("GET", "a")
    assert "far larger than its disk" in session.call("POST", "/snapshot").json["detail"]

    liar.lie = lambda: itertools.repeat(frame(HEARTBEAT) * 100)
    session.call("GET", "/execs").expect_problem(504, "guest-unresponsive")
