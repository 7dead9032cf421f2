"""What release 0.1.0 has stored, or left running, goes on under this one."""

import pytest
from harness import artifacts
from vectors import HeldVectors

pytestmark = [pytest.mark.kvm, pytest.mark.heavy]


def test_sessions_and_snapshots_of_the_first_release_go_on(own_daemon, built):
    if not artifacts.has_first_release():
        pytest.skip("this checkout lacks the history to build that release from")
    api = own_daemon("[pool]\nmax = 0\n[sessions]\ndefault_size = small\n", fresh=True)
    daemon, current = api.daemon, (api.daemon.program, api.daemon.config)
    daemon.close()
    daemon.program = artifacts.build_first_release() / "bin/mayflyd"
    daemon.configure(*daemon.overlays)
    daemon.start()
    stored, live = api.create(), api.create()
    held = {}
    for session in stored, live:
        session.cell("kept=7; echo disk > file", "bash")
    full = stored.snapshot(kind="full")
    for session in stored, live:
        held[session] = HeldVectors(session, built)
    stored.pause(store=True)

    daemon.stop()
    daemon.program, daemon.config = current
    daemon.start()

    copy = api.create(snapshot=full["id"])
    live.pause(store=True)
    for session in stored, live, copy, *stored.fork(1):
        assert session.cell("echo $kept $(<file) $(nproc)", "bash")["stdout"] == "7 disk 2\n"
    for session, vectors in held.items():
        vectors.check(session)
