"""The limits in docs/using/limits.md, each just under and just over."""

import contextlib
import gzip
import itertools
import json
import select
import socket
import tarfile
import time

import pytest
from liar import REPLY, Liar, frame
from inspection import eventually, peak_memory_kib, reset_peak_memory

pytestmark = pytest.mark.core

KIB, MIB = 1 << 10, 1 << 20
REFUSAL_MEMORY_KIB = 64 * KIB


@pytest.fixture
def check(api):
    """Takes a request of some size. Past the limit, its refusal is cheap and names the limit."""

    def check(request, limit, status, mentions, under=None):
        accepted = request(limit)
        assert under in accepted.json["detail"] if under else accepted.status < 300, accepted.body[
            :300
        ]
        before = reset_peak_memory(api.daemon)
        refused = request(limit + 1).expect(status)
        assert mentions in refused.json["detail"]
        assert peak_memory_kib(api.daemon) - before < REFUSAL_MEMORY_KIB

    return check


def test_headers(api):
    def status_for(size):
        with socket.create_connection(("127.0.0.1", api.daemon.port)) as client:
            with contextlib.suppress(OSError):
                client.sendall(
                    b"GET /healthz HTTP/1.1\r\nHost: a\r\nX: " + b"x" * size + b"\r\n\r\n"
                )
            return client.recv(12)[9:]

    assert (status_for(127 * KIB), status_for(128 * KIB)) == (b"200", b"431")


def test_connections(own_daemon):
    daemon = own_daemon("max_connections = 16\n[pool]\nmax = 0\n").daemon

    def connect():
        connection = daemon.connect(60)
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b'{"status":"ok"}\n'
        return connection.sock

    held = [connect() for _ in range(16)]
    assert select.select(held, [], [], 1.5)[0] == []
    newest = connect()
    assert select.select([*held, newest], [], [], 60)[0] == held[:1]


def test_bodies(api, session, check):
    def change(body):
        return session.call("PATCH", "", body)

    def nested(depth):
        return change(b'{"labels":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}")

    check(lambda size: change(b"{}".ljust(size)), 4 * MIB, 413, str(4 * MIB))
    run, as_json = b'{"command": "true"}', {"Accept": "application/json"}
    check(
        lambda size: session.call("POST", "/exec", run.ljust(size), as_json),
        64 * MIB,
        413,
        str(64 * MIB),
    )
    check(nested, 32, 400, "32 deep", under="must be an object")
    check(
        lambda count: change({"labels": [0] * count}),
        100000,
        413,
        "100000",
        under="must be an object",
    )
    check(
        lambda count: change({"labels": [[[]]] * (count // 2 - 1) + [[]] * (count % 2)}),
        100000,
        413,
        "100000",
        under="must be an object",
    )


def test_large_bodies_at_once(api, host):
    """Each of these lacks its last byte."""
    port = api.daemon.port
    queues = f"ss -Htn '( sport = :{port} or dport = :{port} )' | awk '/ESTAB/ {{print $2, $3}}'"
    with contextlib.ExitStack() as stack:

        def hold(session, size):
            body, length = b"{}".ljust(size), {"Content-Length": str(size + 1)}
            held = session.api.send("POST", f"{session.path}/exec", body, length)
            stack.callback(held.close)
            eventually(lambda: {*host.run(queues).split()} == {"0"}, "all of it to be read")

        def is_refused(session, size):
            return session.call("PATCH", "", b"{}".ljust(size)).status == 503

        sessions = [api.tenant().create(image="shell") for _ in range(3)]
        for session, count in zip(sessions, (3, 3, 2)):
            for number in range(count):
                hold(session, 64 * MIB - (MIB if number == 0 else 1))
            room = MIB if count == 3 else 3 * MIB
            assert is_refused(session, room + KIB) and not is_refused(session, room)


def test_fields(api, session, check):
    def pieces(size):
        """With a byte for the end of each."""
        return ["x" * (min(size - start, 64 * KIB) - 1) for start in range(0, size, 64 * KIB)]

    def variables(size):
        return {
            f"V{number:02}": piece[4:]
            for number, piece in enumerate(
                ["x" * 9, *pieces(size - 10 - 64 * KIB), "x" * (64 * KIB - 1)]
            )
        }

    check(lambda size: session.try_exec(command="#" * size), 4 * MIB, 413, '"command"')
    check(lambda size: session.try_exec(code="#" * size), 4 * MIB, 413, '"code"')
    check(lambda size: session.try_exec(argv=["true", *pieces(size - 5)]), MIB, 413, '"argv"')
    check(
        lambda size: session.try_exec(command="true", env=variables(size)), 512 * KIB, 413, '"env"'
    )
    check(
        lambda size: session.call("PATCH", "", {"labels": {"a": "x" * (size - 3)}}),
        16 * KIB,
        413,
        '"labels"',
    )
    check(
        lambda size: session.try_exec(command="true", max_output_bytes=size),
        1 << 30,
        400,
        "1073741824",
    )
    check(
        lambda size: session.try_exec({"Idempotency-Key": "k" * size}, command="true"),
        255,
        400,
        "255",
    )
    check(
        lambda count: session.call("POST", "/fork", {"count": count}),
        256,
        400,
        "256",
        under="limit of 100",
    )
    check(lambda size: api.call("GET", f"/v1/sessions?limit={size}"), 1000, 400, "1000")
    check(lambda size: session.file("GET", "", query=f"limit={size}"), 10000, 400, "10000")


def test_paths(session, check):
    def read(size):
        return session.call("GET", "/files?path=" + ("/" + "d" * 99).join([""] * 99)[:size])

    check(read, 4095, 400, "4095", under="No such file")


@pytest.mark.slow
def test_open_requests_on_a_session(session):
    path = session.start(command="sleep 999")
    streams = [session.attach(path) for _ in range(255)]
    # The core's own watch over the exec is one.
    eventually(lambda: session.call("GET", "/execs").status == 429, "the limit")
    streams.pop().close()
    eventually(lambda: session.call("GET", "/execs").status == 200, "room")
    for stream in streams:
        stream.close()


@pytest.mark.slow
def test_contexts(api):
    session = api.create(image="shell", limits={"processes": 1024})
    for number in range(64):
        session.cell(":", "bash", context=f"c{number}")
    assert "64" in session.try_exec(code=":", language="bash", context="more").json["detail"]


def test_a_cells_text(session):
    def shown(size):
        return session.value(f"'x' * {size - 2}")

    assert "..." not in shown(32768) and shown(32769).index("...") == 16384


def test_secrets(tenant, check):
    def create(count, size):
        secrets = {f"S{n}": {"value": "x" * size, "hosts": ["site.test"]} for n in range(count)}
        return tenant.call("POST", "/v1/sessions", {"image": "shell", "secrets": secrets})

    check(lambda count: create(count, 8 * KIB), 64, 413, "64")
    check(lambda size: create(1, size), 8 * KIB, 413, "8192")


def test_dns_queries(tenant):
    code = r"""
import socket
def status(size):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.connect((open("/etc/resolv.conf").read().split("nameserver")[1].split()[0], 53))
        udp.send(b"id\1\0\0\1\0\0\0\0\0\0\4site\4test\0\0\1\0\1".ljust(size, b"x"))
        return udp.recv(9999)[3] & 15
status(1232), status(1233)
"""

    assert tenant.allowing("site.test", image="python").value(code) == "(0, 0)"


def packed(pieces):
    """A gzip stream may have many members."""
    return b"".join(gzip.compress(piece, 9) * count for piece, count in pieces)


def test_an_archive_expands_no_further_than_the_disk(api):
    session = api.create(limits={"disk_bytes": 64 * MIB})

    def unpack(mib):
        entry = tarfile.TarInfo("large")
        entry.size = mib * MIB
        body = packed([(entry.tobuf(), 1), (b"x" * MIB, mib), (bytes(1024), 1)])
        return session.file("PUT", "a", body, "extract=true")

    unpack(100000).expect_problem(507, "disk-full")
    unpack(48).expect(201)


@pytest.mark.soak
def test_running_execs(own_daemon):
    """An agent that says yes to all stands in for a guest that could run so many."""
    api = own_daemon("[pool]\nmax = 0\n")
    session = api.create()
    body = json.dumps({"command": "true", "background": True})
    connection = api.daemon.connect(60)
    with Liar(session) as liar:
        liar.lie = lambda: [frame(REPLY, b"{}")]
        for number in itertools.count():
            connection.request(
                "POST",
                f"{session.path}/exec",
                body,
                {"Authorization": f"Bearer {api.daemon.token}"},
            )
            reply = connection.getresponse()
            if reply.status != 202:
                break
            reply.read()

    assert number == 10000 and b"10000" in reply.read()


@pytest.mark.soak
def test_remembered_execs(session):
    first, second = (session.start(argv=["true"]) for _ in "12")
    session.wait(first), session.wait(second)
    for _ in range(999):
        session.exec(argv=["true"])

    eventually(lambda: session.call("GET", first).status == 404, "the oldest to go")
    session.call("GET", second).expect(200)


@pytest.mark.soak
def test_destinations(tenant):
    session = tenant.allowing("*.site.test")

    answers = session.exec(command="curl -s 'http://n[1-1001].site.test/hello'", timeout_s=600)

    assert answers["stdout"].count("hello\n") == 1000 and "1000 destinations" in answers["stdout"]


@pytest.mark.soak
def test_a_guests_connections(tenant):
    session = tenant.allowing("site.test:7000", image="python")
    code = """
import select, socket
def connect():
    made = socket.create_connection(("site.test", 7000))
    made.send(b"\\0")
    return made
def answers(connection, seconds):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(1000 * seconds))
held = [connect() for _ in range(1025)]
before = all(answers(each, 60) for each in held[:-1]), answers(held[-1], 3)
held[0].close()
*before, answers(held[-1], 60)
"""

    assert session.value(code, timeout_s=600) == "(True, False, True)"


@pytest.mark.soak
def test_a_stalled_client(api):
    with socket.create_connection(("127.0.0.1", api.daemon.port)) as client:
        client.sendall(b"GET /")
        assert not select.select([client], [], [], 295)[0]
        assert select.select([client], [], [], 60)[0] and client.recv(1) == b""


@pytest.mark.soak
def test_an_agents_silence(own_daemon):
    session = own_daemon("[pool]\nmax = 0\n").create()

    def status_after(seconds):
        liar.lie = lambda: time.sleep(seconds) or [frame(REPLY, b'{"items": []}')]
        return session.call("GET", "/contexts").status

    with Liar(session) as liar:
        assert (status_after(13), status_after(18)) == (200, 504)


@pytest.mark.soak
def test_replies_that_wait_on_the_disk(own_daemon):
    """A zero byte takes six in JSON, and a seventh while that is written."""
    session = own_daemon("[pool]\nmax = 0\n").create()

    def ask(mib):
        body = {"command": f"head -c {mib}M /dev/zero", "max_output_bytes": 1 << 30}
        headers = {"Accept": "application/json"}
        sent = session.api.send("POST", f"{session.path}/exec", {**body, "timeout_s": 900}, headers)
        select.select([sent.sock], [], [], 900)
        return sent.getresponse()

    def status_for(mib):
        with ask(mib) as reply:
            return reply.status

    with ask(1024) as first, ask(400) as second:
        assert (first.status, second.status) == (200, 200)
        assert (status_for(97), status_for(95)) == (507, 200)
    eventually(lambda: status_for(97) == 200, "room")
