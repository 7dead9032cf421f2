"""Who gets a session, and when."""

import collections
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import eventually, eventually_ended, host_report, small_disk

MIB = 1 << 20


def create_at_once(api, count, headers=None):
    """All are sent before any reply is read."""
    body = {"image": "shell"}
    connections = [api.send("POST", "/v1/sessions", body, headers) for _ in range(count)]
    replies = [api.receive(connection) for connection in connections]
    for reply in replies:
        if reply.status == 201:
            api.adopt(reply.json)
    return replies


def refusal(api, **fields):
    reply = api.call("POST", "/v1/sessions", {"image": "shell", **fields})
    assert reply.headers["Retry-After"] == "1"
    return reply.expect_problem(503, "capacity-unavailable")["detail"]


def test_64_creates_against_a_limit_of_5_give_5_sessions(api):
    tenant = api.tenant(max_concurrent=5)

    replies = create_at_once(tenant, 64)

    assert collections.Counter(reply.status for reply in replies) == {201: 5, 429: 59}
    assert len(tenant.items("/v1/sessions")) == 5
    refused = next(reply for reply in replies if reply.status == 429)
    refused.expect_problem(429, "tenant-concurrency-exceeded", "limit of 5")
    assert refused.headers["Retry-After"] == "1"
    tenant.sessions[0].delete()
    tenant.create(image="shell")


def test_20_creates_with_one_key_give_one_session(api):
    tenant = api.tenant(max_concurrent=1)

    replies = create_at_once(tenant, 20, {"Idempotency-Key": str(uuid.uuid4())})

    (session,) = tenant.items("/v1/sessions")
    assert all(reply.expect(201).json == session for reply in replies)
    assert len(tenant.audit(kind="session.created")) == 1


@pytest.mark.core
def test_a_tenant_that_floods_is_slowed_alone(api):
    flooder, bystander = api.tenant(requests_per_s=3), api.tenant(requests_per_s=3)

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: flooder.call("GET", "/v1/images"), range(200)))

    assert [reply.status for reply in replies].count(200) in range(3, 100)
    next(reply for reply in replies if reply.status != 200).expect_problem(429, "rate-limited")
    bystander.call("GET", "/v1/images").expect(200)
    eventually(lambda: flooder.call("GET", "/v1/images").status == 200, "its next turn")


@pytest.mark.core
def test_a_tenant_cannot_hold_every_connection(api):
    tenant = api.tenant(max_open_requests=2)
    session = tenant.create(image="shell")
    streams = [session.stream(command="sleep 999") for _ in range(2)]

    session.call("GET").expect_problem(429, "rate-limited", "2 requests open")

    api.call("DELETE", session.path).expect(204)
    assert [list(stream)[-1].name for stream in streams] == ["exit", "exit"]
    eventually(lambda: session.call("GET").status == 200, "its requests to close")


@pytest.mark.core
def test_a_burst_does_not_hold_up_another_tenants_create(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    bursting, quiet = api.tenant(), api.tenant()
    count = 12 * int(api.daemon.host.run("nproc"))
    connections = [bursting.send("POST", "/v1/sessions") for _ in range(count)]
    eventually(lambda: api.call("GET", bursting.path).json["sessions"] == count, "their admission")

    session = quiet.create()

    assert all(bursting.receive(each).status == 201 for each in connections)
    assert [item["id"] for item in api.items("/v1/sessions")].index(session.id) < count / 2


@pytest.mark.core
def test_the_last_of_a_host_is_kept_for_tenants_with_little(api, reconfigure):
    reconfigure("[sessions]\nmax = 4\n[tenants]\nkept_percent = 25\n")
    greedy, modest = api.tenant(), api.tenant()
    for _ in range(3):
        greedy.create(image="shell")

    assert "keeps the rest" in refusal(greedy)
    modest.create(image="shell")
    assert "limit of 4" in refusal(modest)
    api.call("GET", "/readyz").expect(503)
    api.delete_sessions()
    api.call("GET", "/readyz").expect(200)


@pytest.mark.core
def test_pool_members_take_no_vcpu_from_sessions(api, reconfigure, host):
    reconfigure(f"cpu_overcommit = {3.5 / int(host.run('nproc'))}\n")
    api.daemon.wait_for_pools()

    api.create(image="shell")

    assert "2 of its 3 vCPUs" in refusal(api)
    api.create(image="shell", size="tiny")
    assert host_report(api)["capacity"]["vcpus"] == 3


@pytest.mark.core
def test_pool_members_give_their_memory_up_to_sessions(api, reconfigure, host):
    total_mib = int(host.run("awk '/MemTotal/ {print $2}' /proc/meminfo")) >> 10
    memory = f"memory_overcommit = 1\nreserved_memory = {total_mib - 2100}MiB\n"
    # Earlier tests may have left tenants, for whom a part would be kept.
    reconfigure(f"{memory}[tenants]\nkept_percent = 0\n")

    def members():
        return sum(pool["ready"] + pool["starting"] for pool in host_report(api)["pools"])

    eventually(lambda: members() == 2, "the pools to fit")
    for _ in range(4):
        api.create(image="shell", size="tiny")

    assert "2048 of its 2100 MiB of memory" in refusal(api, size="tiny")
    eventually(lambda: members() == 0, "the pools to go")


@pytest.mark.core
def test_free_disk_counts_and_its_reserve_is_defended(own_daemon, host):
    state = host.scratch / "small-state"
    with small_disk(host, state, 200):
        api = own_daemon(
            f"state_dir = {state}\ndisk_overcommit = 4\nreserved_disk = 100MiB\n[pool]\nmax = 0\n"
        )
        assert "disk_overcommit" in refusal(api)
        modest = api.create(limits={"disk_bytes": 32 * MIB})
        filler = api.create(limits={"disk_bytes": 300 * MIB})

        command = "dd if=/dev/zero of=a bs=1M count=165 oflag=dsync; sleep 60"
        assert filler.exec(command=command)["terminated"] == "quota"

        assert "disk is nearly full" in eventually_ended(filler)["cause"]
        assert modest.shell("echo fine") == "fine\n"


@pytest.mark.core
def test_a_drained_host_keeps_its_sessions_and_takes_no_more(own_daemon):
    api = own_daemon()
    session = api.create()

    assert api.command("host", "drain").returncode == 0
    eventually(lambda: host_report(api)["capacity"]["sandboxes"] == 1, "the pool to go")
    api.daemon.stop("KILL")
    api.daemon.start()

    assert "drained" in refusal(api) and host_report(api)["draining"]
    api.call("GET", "/readyz").expect(503)
    assert session.shell("echo fine") == "fine\n"
    api.call("DELETE", "/v1/host/drain").expect(204)
    api.create()
    assert [item["on"] for item in api.audit(kind="host.switched")] == [True, False]


@pytest.mark.core
def test_a_tenants_stalled_bodies_hold_up_nobody_else(api):
    staller, bystander = api.tenant(), api.tenant()
    session, length = staller.create(image="shell"), {"Content-Length": str(64 * MIB)}

    stalled = [
        staller.send("POST", f"{session.path}/exec", bytes(63 * MIB), length) for _ in range(9)
    ]

    large = {"command": "wc -c", "stdin": "x" * 8 * MIB}
    session.try_exec(**large).expect_problem(503, "capacity-unavailable", "large bodies")
    assert bystander.create(image="shell").exec(**large)["stdout"] == f"{8 * MIB}\n"
    for connection in stalled:
        connection.close()
