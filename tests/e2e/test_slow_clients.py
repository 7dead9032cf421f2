"""Clients that stall, trickle or never read hold up nobody else, and cost little."""

import contextlib
import socket
import threading

import pytest
from inspection import await_resource_counts, resource_counts, peak_memory_kib, reset_peak_memory
from load_invariants import under_load

pytestmark = pytest.mark.core

CONNECTIONS = 32


@pytest.fixture
def crowd():
    with contextlib.ExitStack() as stack:
        yield lambda daemon: stack.enter_context(
            socket.create_connection(("127.0.0.1", daemon.port))
        )


def test_clients_with_no_token_cannot_hold_every_connection(own_daemon, crowd):
    api = own_daemon(f"max_connections = {CONNECTIONS}\n[pool]\nmax = 0\n")
    done = threading.Event()
    with under_load(api) as bystander:
        stream = bystander.session.stream(command="until [ -e go ]; do sleep 0.1; done")
        clients = [crowd(api.daemon) for _ in range(CONNECTIONS + 8)]
        for client in clients[::2]:
            client.sendall(b"GET /healthz HTTP/1.1\r\nSlow: ")

        def trickle():
            while not done.wait(0.2):
                for client in clients[::2]:
                    with contextlib.suppress(OSError):
                        client.send(b"x")

        threading.Thread(target=trickle).start()
        try:
            bystander.session.shell("touch go")
        finally:
            done.set()
        assert list(stream)[-1].data["exit_code"] == 0


def test_clients_that_never_read_or_never_finish(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    with under_load(api):
        session = api.create()
        session.shell("truncate -s 1G large")
        before, memory = resource_counts(api, 2), reset_peak_memory(api.daemon)
        unfinished = {"Content-Length": "1000000"}
        requests = [
            ("POST", "/exec", {"argv": ["yes"], "max_output_bytes": 1 << 30}),
            ("GET", "/files/large"),
            ("PUT", "/files/part", b"start", unfinished),
            ("POST", "/exec", b'{"command', unfinished),
        ]
        clients = [
            api.send(method, session.path + path, *rest) for method, path, *rest in requests * 4
        ]

        assert session.shell("sleep 2; echo fine") == "fine\n"
        assert peak_memory_kib(api.daemon) - memory < 32 * 1024
        for client in clients:
            client.close()
        session.shell("pkill yes; test ! -e part")
        await_resource_counts(api, 2, [before[0] + 4, *before[1:]])
