"""Each process is killed at the steps of a create, a snapshot and a delete: tools/at_step.c."""

import shlex

import pytest
from inspection import eventually, init_of, sandbox_cgroups
from load_invariants import LIFETIME_S, attempt, new_key, under_load

pytestmark = [pytest.mark.slow, pytest.mark.heavy]

NETWORK = {"mode": "allow_list", "allow": ["site.test"]}
MOMENTS = 2


class Trap:
    def __init__(self, daemon):
        self.daemon, self.log = daemon, daemon.host.scratch / f"{daemon.name}.trap"

    def spring(self, step, command, action):
        """Returns the action's reply, and the number of steps if they were fewer than `step`."""
        host = self.daemon.host
        pid = self.daemon.as_admin(
            f"""
            : > {self.log}
            at-step {self.daemon.pid} {step} {shlex.quote(command)} >> {self.log} 2>&1 &
            until [ -s {self.log} ]; do sleep 0.01; done; echo $!
            """
        )
        reply = attempt(action)
        outcome = host.run(
            f"""
            until (($(grep -cE '^(reached|[0-9]+)$' {self.log}))); do
                kill {int(pid)} 2> /dev/null || true
                sleep 0.01
            done
            tail -1 {self.log}
            """
        )
        return reply, int(outcome) if outcome.strip().isdigit() else None


def killer_of(victim, daemon, spared):
    if victim == "core":
        return f"kill -KILL {daemon.pid}"
    if victim == "launcher":
        return f"kill -KILL $(pgrep -P {daemon.pid} mayfly-launcher)"
    name = "mayfly-gateway" if victim == "gateway" else "mayfly-(vmm|keeper)"
    script = f"""
        for pid in $(cat {sandbox_cgroups(daemon)}/cgroup.procs 2> /dev/null); do
            if [[ $pid != {spared} && $(< /proc/$pid/comm) =~ {name} ]]; then kill -KILL $pid; fi
        done
    """
    return f"bash -c {shlex.quote(script)}"


def read_back(session):
    """Under gVisor, a new gateway takes a pause, which may cut this."""
    key = new_key()
    reply = session.try_exec(key, command="cat file")
    if reply.status == 409:
        assert reply.expect_problem(409, "interrupted")["cause"] == "host"
        reply = session.try_exec(key, command="cat file")
    return reply.expect(200).json["stdout"]


@pytest.mark.parametrize(
    "victim", ["core", "launcher", pytest.param("sandbox", marks=pytest.mark.amd_too), "gateway"]
)
def test_a_kill_at_each_step_loses_nothing_and_leaves_nothing(own_daemon, full_counts, victim):
    """Short of full counts, it is at two steps of each."""
    api = own_daemon("[pool]\nmax = 0\n")
    daemon, trap, snapshots = api.daemon, Trap(api.daemon), []
    api.call("PUT", "/v1/tenants/default", {"network": {"allow": ["site.test"]}}).expect(200)

    def live_session():
        if not api.sessions or api.sessions[-1].read().get("reason"):
            api.create(network=NETWORK, timeout_s=LIFETIME_S).shell("echo kept > file")
        return api.sessions[-1]

    def create():
        key, body = new_key(), {"network": NETWORK}
        before = len(api.items("/v1/sessions"))
        reply = yield lambda: api.call("POST", "/v1/sessions", body, key)
        again = api.call("POST", "/v1/sessions", body, key).expect(201).json
        assert not reply or reply.status != 201 or reply.json["id"] == again["id"]
        assert len(api.items("/v1/sessions")) <= before + 1
        api.adopt(again).delete()

    def snapshot():
        session = live_session()
        reply = yield lambda: session.call("POST", "/snapshot", {"kind": "full"})
        snapshots.extend([reply.json["id"]] if reply and reply.status == 201 else [])
        if victim != "sandbox":
            assert read_back(session) == "kept\n"

    def delete():
        session = live_session()
        reply = yield lambda: session.call("DELETE")
        assert not reply or session.read()["state"] in ("terminating", "terminated")
        session.delete()

    def run(operation, step):
        steps = operation()
        reply, count = trap.spring(step, killer_of(victim, daemon, spared), next(steps))
        if count is None and victim in ("core", "launcher"):
            eventually(lambda: not daemon.is_running(), "the daemon to go")
            daemon.start()
        with pytest.raises(StopIteration):
            steps.send(reply)
        return count

    with under_load(api):
        spared = init_of(api.sessions.pop())
        for operation in create, snapshot, delete:
            run(operation, 0)
            count = run(operation, 0)
            stride = 1 if full_counts else count // (MOMENTS + 1) + 1
            print(f"{operation.__name__}: {count} steps")
            for step in range(stride, count + 1, stride):
                run(operation, step)

        listed = [each["id"] for each in api.items("/v1/snapshots")]
        assert set(snapshots) <= set(listed)
        for each in listed:
            copy = api.create(snapshot=each)
            assert copy.shell("cat file") == "kept\n"
            copy.delete()
