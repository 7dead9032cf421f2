"""Guests that fail, and hosts that lack something."""

import pytest
from client import output_of
from harness.daemon import Daemon
from harness.shell import Failure
from inspection import cgroup_of, eventually


@pytest.mark.kvm
def test_a_guest_that_panics_ends_alone_and_keeps_its_console(api, session):
    doomed = api.create()

    events = list(doomed.stream(command="sleep 1; echo c > /proc/sysrq-trigger", user="root"))

    assert (events[-1].name, events[-1].data["terminated"]) == ("exit", "crashed")
    refused = doomed.try_exec(command="true").expect_problem(410, "session-terminated")
    assert refused["reason"] == "crashed"
    folder = f"{api.daemon.state_dir}/sandboxes/{doomed.id}"
    eventually(lambda: api.daemon.host.attempt(f"test -e {folder}")[0] != 0, "the clean-up")
    assert b"Kernel panic" in doomed.call("GET", "/console").expect(200).body
    assert session.shell("echo fine") == "fine\n"


@pytest.mark.slow
def test_a_guest_that_stops_answering_times_out_alone(api, session):
    frozen = api.create()
    stream = frozen.stream(command="sleep 100")
    next(stream)

    api.daemon.host.run(f"kill -STOP $(cat {cgroup_of(frozen, 'pids')}/cgroup.procs)")

    assert session.shell("echo fine") == "fine\n"
    frozen.try_exec(command="true").expect_problem(504, "guest-unresponsive")
    assert [(event.name, event.data["status"]) for event in stream] == [("problem", 504)]
    frozen.delete()


@pytest.mark.kvm
def test_a_start_that_fails_names_its_stage(own_daemon):
    api = own_daemon("[guest]\nkernel = /usr/bin/ldd\n[pool]\nbase_snapshots = off\n", wait=False)

    problem = api.call("POST", "/v1/sessions").expect_problem(500, "start-failed", "vmlinux")

    assert problem["stage"] == "boot"
    failed = api.adopt({"id": problem["session_id"]})
    assert failed.read()["reason"] == "crashed"
    failed.call("GET", "/console").expect(200)
    api.call("GET", "/readyz").expect_problem(503, "capacity-unavailable")


HIDE_DEVICES = "unshare -m sh -c 'mount -t tmpfs none /dev; exec \"$@\"' -"


def lack(name, settings, wrapper, advice, *marks):
    return pytest.param(settings, wrapper, advice, id=name, marks=marks)


@pytest.mark.parametrize(
    "settings, wrapper, advice",
    [
        lack("root", "", "setpriv --reuid=65534", "must start as root"),
        lack("cgroups", "[jail]\ncgroup = /run/mayfly", "", "/run is not a cgroup v2 folder"),
        lack("user", "user = nobody-at-all", "", "useradd --system nobody-at-all"),
        lack("image", "[pool]\nwarm = cobol", "", 'there is no image "cobol"'),
        lack("module", "", HIDE_DEVICES, "modprobe kvm_", pytest.mark.kvm),
        lack("kernel", "[guest]\nkernel = /no/file", "", "cannot read /no/file", pytest.mark.kvm),
        lack("runsc", "[guest]\nrunsc = /no/file", "", "package mayfly-runsc", pytest.mark.gvisor),
        lack("loop", "", HIDE_DEVICES, "accept_unenforced = disk", pytest.mark.gvisor),
    ],
)
def test_a_host_that_lacks_something_is_told_what_to_do(
    host, built, tmp_path, settings, wrapper, advice
):
    (tmp_path / "overlay.conf").write_text(settings)
    daemon = Daemon(host, built, tmp_path / "overlay.conf")
    config = host.scratch / "lacking.conf"
    host.write(config, daemon.config)
    try:
        status, output = host.attempt(
            f"{wrapper} timeout 60 {daemon.program} --config /proc/self/fd/4 4< {config}"
        )
    finally:
        daemon.close()

    assert status == 1 and advice in output


@pytest.mark.core
def test_a_second_daemon_on_one_state_folder_is_refused(daemon):
    config = daemon.host.scratch / f"{daemon.name}.effective.conf"

    with pytest.raises(Failure, match="another mayflyd uses"):
        daemon.host.run(f"{daemon.program} --config {config}")


@pytest.mark.core
def test_each_of_many_open_streams_gets_its_events(session):
    path = session.start(command="until [ -e go ]; do sleep 0.1; done; echo done")
    streams = [session.attach(path) for _ in range(100)]

    session.shell("touch go")

    assert [output_of(stream) for stream in streams] == [b"done\n"] * len(streams)


@pytest.mark.core
def test_the_server_accepts_again_after_a_flood_of_connections(own_daemon, host):
    daemon = own_daemon("max_connections = 16\n[pool]\nmax = 0\n").daemon

    answer = host.run(
        f"""
        (for n in {{1..40}}; do exec {{fd}}<>/dev/tcp/127.0.0.1/{daemon.port}; done
         sleep 2; kill -STOP {daemon.pid})
        kill -CONT {daemon.pid}
        curl -s --max-time 60 http://127.0.0.1:{daemon.port}/healthz
        """
    )

    assert answer == '{"status":"ok"}\n'
