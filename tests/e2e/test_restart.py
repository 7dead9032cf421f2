"""Sandboxes outlive the daemon."""

import http.client

import pytest
from client import output_of
from inspection import eventually, jail_inits, init_of


@pytest.mark.parametrize("signal", ["KILL", "TERM"])
def test_sessions_and_their_streams_survive_a_restart(own_daemon, signal):
    api = own_daemon("[pool]\nmax = 1\n")
    daemon, token = api.daemon, api.daemon.token
    key = {"Idempotency-Key": "before the restart"}
    session = api.adopt(api.call("POST", "/v1/sessions", {"env": {"A": "kept"}}, key).json)
    casualty = api.create()
    stream = session.stream(command="echo one; read; echo two", stdin_open=True, timeout_s=500)
    path = f"/execs/{next(stream).data['exec_id']}"
    first = next(stream)
    victim = init_of(casualty)

    daemon.stop(signal)
    daemon.host.run(f"kill -KILL {victim}")
    with pytest.raises((http.client.HTTPException, OSError)):
        stream.response.read()
    daemon.start()

    assert daemon.token == token
    assert session.read() == {**session.created, "state": "running"}
    session.call("POST", f"{path}/stdin", b"\n").expect(204)
    assert output_of(session.attach(path, after=first.id)) == b"two\n"
    assert session.shell("echo $A") == "kept\n"
    assert api.call("POST", "/v1/sessions", {"env": {"A": "kept"}}, key).json == session.created
    assert casualty.read()["reason"] == "crashed"

    session.delete()
    eventually(lambda: len(jail_inits(daemon)) == 1, "all but the pool's one member to go")
    folders = f"ls {daemon.state_dir}/sandboxes"
    eventually(lambda: len(daemon.host.run(folders).split()) == 1, "their folders to go")


def test_a_deadline_holds_across_a_restart(own_daemon, host):
    api = own_daemon()
    session = api.create(timeout_s=2 * host.slowness)

    api.daemon.stop("KILL")
    api.daemon.start()

    eventually(lambda: session.read().get("reason") == "timeout", "the deadline")
