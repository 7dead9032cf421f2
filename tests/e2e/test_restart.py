"""Sandboxes outlive the daemon."""

import http.client
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from client import Session, output_of
from inspection import (
    start_as_after_a_reboot,
    eventually,
    eventually_ended,
    init_of,
    jail_inits,
    sandbox_cgroups,
    traces_of,
)


@pytest.mark.parametrize("signal", ["KILL", pytest.param("TERM", marks=pytest.mark.core)])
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
    if signal == "TERM":
        assert [event.data["cause"] for event in stream] == ["restart"]
    else:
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


@pytest.mark.core
def test_a_deadline_holds_across_a_restart(own_daemon, host):
    api = own_daemon()
    session = api.create(timeout_s=2 * host.slowness)

    api.daemon.stop("KILL")
    api.daemon.start()

    eventually(lambda: session.read().get("reason") == "timeout", "the deadline")


@pytest.mark.heavy
def test_a_sessions_data_is_gone_within_5_s_of_its_end_or_of_a_reboot(own_daemon, host):
    api = own_daemon("[pool]\nmax = 0\n")
    daemon = api.daemon
    search = f"grep -rls hush-data {daemon.state_dir} --exclude-dir=bases --exclude-dir=origins"

    def create_and_write():
        session = api.create(limits={"disk_bytes": 64 << 20, "disk_bytes_per_s": 64 << 10})
        session.shell("echo hush-data > a; sync a")
        assert host.attempt(search)[0] == 0
        return session

    deleted = create_and_write()
    deleted.start(command="head -c 20M /dev/zero > b; sync b")
    eventually(lambda: int(deleted.shell("cat b | wc -c")) > 4 << 20, "writes that wait their turn")
    deleted.delete()
    eventually(lambda: not traces_of(daemon), "the wiping", timeout_s=5)
    assert host.attempt(search)[1] == ""

    lost = create_and_write()
    lost.start(command="sleep 999")
    daemon.stop("KILL")
    host.run(f"kill -KILL $(cat {sandbox_cgroups(daemon)}/cgroup.procs 2>/dev/null)")
    start_as_after_a_reboot(daemon)

    assert lost.try_exec(command="true").expect(410).json["reason"] == "host-lost"
    assert eventually_ended(lost)["reason"] == lost.audit()[-2]["terminated"] == "host-lost"
    eventually(lambda: not traces_of(daemon), "the wiping", timeout_s=5)
    assert host.attempt(search)[1] == ""


class Load:
    """Clients that work through restarts, and remember all that was acknowledged."""

    def __init__(self, api):
        self.api = api
        self.stopping = threading.Event()
        self.created, self.deleted, self.execs, self.files, self.tenants = [], [], [], [], []

    def insist(self, request):
        while True:
            try:
                return request()
            except (http.client.HTTPException, OSError):
                time.sleep(0.05 * self.api.daemon.host.slowness)

    def use_sessions(self):
        while not self.stopping.is_set():
            key, exec_key = ({"Idempotency-Key": str(uuid.uuid4())} for _ in range(2))
            created = self.insist(lambda: self.api.call("POST", "/v1/sessions", {}, key))
            session = Session(self.api, created.expect(201).json)
            self.created.append(session.id)
            ran = self.insist(lambda: session.try_exec(exec_key, command="echo >> n; wc -l < n"))
            assert ran.expect(200).json["stdout"] == "1\n"
            self.execs.append(ran.json["exec_id"])
            written = self.insist(lambda: session.file("PUT", "a", b"1")).expect(201)
            self.files.append(written.headers["X-Request-Id"])
            self.insist(session.delete)
            self.deleted.append(session.id)

    def change_tenants(self):
        while not self.stopping.wait(0.05 * self.api.daemon.host.slowness):
            name = f"t{len(self.tenants)}"
            assert self.insist(lambda: self.api.call("PUT", f"/v1/tenants/{name}")).status < 300
            self.tenants.append(name)

    def follow(self, session, path):
        """Each event is taken once, whichever stream brings it."""
        events = []

        def read_on():
            stream = session.attach(path, after=events[-1].id if events else None)
            events.extend(stream)
            if not events or events[-1].name != "exit":
                raise OSError("the stream broke")

        self.insist(read_on)
        return events


@pytest.mark.heavy
@pytest.mark.slow
def test_50_kills_under_load_lose_nothing_and_orphan_nothing(own_daemon, host, repeats):
    api = own_daemon("[pool]\nmax = 1\n")
    daemon, load, moments = api.daemon, Load(api), random.Random(50)
    keeper = api.create(timeout_s=3000)
    counting = keeper.start(
        command=f"until read -t {host.slowness / 4}; do echo $((++n)); done", stdin_open=True
    )

    with ThreadPoolExecutor(4) as threads:
        work = (load.use_sessions, load.use_sessions, load.change_tenants)
        clients = [threads.submit(each) for each in work]
        follower = threads.submit(load.follow, keeper, counting)
        try:
            for number in range(repeats(50)):
                # Some kills come while it starts, and the rest while it serves.
                if moments.random() < 0.8 or number % 4 == 0:
                    daemon.wait_until_serving()
                    time.sleep(moments.uniform(0, 0.7) ** 2 * 2 * host.slowness)
                    if number % 4 == 0 and not load.deleted[2:]:
                        done = len(load.deleted)
                        eventually(lambda: len(load.deleted) > done, "some work")
                else:
                    time.sleep(moments.uniform(0, 0.1) * host.slowness)
                daemon.stop("KILL")
                daemon.launch()
        finally:
            load.stopping.set()
            # Bash's `read -t` drops a line that comes just as it times out.
            load.insist(lambda: keeper.call("POST", f"{counting}/stdin", b"\n" * 100))
    for client in clients:
        client.result()

    numbers = list(map(int, output_of(follower.result()).split()))
    assert numbers == list(range(1, len(numbers) + 1)) and len(numbers) > 20
    assert [item["id"] for item in api.items("/v1/sessions")] == [keeper.id]
    records = api.audit()

    def recorded(kind, name):
        return [record[name] for record in records if record["kind"] == kind]

    assert sorted(recorded("session.created", "session")) == sorted([keeper.id, *load.created])
    assert sorted(recorded("session.ended", "session")) == sorted(load.deleted)
    assert set(recorded("session.ended", "reason")) == {"deleted"} and len(load.deleted) > 2
    assert sorted(recorded("exec.started", "exec_id")) == sorted(recorded("exec.exited", "exec_id"))
    assert set(load.execs) < set(recorded("exec.started", "exec_id"))
    assert set(load.files) <= set(recorded("file.upload", "request_id"))
    assert recorded("tenant.created", "tenant") == load.tenants
    assert api.command("audit", "verify").returncode == 0

    keeper.delete()
    api.call("POST", "/v1/host/drain").expect(204)
    daemon.wait_for_clean_up()
    assert traces_of(daemon) == []
