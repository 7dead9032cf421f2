"""`mayfly backup` and `mayfly restore`."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import oci_archive, programs, tar_of
from client import Api
from harness.daemon import Daemon
from inspection import eventually
from test_images import upload


def command_for(daemon, verb, file):
    return f"{daemon.program.with_name('mayfly')} {verb} {file} --config {daemon.write_config()}"


def run(daemon, verb, file):
    return daemon.host.attempt(f"{command_for(daemon, verb, file)} 2>&1")


@pytest.fixture
def file(host):
    path = host.scratch / f"backup-{secrets.token_hex(4)}"
    yield path
    host.run(f"rm -f {path}*")


@pytest.fixture
def empty_host_like(host, built):
    """With another user, state folder and cgroup."""
    made = []

    def make(daemon):
        made.append(Daemon(host, built, *daemon.overlays))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.mark.heavy
def test_a_stored_session_resumes_on_an_empty_host(own_daemon, empty_host_like, servers, file):
    api = own_daemon()
    tenant, word = api.networked_tenant(), secrets.token_hex(8)
    secret = {"value": f"real-{word}", "hosts": ["api.site.test"]}
    tenant.call("PUT", f"{tenant.path}/secrets/KEY", secret).expect(204)
    tenant.call("PUT", f"{tenant.path}/volumes/data", tar_of({"a": b"kept"})).expect(201)
    archive = oci_archive({**programs("cat"), "text": b"own", "link": "text"})
    assert upload(api, "own", "1", archive, tenant=tenant.name)["state"] == "ready"
    stored = tenant.allowing(
        "api.site.test",
        image="python",
        secrets={"KEY": {}},
        volumes=[{"name": "data", "path": "/d"}],
    )
    stored.cell(f"word = '{word}'")
    stored.pause(store=True)
    running = tenant.create()
    running.shell("echo before > note")
    snapshot = running.snapshot(kind="workspace")

    done, rounds = threading.Event(), []

    def churn():
        while not done.is_set() or not rounds:
            running.shell("head -c 1M /dev/urandom > noise")
            made = running.snapshot(kind="workspace")
            rounds.append(tenant.call("DELETE", f"/v1/snapshots/{made['id']}").status)

    busy = threading.Thread(target=churn)
    busy.start()
    status, said = run(api.daemon, "backup", file)
    done.set()
    busy.join()
    assert status == 0 and set(rounds) == {204}, said
    assert api.daemon.host.run(f"stat -c %a {file}") == "600\n"
    api.daemon.close()

    daemon = empty_host_like(api.daemon)
    status, said = run(daemon, "restore", file)
    assert status == 0, said
    daemon.launch()
    daemon.wait_until_serving()

    admin, client = Api(daemon), Api(daemon, tenant.token)
    stored.api = running.api = client
    assert stored.value("word, open('/d/a').read()") == f"('{word}', 'kept')"
    stored.curl('-H "Authorization: $KEY" https://api.site.test/hello')
    assert servers.requests[-1].headers["Authorization"] == f"real-{word}"
    for each in client.items("/v1/snapshots"):
        assert client.create(snapshot=each["id"]).shell("cat note") == "before\n"
    assert snapshot["id"] in [each["id"] for each in client.items("/v1/snapshots")]
    assert client.create(image="own").exec(argv=["cat", "/link"])["stdout"] == "own"
    eventually(lambda: running.audit(kind="session.ended"), "the end of the one in memory")
    assert daemon.token == api.daemon.token and admin.command("audit", "verify").returncode == 0
    assert client.call("GET", "/v1/usage?from=2020-01-01").json["total"]["sessions"] >= 4


@pytest.mark.core
def test_a_restore_replaces_nothing_and_takes_only_a_whole_backup(
    own_daemon, empty_host_like, host, file
):
    api = own_daemon("[pool]\nmin = 0\n")
    api.call("PUT", "/v1/tenants/default/volumes/v", tar_of({"a": secrets.token_bytes(1 << 20)}))
    daemon = empty_host_like(api.daemon)
    command = command_for(api.daemon, "backup", file)
    assert "no daemon has run" in run(daemon, "backup", file)[1]
    with ThreadPoolExecutor() as threads:
        assert set(threads.map(lambda _: host.attempt(command)[0], range(3))) == {0}

    assert "stop it first" in run(api.daemon, "restore", file)[1]
    api.daemon.stop()
    assert "not empty" in run(api.daemon, "restore", file)[1]
    for damage, cause in [
        (f"head -c 500000 {file}", "damaged"),
        (f"head -c 500000 {file}; printf mayfly; tail -c +500007 {file}", "damaged"),
        (f'zstd -dc {file} | sed \'s/"format":1/"format":2/\' | zstd', "later release"),
        ("tar -c -C /etc hostname | zstd", "not a file that `mayfly backup` has made"),
        ("true", "backup"),
    ]:
        host.run(f"({damage}) > {file}.damaged")
        status, said = run(daemon, "restore", f"{file}.damaged")
        assert status != 0 and cause in said, said
        assert host.attempt(f"ls -A {daemon.state_dir} 2>/dev/null")[1] == ""

    assert run(daemon, "restore", f"- < {file}")[0] == 0
    daemon.start()
    assert [each["name"] for each in Api(daemon).items("/v1/tenants/default/volumes")] == ["v"]
