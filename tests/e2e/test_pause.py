"""Pausing and resuming."""

import itertools
import time
from datetime import datetime

import pytest
from client import output_of
from inspection import (
    eventually,
    eventually_ended,
    host_report,
    jail_inits,
    start_as_after_a_reboot,
)

COUNT = "while :; do echo $((++n)) > n.new; mv n.new n; sleep 0.05; done"


def time_on(host):
    """An emulated host's clock is not quite this machine's."""
    return float(host.run("date +%s.%N"))


def seconds_left(description, host):
    return datetime.fromisoformat(description["expires_at"]).timestamp() - time_on(host)


def test_a_paused_session_uses_no_cpu_and_loses_no_write(api, host):
    session = api.create(image="shell", paused_ttl_s=5000)
    busy = session.start(command="while :; do :; done")

    for turn in range(3):
        session.shell(f"echo {turn} >> log")
        paused = session.pause()
        assert paused["state"] == session.pause()["state"] == "paused"
        assert 4900 < seconds_left(paused, host) <= 5000
        if turn == 0:
            time.sleep(0.5)
            used = session.usage()["cpu_ms"]
            time.sleep(1.5)
            assert session.usage()["cpu_ms"] - used < 20
            assert session.id in [each["id"] for each in api.items("/v1/sessions", state="paused")]
            resumed = session.resume()
            assert resumed["state"] == "running" and 500 < seconds_left(resumed, host) <= 600

    assert session.file("GET", "log").body == b"0\n1\n2\n"
    assert session.call("GET", busy).json["state"] == "running"
    before, guest_time, after = time_on(host), float(session.shell("date +%s.%N")), time_on(host)
    assert before - 1 < guest_time < after + 1
    kinds = [record["kind"] for record in session.audit()]
    assert kinds.count("session.paused") == kinds.count("session.resumed") == 3
    session.pause()
    session.delete()
    session.call("POST", "/resume").expect_problem(410, "session-terminated")


@pytest.mark.slow
@pytest.mark.heavy
def test_a_stream_goes_on_and_its_timeout_stands_still(own_daemon, host):
    api = own_daemon("[guest]\nanswer_timeout_s = 5\n")
    session = api.create()
    timeout_s = 8 + 4 * host.slowness
    stream = session.stream(command="yes", max_output_bytes=1 << 30, timeout_s=timeout_s)
    waiting = session.start(command="read line", stdin_open=True, timeout_s=timeout_s)
    events = list(itertools.islice(stream, 3))

    session.pause()
    time.sleep(timeout_s)
    session.resume()

    session.call("POST", f"{waiting}/stdin", b"\n").expect(204)
    assert session.wait(waiting)["exit_code"] == 0
    session.call("POST", f"/execs/{events[0].data['exec_id']}/signal", {"signal": "TERM"}).expect(
        204
    )
    events += [event for event in stream if event.name != "paused"]
    assert (events[-1].name, events[-1].data["signal"]) == ("exit", "TERM")
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    assert set(output_of(events).split()) == {b"y"}


@pytest.mark.core
def test_a_pause_gives_up_its_place_and_a_resume_needs_one(api):
    tenant = api.tenant(max_concurrent=1, max_paused=1)
    first = tenant.create(image="shell")
    first.pause()
    second = tenant.create(image="shell")

    first.try_exec(command="true").expect_problem(429, "tenant-concurrency-exceeded", "limit of 1")
    second.call("POST", "/pause").expect_problem(429, "tenant-concurrency-exceeded", "paused")
    second.delete()
    api.call("DELETE", tenant.path).expect_problem(409, "invalid-state", "1 sessions")
    assert first.call("PATCH", "", {"labels": {"a": "b"}}).json["state"] == "paused"
    assert first.shell("echo back") == "back\n"


@pytest.mark.core
def test_on_timeout_pauses_and_a_pause_has_an_end(api):
    timed = api.create(image="shell", on_timeout="pause", timeout_s=1)
    idle = api.create(image="shell", on_timeout="pause", idle_timeout_s=1, paused_ttl_s=2)
    bounded = api.tenant(max_lifetime_s=2).create(image="shell", on_timeout="pause")

    eventually(lambda: timed.audit(kind="session.paused"), "the pause")
    timed.resume()
    eventually(lambda: timed.audit(kind="session.paused")[1:], "the second pause")
    timed.call("PATCH", "", {"timeout_s": 600}).expect(200)
    assert timed.shell("echo back") == "back\n"
    assert eventually_ended(idle)["reason"] == eventually_ended(bounded)["reason"] == "timeout"
    assert idle.audit(kind="session.paused")[0]["actor"] == "system"
    assert not bounded.audit(kind="session.paused")


def test_a_change_of_network_while_paused_holds_from_the_resume(tenant):
    session = tenant.allowing("a.site.test")
    session.pause()
    session.call("PATCH", "", {"network": {"allow": ["b.site.test"]}}).expect(200)

    assert session.curl("http://b.site.test/hello") == "hello\n"
    assert "resolve" in session.curl("http://a.site.test/hello")


@pytest.mark.heavy
def test_it_stays_paused_through_the_daemons_death(own_daemon):
    api = own_daemon()
    session = api.create()
    session.start(command=COUNT)
    session.pause()

    api.daemon.stop("KILL")
    api.daemon.start()

    assert session.read()["state"] == "paused"
    first = int(session.shell("until [ -e n ]; do sleep 0.1; done; cat n"))
    eventually(lambda: int(session.shell("cat n")) > first, "the counter")


def test_after_a_while_it_goes_to_disk_and_outlives_a_reboot(own_daemon, host):
    api = own_daemon("[snapshots]\npause_in_memory_s = 0.5\n[pool]\nmax = 0\n")
    daemon, tenant = api.daemon, api.networked_tenant()
    secret = {"value": "the-real-value", "hosts": ["api.site.test"]}
    session = tenant.allowing("api.site.test", secrets={"KEY": secret})
    session.cell("kept=$(cat /proc/sys/kernel/random/uuid); cp /etc/ssl/certs/ca-cert* old", "bash")
    identity = "echo $kept; hostname; cat /etc/machine-id"
    before = session.cell(identity, "bash")["stdout"]
    session.shell("echo plain-to-see-on-disk > file")
    stream = session.stream(command="echo one; read line; echo $line", stdin_open=True)
    path, last = f"/execs/{next(stream).data['exec_id']}", next(stream).id
    used = session.usage()["cpu_ms"]

    session.pause()
    assert next(stream).name == "paused" and "/events" in next(stream).data["detail"]
    eventually(lambda: session.read()["stored"], "the store")
    daemon.wait_for_clean_up()
    capacity = host_report(api)["capacity"]
    assert (capacity["sessions"], capacity["memory_bytes"], jail_inits(daemon)) == (0, 0, [])
    assert host.attempt(f"grep -rl plain-to-see {daemon.state_dir}/snapshots")[1] == ""

    daemon.stop()
    start_as_after_a_reboot(daemon)

    assert session.cell(identity, "bash")["stdout"] == before
    session.call("POST", f"{path}/stdin", b"two\n").expect(204)
    assert output_of(session.attach(path, after=last)) == b"two\n"
    echoed = session.curl('--cacert old -H "Authorization: $KEY" https://api.site.test/echo')
    assert "ph_sec_" in echoed and session.usage()["cpu_ms"] > used
    assert session.audit(kind="session.resumed")[0]["from"] == "store"
    assert session.shell("cat file") == "plain-to-see-on-disk\n"
    eventually(lambda: api.call("GET", tenant.path).json["stored_bytes"] == 0, "the collection")


@pytest.mark.heavy
def test_a_stop_puts_paused_sessions_away_and_a_cold_one_goes_too(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    session = api.create(limits={"disk_bytes": 77 << 20})
    for turn in range(2):
        session.shell(
            f"echo {turn} >> log; sync; echo 3 > /proc/sys/vm/drop_caches; true", user="root"
        )
        assert session.pause(store=turn == 0)["stored"] == (turn == 0)

    api.daemon.stop()
    start_as_after_a_reboot(api.daemon)

    assert session.created["start"]["path"] == "cold"
    assert session.shell("cat log") == "0\n1\n"
    session.pause(store=True)
    session.delete()
    left = f"find {api.daemon.state_dir}/snapshots/tenants -type f"
    eventually(lambda: api.daemon.host.run(left) == "", "the collection")
