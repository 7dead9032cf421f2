"""Forks, full snapshots, and memory that goes back to the host."""

import io
import tarfile
from pathlib import Path

import pytest
from inspection import (
    await_resource_counts,
    resource_counts,
    cgroup_of,
    eventually,
    host_report,
    init_of,
    status_of,
)

SERVER = """
import http.server, random, threading, pandas as pd
frame, own = pd.DataFrame({"n": range(1000)}), random.Random(7)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200), self.end_headers(), self.wfile.write(b"%d" % frame.n.sum())
threading.Thread(target=http.server.HTTPServer(("", 8000), Handler).serve_forever).start()
"""
DRAWS = {
    "python": """import random, ssl, uuid
print(random.random(), ssl.RAND_bytes(9).hex(), uuid.uuid4())""",
    "javascript": """var c = require('crypto');
        console.log(c.randomBytes(9).toString('hex'), c.randomUUID(), c.randomInt(2 ** 40))""",
}
NAMES = "hostname; cat /etc/machine-id /proc/sys/kernel/random/{boot_id,uuid}"
# gVisor has no such file, and a copy of a session starts with no cache.
FLUSH = "sync; (echo 3 > /proc/sys/vm/drop_caches) 2> /dev/null"


@pytest.mark.heavy
@pytest.mark.slow
def test_a_frame_and_a_server_are_forked_into_eight(api):
    parent = api.create(image="python-ds", size="tiny", env={"TURN": "1"}, labels={"a": "b"})
    parent.cell(SERVER)

    children = parent.fork(8)
    code = "frame.n += {0}; open('mine', 'w').write('{0}'); print(random.random(), own.random())"
    drawn = [each.cell(code.format(n))["stdout"].split() for n, each in enumerate(children, 1)]

    assert parent.shell("curl -s localhost:8000; ls") == "499500"
    parent.delete()
    seen = [
        each.shell(f"curl -s localhost:8000; echo '' $(<mine) $TURN; {NAMES}").split()
        for each in children
    ]
    assert [row[:3] for row in seen] == [[str(499500 + 1000 * n), str(n), "1"] for n in range(1, 9)]
    assert [len(set(column)) for column in zip(*seen)][3:] == [8] * 4
    assert [len(set(column)) for column in zip(*drawn)] == [8, 1]
    assert all(each.created["parent"] == parent.id for each in children)
    assert (children[0].created["labels"], children[0].created["state"]) == ({"a": "b"}, "running")
    assert parent.audit(kind="session.forked")[0]["children"] == [each.id for each in children]
    assert [record["kind"] for record in children[0].audit()][:2] == [
        "session.created",
        "exec.started",
    ]


@pytest.mark.parametrize("language", DRAWS)
def test_generators_that_were_in_use_are_reseeded(api, language):
    parent = api.create(image={"javascript": "node"}.get(language, language), size="tiny")
    parent.cell(DRAWS[language], language)

    rows = [
        each.cell(DRAWS[language], language)["stdout"].split() for each in [parent, *parent.fork(2)]
    ]

    assert [len(set(column)) for column in zip(*rows)] == [3] * 3


@pytest.mark.slow
def test_forks_of_forks_go_deeper_than_the_stack_of_layers(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    api.create().delete()
    before, session = resource_counts(api, 0), api.create()
    session.shell("head -c 3M /dev/urandom | tee on-disk > /dev/shm/in-memory")
    digest = session.shell("md5sum < on-disk")

    for depth in range(8):
        session.shell(f"echo {depth} | tee -a log >> /dev/shm/log; sync")
        parent, (session,) = session, session.fork(1)
        if depth == 2:
            session.delete()
            session = parent
        else:
            parent.delete()

    check = f"{FLUSH}; md5sum < on-disk; md5sum < /dev/shm/in-memory; cat log /dev/shm/log | xargs"
    assert session.shell(check, user="root") == digest * 2 + "0 1 2 3 4 5 6 7 0 1 2 3 4 5 6 7\n"
    session.delete()
    await_resource_counts(api, 0, before)


def test_all_children_are_made_or_none(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    daemon, tenant = api.daemon, api.tenant(max_concurrent=4)
    parent = tenant.create()

    refused = parent.call("POST", "/fork", {"count": 4})
    refused.expect_problem(429, "tenant-concurrency-exceeded", "limit of 4")
    # The second child finds its cgroup taken.
    daemon.wait_for_pools()
    eventually(lambda: host_report(api)["capacity"]["sandboxes"] == 1, "the clean-up")
    daemon.host.run(f"mkdir {Path(cgroup_of(parent, 'pids')).with_name('sandbox-2')}")
    parent.call("POST", "/fork", {"count": 3}).expect_problem(500, "start-failed")

    assert [each["id"] for each in tenant.items("/v1/sessions")] == [parent.id]
    assert len(tenant.audit(kind="session.ended")) == 3
    eventually(lambda: host_report(api)["capacity"]["sandboxes"] == 1, "the clean-up")
    assert len(tenant.audit(kind="session.created")) == 4
    parent.pause()
    replies = [parent.call("POST", "/fork", {"count": 3}, {"Idempotency-Key": "k"}) for _ in "12"]
    assert replies[0].expect(201).json == replies[1].json
    assert host_report(api)["capacity"]["sessions"] == 4


def test_children_that_time_out_before_all_have_started_are_paused(api):
    parent = api.create(image="shell", size="tiny", on_timeout="pause")

    made = parent.call("POST", "/fork", {"count": 4, "timeout_s": 1}).expect(201).json["items"]

    for child in map(api.adopt, made):
        eventually(lambda: child.audit(kind="session.paused"), "its pause")
        assert child.read()["state"] == "paused"
        child.call("PATCH", "", {"timeout_s": 600}).expect(200)
        assert child.shell("echo on") == "on\n"


def test_a_child_has_its_parents_secrets_and_volumes_under_todays_policy(api, tenant, servers):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("weights"))
    tenant.call("PUT", f"{tenant.path}/volumes/v", archive.getvalue()).expect(201)
    secret = {"value": "the-real-value", "hosts": ["api.site.test"]}
    parent = tenant.allowing(
        "api.site.test", secrets={"KEY": secret}, volumes=[{"name": "v", "path": "/v"}]
    )
    parent.cell("old=$KEY; cp /etc/ssl/certs/ca-certificates.crt old", "bash")
    tenant.call("DELETE", f"{tenant.path}/volumes/v").expect(204)

    (child,) = parent.fork(1)
    child.cell(
        'curl -fsS --cacert old -H "Authorization: $old" https://api.site.test/hello', "bash"
    )

    assert servers.requests[-1].headers["Authorization"] == "the-real-value"
    assert child.shell("ls /v") == "weights\n"
    assert child.audit(kind="egress.allowed") and not parent.audit(kind="egress.allowed")
    api.call("PUT", tenant.path, {}).expect(200)
    parent.call("POST", "/fork").expect_problem(403, "egress-not-allowed", "api.site.test")


def test_a_full_snapshot_has_memory_processes_and_disk(own_daemon, host, isolation):
    api = own_daemon("[pool]\nmax = 0\n")
    session = api.create(env={"A": "old", "B": "old"})
    session.cell("kept=7; head -c 8M /dev/urandom > /dev/shm/big; echo disk > file; sync", "bash")
    sleeper = session.start(command="sleep 999")
    digest, names = session.shell("md5sum < /dev/shm/big"), session.shell(NAMES).split()

    first = session.snapshot(kind="Full")
    session.shell("head -c 1M /dev/urandom > /dev/shm/more")
    second = session.snapshot(kind="full")
    session.delete()
    # As on a host whose own base has been rebuilt since.
    api.daemon.stop()
    host.run(f"rm -rf {api.daemon.state_dir}/bases")
    api.daemon.start()
    copy = api.create(snapshot=first["id"], env={"B": "new"})

    assert 8 << 20 < first["bytes"] < 12 << 20
    assert isolation == "gvisor" or 1 << 20 < second["added_bytes"] < 4 << 20
    assert copy.cell("echo $kept $A $B $(ls /dev/shm)", "bash")["stdout"] == "7 old new big\n"
    assert copy.shell(f"{FLUSH}; md5sum < /dev/shm/big; cat file", user="root") == f"{digest}disk\n"
    assert copy.call("GET", sleeper).json["state"] == "running"
    assert not set(copy.shell(NAMES).split()) & set(names)
    refused = api.call("POST", "/v1/sessions", {"snapshot": first["id"], "size": "small"})
    refused.expect_problem(400, "invalid-request", '"size"')


@pytest.mark.kvm
@pytest.mark.amd_too
@pytest.mark.parametrize("start", ["restore", "cold"])
def test_forks_have_what_was_written_where_huge_pages_lay(api, host, start):
    """Linux patches its own code for the first limit on CPU time, and panics if it finds the old
    code there when the last limit goes."""
    settings = {"limits": {"disk_bytes": 1 << 30}} if start == "cold" else {}
    # A base's first clone starts before there is a working set.
    api.daemon.wait_for_pools()
    api.create().delete()
    api.daemon.wait_for_pools()
    parent = api.create(**settings)
    assert ("working-set" in host.run(f"cat /proc/{init_of(parent)}/maps")) == (start == "restore")
    limit = "echo {} > /sys/fs/cgroup/work/cpu.max; echo {} >> /run/log; cat /run/log | xargs"

    for number, value in enumerate(["1000000", "max"]):
        parent.shell(limit.format(value, number), user="root")
        (child,) = parent.fork(1)
        told = child.shell(limit.format("max" if number == 0 else "1000000", "x"), user="root")
        assert told == ["0 x\n", "0 1 x\n"][number]
        child.delete()


@pytest.mark.kvm
def test_memory_that_a_guest_frees_goes_back_to_the_host(api, host):
    session = api.create(image="shell", size="tiny")
    vmm = init_of(session)

    def private_mib():
        return int(status_of(host, vmm)["RssAnon"][0]) >> 10

    session.shell("head -c 100M /dev/zero > /dev/shm/big")
    assert private_mib() > 100
    session.shell("rm /dev/shm/big")
    eventually(lambda: private_mib() < 30, "the memory")
    (child,) = session.fork(1)
    assert child.shell("head -c 20M /dev/zero | tee /dev/shm/new | md5sum") == child.shell(
        "md5sum < /dev/shm/new"
    )
