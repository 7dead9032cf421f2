"""The store's keys and credentials are in mayfly-storage, and out of the core's reach."""

import secrets

import pytest
from inspection import eventually, status_of, storage_of

pytestmark = pytest.mark.core

OUTBOUND_UID_OFFSET = 262_147
NO_POOL = "[pool]\nmax = 0\n"


def as_the_core(daemon, command):
    """Its exit status."""
    ids = status_of(daemon.host, daemon.pid)
    user = f"--reuid={ids['Uid'][0]} --regid={ids['Gid'][0]} --clear-groups"
    return daemon.host.attempt(f"setpriv {user} {command} >/dev/null 2>&1")[0]


@pytest.mark.slow
def test_the_cores_memory_has_neither_the_master_key_nor_the_credentials(
    own_daemon, host, built, s3
):
    # A key whose bytes are text, so that it can be searched for in both of its forms.
    key, path = secrets.token_hex(16), host.scratch / f"master-{secrets.token_hex(4)}"
    host.write(path, key.encode().hex())
    settings = s3.settings(secrets.token_hex(4)).rpartition("master_key")[0]
    api = own_daemon(f"{settings}master_key = {path}\n{NO_POOL}", sanitized=False)
    session = api.create()
    session.shell("echo kept > file")
    session.pause(store=True)
    assert api.create(snapshot=session.snapshot()["id"]).shell("cat file") == "kept\n"

    search = f"{built.build}/tools/search-memory {key},{key.encode().hex()},{s3.secret}"
    assert set(host.run(f"{search} {storage_of(api.daemon)}").split()) >= {key, s3.secret}
    assert host.run(f"{search} {api.daemon.pid}") == ""


def test_the_cores_user_can_read_neither_the_key_file_nor_the_storage_service(daemon):
    assert as_the_core(daemon, f"cat {daemon.state_dir}/mayfly.db") == 0
    assert as_the_core(daemon, f"cat {daemon.state_dir}/master.key") != 0
    for entry in "environ", "maps":
        assert as_the_core(daemon, f"cat /proc/{storage_of(daemon)}/{entry}") != 0


def test_other_servers_are_read_by_a_process_that_has_none_of_the_cores_files(
    api, daemon, provider, reconfigure
):
    # The service starts with its first job.
    reconfigure(provider.settings())
    api.call("GET", "/v1/sign-in").expect(200)

    service = int(daemon.host.run(f"pgrep -ou {daemon.first_uid + OUTBOUND_UID_OFFSET} outbound"))
    status = status_of(daemon.host, service)
    as_the_service = f"setpriv --reuid={status['Uid'][0]} --regid={status['Gid'][0]} --clear-groups"

    assert int(status["CapPrm"][0], 16) == 0 and status["NoNewPrivs"] == ["1"]
    assert daemon.host.attempt(f"{as_the_service} cat {daemon.state_dir}/secrets.key")[0] != 0
    assert "libjose" in daemon.host.run(f"cat /proc/{service}/maps")
    assert "libjose" not in daemon.host.run(f"cat /proc/{daemon.pid}/maps")


def test_the_storage_service_may_open_as_many_files_as_the_core(daemon):
    limits = [f"grep 'open files' /proc/{pid}/limits" for pid in (daemon.pid, storage_of(daemon))]
    assert daemon.host.run(limits[0]) == daemon.host.run(limits[1])


def test_if_the_storage_service_dies_the_daemon_ends_and_the_next_has_lost_nothing(own_daemon):
    api = own_daemon(NO_POOL)
    live, stored = api.create(), api.create()
    for session in live, stored:
        session.cell("kept=7", "bash")
    stored.pause(store=True)

    api.daemon.host.run(f"kill -KILL {storage_of(api.daemon)}")

    eventually(lambda: not api.daemon.is_running(), "the core to end")
    assert "mayfly-storage" in api.daemon.log_text()
    api.daemon.start()
    for session in live, stored:
        assert session.cell("echo $kept", "bash")["stdout"] == "7\n"
