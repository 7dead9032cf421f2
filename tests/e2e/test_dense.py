"""Dense mode. The sandboxes' common cgroup has a limit, at which the kernel's OOM killer acts."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import eventually, eventually_ended

SETTINGS = "memory_overcommit = 50\n[pool]\nmin = 0\nmax = 0\n[size.tiny]\nmemory = 256MiB\n"
# With plenty of memory, the daemon looks at it every two seconds.
LONGEST_LOOK_S = 2.5


def fill(letter, mib):
    return f"head -c {mib}M < <(yes {letter * 999}) > /dev/shm/{letter}"


def check(letter, mib):
    return f"cmp /dev/shm/{letter} <(head -c {mib}M < <(yes {letter * 999})) && echo whole"


class DenseHost:
    def __init__(self, api):
        self.api, self.daemon = api, api.daemon
        self.enter = f"cd /sys/fs/cgroup; cd memory/{self.daemon.name} || cd {self.daemon.name}"

    def run(self, script):
        return self.daemon.host.run(f"{{ {self.enter}; }} 2> /dev/null; {script}")

    def leave(self, mib):
        """Beyond what the sandboxes have now."""
        limit, usage, statistics = self.run(
            "set +e; ls memory.{max,limit_in_bytes} 2> /dev/null; "
            "cat memory.{current,usage_in_bytes} memory.stat 2> /dev/null; true"
        ).split("\n", 2)
        total = "total_" * (limit != "memory.max")
        cached = sum(map(int, re.findall(rf"^{total}(?:in)?active_file (\d+)", statistics, re.M)))
        self.run(f"echo {int(usage) - cached + (mib << 20)} > {limit}; sleep {LONGEST_LOOK_S}")

    def oom_kills(self):
        counts = self.run("cat {,*/}memory.{events,oom_control} 2> /dev/null || true")
        return sum(map(int, re.findall(r"^oom_kill (\d+)", counts, re.M)))

    def steps(self):
        text = self.api.call("GET", "/metrics").body.decode()
        found = re.findall(r'memory_pressure_steps_total{step="(\w+)"} (\d+)', text)
        return {step: int(count) for step, count in found}


@pytest.fixture
def dense(own_daemon):
    return DenseHost(own_daemon(SETTINGS))


def patiently(session, command):
    """A session that is in the store comes back only once there is room."""
    replies = []

    def is_served():
        replies.append(session.try_exec(command=command, timeout_s=600))
        return replies[-1].status != 503

    eventually(is_served, "room", 300)
    return replies[-1].expect(200).json["stdout"]


@pytest.mark.heavy
@pytest.mark.slow
def test_guests_that_all_write_at_once_lose_nothing(own_daemon, clock):
    dense = DenseHost(own_daemon(SETTINGS, wrapper=clock.wrapper))
    idle, *writers = [dense.api.create(timeout_s=3000) for _ in range(5)]
    idle.shell(fill("i", 24))
    expiry = idle.read()["expires_at"]
    dense.leave(110)

    with ThreadPoolExecutor(len(writers)) as threads:
        execs = list(threads.map(lambda each: each.start(command=fill("w", 48)), writers))
    for writer in writers:
        eventually(lambda: writer.audit(kind="exec.exited"), "the writers to finish", 400)

    assert dense.oom_kills() == 0
    steps = dense.steps()
    assert steps["held"] > 0 and steps["stored"] > 1 and steps["ended"] == 0
    paused = idle.read()
    assert (paused["state"], paused["stored"], paused["expires_at"]) == ("paused", True, expiry)
    assert idle.audit(kind="session.paused")[0]["cause"] == "memory"
    assert idle.pause()["expires_at"] > expiry

    for writer, path in zip(writers, execs):
        assert patiently(writer, check("w", 48)) == "whole\n"
        assert writer.wait(path)["exit_code"] == 0
        writer.delete()
    # Past the deadline that it had when it was stored.
    clock.shift(4000)
    assert patiently(idle, check("i", 24)) == "whole\n"


@pytest.mark.core
def test_admission_goes_by_what_is_used(dense):
    session = dense.api.create(size="small")
    session.shell("dd if=/dev/zero of=/dev/shm/ballast bs=4M count=100 status=none")
    # An idle session would be stored, and so make room.
    busy = session.stream(command="read", stdin_open=True, timeout_s=600)
    dense.leave(400)
    assert dense.api.call("GET", "/readyz").status == 200

    # Midway between a tenth, where admission closes, and a twentieth, where a sandbox that grows
    # is ended. The ballast puts both further off than a sandbox's own memory moves.
    dense.leave(34)
    eventually(lambda: dense.api.call("GET", "/readyz").status == 503, "the host to be full")
    dense.api.call("POST", "/v1/sessions", {}).expect_problem(
        503, "capacity-unavailable", "memory is nearly full"
    )
    assert session.shell("echo works") == "works\n"
    busy.close()
    session.delete()
    eventually(lambda: dense.api.call("GET", "/readyz").status == 200, "the host to have room")
    assert dense.api.create().shell("echo works") == "works\n"


@pytest.mark.gvisor
@pytest.mark.slow
def test_where_none_can_be_stored_the_largest_writer_ends(dense, host):
    host.run(f"chmod a= {dense.daemon.state_dir}/snapshots")
    bystander, small, large = (dense.api.create() for _ in range(3))
    large.shell(fill("l", 100))
    dense.leave(40)

    slowly = "for n in {1..60}; do head -c 1M /dev/zero >> /dev/shm/more; sleep 0.02; done"
    large.start(command=slowly)
    going = small.start(command=slowly)

    assert eventually_ended(large)["cause"] == "the host's memory is nearly full"
    assert small.wait(going)["exit_code"] == 0
    assert bystander.shell("echo works") == "works\n"
    assert dense.oom_kills() == 0
