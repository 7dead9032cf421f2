"""Changing a session, what it has used, and the quotas that end or slow it."""

import time
from datetime import datetime

import pytest
from inspection import cgroup_of, eventually, eventually_ended

MIB = 1 << 20
CPU_COUNTERS = [("cpuacct", "cpuacct.usage"), ("cpu", "cpu.stat")]


@pytest.mark.heavy
def test_usage_is_what_the_host_measured_and_outlasts_the_session(api, host):
    session = api.create(image="shell")
    before = session.usage()

    session.shell("head -c 24M /dev/zero > /dev/shm/a; head -c 8M /dev/zero > b; sync b")
    session.shell("rm /dev/shm/a; timeout 1 bash -c 'while :; do :; done' || true")
    used = session.usage()
    paths = (f"{cgroup_of(session, name)}/{file}" for name, file in CPU_COUNTERS)
    counted = host.run(f"cat {' '.join(paths)} 2>/dev/null || true").split()
    session.delete()

    in_cgroup_ms = (
        int(counted[1]) // 10**3 if counted[0] == "usage_usec" else int(counted[0]) // 10**6
    )
    assert before["cpu_ms"] + 50 < used["cpu_ms"] < in_cgroup_ms
    assert used["peak_memory_bytes"] > before["peak_memory_bytes"] + 16 * MIB
    assert 7 * MIB < used["disk_bytes"] - before["disk_bytes"] < 18 * MIB
    assert (used["egress_bytes"], used["destinations"]) == (0, [])
    assert session.usage() == {**session.audit()[-1]["usage"], "destinations": []}
    assert session.usage()["cpu_ms"] >= used["cpu_ms"]


def test_a_session_ends_once_it_has_used_its_cpu_time(api):
    session = api.create(image="shell", limits={"cpu_s": 2})

    result = session.exec(command="while :; do :; done")

    assert result["terminated"] == "quota" and "cpu_s" in result["cause"]
    assert "cpu_s" in eventually_ended(session)["cause"] and session.usage()["cpu_ms"] >= 2000
    assert "cpu_s" in session.read()["cause"]
    session.try_exec(command="true").expect_problem(410, "session-terminated", "cpu_s")
    assert "cpu_s" in api.command("exec", session.id, "true").stderr


@pytest.mark.parametrize(
    "limits, block, count",
    [({"disk_bytes_per_s": MIB}, "256K", 16), ({"disk_ops_per_s": 20}, "4K", 80)],
    ids=["bytes", "operations"],
)
def test_a_disk_is_no_faster_than_its_rate(api, limits, block, count):
    """Each writes four seconds' worth. A busy host can only make it slower."""
    session = api.create(image="shell", limits=limits)
    began = time.monotonic()

    session.shell(f"dd if=/dev/zero of=a bs={block} count={count} oflag=dsync")

    assert time.monotonic() - began > 3


@pytest.mark.core
def test_a_policy_bounds_an_execs_time_and_output(api):
    brief = api.tenant(max_exec_timeout_s=1).create(image="shell")
    terse = api.tenant(max_output_bytes=10).create(image="shell")

    brief.try_exec(command="true", timeout_s=2).expect_problem(403, "forbidden", "at most 1 ")
    terse.try_exec(command="true", max_output_bytes=11).expect_problem(403, "forbidden")
    result = terse.wait(terse.start(command="seq 100"))

    assert brief.wait(brief.start(command="sleep 100"))["timed_out"]
    assert result["truncated"] and len(result["stdout"]) == 20

    # The timeout is far off, so that it is the command's output that the kill has to bring out.
    both = api.tenant(max_exec_timeout_s=100, max_output_bytes=10).create(image="shell")
    path = both.start(command="seq 100; touch written; sleep 1000")
    eventually(lambda: both.file("GET", "written").status == 200, "its output")
    both.call("POST", f"{path}/signal", {"signal": "KILL"}).expect(204)
    assert both.wait(path)["stdout"] == result["stdout"] == "1\n2\n3\n4\n5\n98\n99\n100\n"


@pytest.mark.slow
def test_the_host_ends_a_guest_that_does_not_end_an_exec(api, reconfigure):
    session = api.create(image="shell")
    cgroup = cgroup_of(session, "pids")
    session.start(command="sleep 100", timeout_s=4 + api.daemon.host.slowness)

    api.daemon.host.run(f"kill -STOP $(cat {cgroup}/cgroup.procs)")
    reconfigure("[guest]\nanswer_timeout_s = 5\n")

    assert "did not end an exec" in eventually_ended(session)["cause"]
    assert session.read()["reason"] == "quota"


@pytest.mark.core
def test_a_patch_changes_a_live_session_for_good(own_daemon):
    api = own_daemon()
    session = api.tenant(max_lifetime_s=1000).create(labels={"old": "1"})

    session.call("PATCH", body={"timeout_s": 3}).expect(200)
    before = time.time()
    changed = (
        session.call("PATCH", body={"timeout_s": 900, "labels": {"a'b": '"'}}).expect(200).json
    )
    after = time.time()
    session.call("PATCH", body={"timeout_s": 1001}).expect_problem(403, "forbidden")
    session.call("PATCH", body={"image": "shell"}).expect_problem(400, "invalid-request", "image")
    time.sleep(3)
    api.daemon.stop("KILL")
    api.daemon.start()

    assert api.items("/v1/sessions", label="a'b=\"") == [changed] == [session.read()]
    assert changed["labels"] == {"a'b": '"'}
    expires = datetime.fromisoformat(changed["expires_at"]).timestamp()
    assert int(before) + 900 <= expires <= after + 900
    session.call("PATCH", body={"idle_timeout_s": 0.5}).expect(200)
    assert eventually_ended(session)["reason"] == "idle"
    session.call("PATCH", body={"timeout_s": 9}).expect_problem(410, "session-terminated")
