"""Volumes that sessions write to."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import tar_of
from inspection import eventually, eventually_ended, init_of, start_as_after_a_reboot, traces_of

MIB = 1 << 20
# It keeps a file open, and appends each line that it is sent.
APPENDER = "mkfifo /tmp/in; exec 3>> /v/log 4<> /tmp/in; while read -r x <&4; do echo $x >&3; done"


def with_volume(client, **policy):
    tenant = client.tenant(**policy)
    wanted = {"name": "Cache", "size_bytes": 64 * MIB}
    tenant.call("POST", f"{tenant.path}/volumes", wanted).expect(201)
    tenant.volume = f"{tenant.path}/volumes/cache"
    return tenant


def body(**access):
    return {
        "image": "shell",
        "size": "tiny",
        "volumes": [{"name": "cache", "path": "/v", **access}],
    }


def attach(client, **access):
    return client.create(**body(**access))


def look(client, command="cat /v/log"):
    reader = attach(client)
    seen = reader.shell(command)
    reader.delete()
    return seen


def append(session, word):
    wait = f"until grep -q {word} /v/log; do sleep 0.1; done"
    return session.shell(f"echo {word} > /tmp/in; {wait}; cat /v/log").split()


def start_appender(session):
    session.start(command=APPENDER)
    session.shell("until [ -e /v/log ]; do sleep 0.1; done")
    return session


@pytest.mark.amd_too
def test_one_session_writes_and_the_next_finds_its_files(api):
    tenant = with_volume(api)
    writer = attach(tenant, writable=True)
    writer.shell("cd /v; mkdir a; echo 1 > a/x; ln a/x y; ln -s a/x z; chmod 600 y; sudo touch r")
    reader = attach(tenant)

    second = tenant.call("POST", "/v1/sessions", body(writable=True))
    second.expect_problem(409, "invalid-state", writer.id)
    for method, content in ("DELETE", None), ("PUT", tar_of({"a": b""})):
        tenant.call(method, tenant.volume, content).expect_problem(409, "invalid-state", writer.id)
    tenant.call("DELETE", f"{tenant.volume}/writer").expect_problem(409, "invalid-state")
    assert tenant.call("GET", tenant.volume).json["writer"] == writer.id
    writer.delete()

    assert reader.shell("ls -A /v") == ""
    assert "Read-only" in reader.exec(command="touch /v/a", user="root")["stderr"]
    following = attach(tenant, writable=True)
    listing = following.shell("cd /v; cat z; stat -c '%n %U %a %h' y r; ls -A").split("\n")
    assert listing == ["1", "y user 600 2", "r root 644 1", "a", "r", "y", "z", ""]
    following.shell("cd /v; mv a b; rm y z")
    assert "No space" in following.exec(command="cat /dev/zero > /v/big")["stderr"]
    following.shell("rm /v/big")
    following.delete()
    assert look(tenant, "cd /v; echo *; cat b/x") == "b r\n1\n"
    assert len(tenant.audit(kind="volume.committed")) == 2


def test_an_upload_can_be_written_and_then_be_private(api):
    tenant = api.tenant(volume_bytes=100 * MIB)
    tenant.call("PUT", f"{tenant.path}/volumes/cache", tar_of({"a/log": b"old\n"})).expect(201)
    tenant.call("POST", "/v1/sessions", body(private=True)).expect_problem(409, "invalid-state")

    writer = attach(tenant, writable=True)
    writer.shell("echo new >> /v/a/log; touch /v/a/more")
    tenant.call("PUT", f"{tenant.path}/volumes/b", bytes(MIB)).expect_problem(413, "too-large")
    assert tenant.command("volume", "commit", writer.id).returncode == 0

    own = tenant.command("run", "--image=shell", "-v", "cache=/v:private", "--", "rm", "/v/a/log")
    assert own.returncode == 0, own.stderr
    assert look(tenant, "cat /v/a/log") == writer.shell("cat /v/a/log") == "old\nnew\n"


@pytest.mark.slow
@pytest.mark.amd_too
def test_a_copy_of_a_writer_keeps_its_changes_to_itself(api):
    tenant = with_volume(api)
    writer = start_appender(attach(tenant, writable=True))
    append(writer, "first")

    child, snapshot = writer.fork(1)[0], writer.snapshot(kind="full")
    assert child.created["volumes"][0]["private"] and look(tenant) == "first\n"
    assert append(child, "child") == ["first", "child"]
    child.pause(store=True)
    assert append(child.fork(1)[0], "grand") == ["first", "child", "grand"]
    assert append(writer, "second") == ["first", "second"]

    writer.pause(store=True)
    assert look(tenant) == "first\nsecond\n"
    tenant.call("POST", "/v1/sessions", body(writable=True)).expect(409)
    writer.snapshot(kind="workspace")
    assert append(writer, "third") == ["first", "second", "third"]
    writer.pause()
    writer.delete(), child.delete()
    assert look(tenant) == "first\nsecond\nthird\n"
    assert append(tenant.create(snapshot=snapshot["id"]), "later") == ["first", "later"]


@pytest.mark.slow
def test_what_was_synced_outlasts_a_crash_of_the_session_or_of_its_host(own_daemon, host):
    api = own_daemon()
    tenant, daemon = with_volume(api), api.daemon

    def writer_of(word):
        session = attach(tenant, writable=True)
        session.shell(f"echo {word} >> /v/log; sync /v/log /v")
        session.start(command="while :; do echo $RANDOM > /v/busy$((RANDOM % 99)); done")
        return session

    crashing = writer_of("one")
    host.run(f"kill -KILL {init_of(crashing)}")
    assert eventually_ended(crashing)["reason"] == "crashed" and look(tenant) == "one\n"

    adopted = writer_of("two")
    daemon.stop("KILL")
    daemon.start()
    tenant.call("POST", "/v1/sessions", body(writable=True)).expect(409)
    adopted.shell("echo three >> /v/log; sync /v/log")
    daemon.stop("KILL")
    start_as_after_a_reboot(daemon)
    last = attach(tenant, writable=True)
    assert last.shell("cat /v/log") == "one\ntwo\nthree\n"

    last.pause(store=True)
    last.delete()
    tenant.call("DELETE", tenant.volume).expect(204)
    api.call("POST", "/v1/host/drain").expect(204)
    artifacts = f"ls {daemon.state_dir}/imported"
    eventually(lambda: not host.run(artifacts), "the volume's files to go")
    eventually(lambda: all("consoles" in each for each in traces_of(daemon)), "the clean-up")


@pytest.mark.core
def test_snapshots_cannot_keep_old_versions_without_limit(api):
    tenant, snapshots = api.tenant(volume_bytes=MIB), []
    for seed in range(3):
        noise = tar_of({"log": random.Random(seed).randbytes(600_000)})
        tenant.call("PUT", f"{tenant.path}/volumes/cache", noise).expect(201)
        if seed < 2:
            reader = attach(tenant)
            snapshots.append(reader.snapshot(kind="full"))
        if seed == 0:
            reader.delete()

    tenant.call("POST", "/v1/sessions", body()).expect_problem(413, "too-large", "old versions")
    for path, wanted in ("/snapshot", {"kind": "full"}), ("/fork", {}):
        assert "old versions" in reader.call("POST", path, wanted).json["detail"]
    tenant.call("DELETE", f"/v1/snapshots/{snapshots[0]['id']}").expect(204)
    assert look(tenant, "wc -c < /v/log") == "600000\n"


@pytest.mark.core
def test_a_bad_volume_or_attachment_is_refused(api):
    tenant = with_volume(api, volume_bytes=100 * MIB)
    path = f"{tenant.path}/volumes"
    assert tenant.command("volume", "create", tenant.name, "big", "--size=1g").returncode == 0

    tenant.call("POST", path, {"name": "cache"}).expect_problem(409, "invalid-state", "already")
    tenant.call("POST", path, {"name": "a/b"}).expect_problem(400, "invalid-request", "name")
    tenant.call("POST", path, {"name": "a", "size_bytes": 9}).expect(400)
    tenant.call("POST", "/v1/sessions", body(writable=True, private=True)).expect(400)
    big = tenant.call("POST", "/v1/sessions", body(name="big", writable=True))
    big.expect_problem(413, "too-large", "volume_bytes")
    attach(tenant).call("POST", "/commit").expect_problem(409, "invalid-state", "writable")


@pytest.mark.core
@pytest.mark.slow
def test_a_host_that_loses_a_race_for_a_volume_answers_as_if_it_had_come_later(own_fleet):
    fleet = own_fleet().join(a="", b="")
    tenant = with_volume(fleet.api)
    hosts, etcd = [fleet.at(name, tenant) for name in "ab"], fleet.etcd.processes[0]

    etcd.send_signal(signal.SIGSTOP)
    sent = [at.send("DELETE", tenant.volume) for at in hosts]
    time.sleep(0.5)
    etcd.send_signal(signal.SIGCONT)

    first, second = sorted(at.receive(each).status for at, each in zip(hosts, sent))
    assert first == 204 and second in (404, 409)
    assert len(tenant.audit(kind="volume.deleted")) == 1


@pytest.mark.core
@pytest.mark.slow
def test_a_fleet_has_one_writer_and_any_host_has_the_files(own_fleet):
    fleet = own_fleet().join(a="", b="")
    tenant = with_volume(fleet.api)
    a, b = fleet.at("a", tenant), fleet.at("b", tenant)

    with ThreadPoolExecutor() as threads:
        race = threads.map(lambda at: at.call("POST", "/v1/sessions", body(writable=True)), [a, b])
    first, second = sorted(race, key=lambda reply: reply.status)
    assert (first.status, second.status) == (201, 409)
    writer, home = start_appender(tenant.adopt(first.json)), first.json["host"]
    other = {"a": b, "b": a}[home]
    append(writer, "one")

    fleet.at(home).call("POST", "/v1/host/drain").expect(204)
    fleet.until(lambda: writer.read()["host"] != home, "it to move")
    assert append(writer, "two") == ["one", "two"]
    fleet.at(home).call("DELETE", "/v1/host/drain").expect(204)
    writer.delete()
    lost = attach(fleet.at(home, tenant), writable=True)
    assert lost.shell("cat /v/log") == "one\ntwo\n"

    fleet.daemons[home].stop("KILL")
    fleet.until(lambda: other.call("DELETE", f"{tenant.volume}/writer").status == 204, "its loss")
    assert attach(other, writable=True).shell("cat /v/log") == "one\ntwo\n"
