"""Drills, with harmless stand-ins."""

import hashlib
import time

import pytest
from inspection import cgroup_of, eventually, eventually_ended

SPIN = "while :; do :; done"


def findings(session):
    return [(each["detector"], each["action"]) for each in session.audit(kind="abuse")]


@pytest.mark.heavy
@pytest.mark.slow
def test_a_miner_is_killed_within_30_s_and_honest_work_is_not(api):
    tenant, honest_tenant = api.tenant(), api.tenant()
    honest, miner = honest_tenant.create(image="shell"), tenant.create(image="shell")
    work = honest.start(command=f"echo xmrig > notes; tail -f notes & {SPIN}")
    # The host sees no name: only the guest's hint has it.
    miner.file("PUT", "job", f"cp /bin/bash xmrig; ./xmrig -c '{SPIN}'".encode()).expect(201)

    miner.start(command="bash job")

    ended = eventually_ended(miner, timeout_s=30)
    assert ended["reason"] == miner.read()["reason"] == "abuse"
    assert (ended["evidence"]["sign"], ended["evidence"]["seen_in"]) == ("xmrig", "process")
    assert findings(miner) == [("mining", "kill")]
    assert api.call("GET", tenant.path).json["flag"]["session"] == miner.id
    time.sleep(4)
    assert honest.call("GET", work).json["state"] == "running" and findings(honest) == []
    assert not api.call("GET", honest_tenant.path).json["flagged"]

    assert api.call("PUT", tenant.path).json["flagged"]
    api.call("DELETE", f"{tenant.path}/flag").expect(204)
    assert not api.call("GET", tenant.path).json["flagged"]


@pytest.mark.core
def test_each_tenant_chooses_what_is_done(api):
    command = f": -o stratum+tcp://pool.test:3333; {SPIN}"
    ignored, reported = (
        api.tenant(abuse={"mining": action, "mining_duration_s": 1}).create(image="shell")
        for action in ("off", "report")
    )
    idle = api.tenant(abuse={"mining_duration_s": 4}).create(image="shell")
    idle.start(command="ln -s /bin/sleep xmrig; ./xmrig 999")
    ignored.start(command=command), reported.start(command=command)

    eventually(lambda: findings(reported), "the report")
    time.sleep(5)

    assert (findings(reported), findings(ignored), findings(idle)) == (
        [("mining", "report")],
        [],
        [],
    )
    assert reported.audit(kind="abuse")[0]["evidence"]["seen_in"] == "command"
    assert reported.read()["state"] == "running"
    assert not api.call("GET", reported.api.path).json["flagged"]


def test_a_renamed_miner_is_known_by_its_hash(api, reconfigure, host):
    tenant = api.tenant(abuse={"mining_duration_s": 1})
    uploader, copier = tenant.create(image="shell"), tenant.create(image="shell")
    script, dash = SPIN.encode(), copier.shell("sha256sum /bin/dash")
    signs = host.scratch / "signs"
    host.write(signs, f"\ufeff# Ours\r\n{hashlib.sha256(script).hexdigest().upper()}\r\n{dash}")
    reconfigure(f"[abuse]\nsigns = {signs}\n")

    uploader.start(command="until [ -e innocent ]; do :; done; bash innocent")
    uploader.file("PUT", "innocent", script).expect(201)
    copier.start(command=f"cp /bin/dash innocent; ./innocent -c '{SPIN}'")

    assert eventually_ended(uploader)["evidence"]["seen_in"] == "upload"
    assert eventually_ended(copier)["evidence"]["sign"] == dash.split()[0]


def test_meeting_a_limit_again_and_again_is_reported_or_killed(api):
    reported, killed = (
        api.tenant(abuse=abuse).create(image="shell", limits={"processes": 2})
        for abuse in ({}, {"exhaustion": "kill"})
    )
    command = "for n in 1 2 3; do dash -c 'true &'; done; true"

    reported.shell(command), killed.try_exec(command=command)

    assert eventually_ended(killed)["reason"] == "abuse"
    eventually(lambda: findings(reported) == [("exhaustion", "report")], "the report")
    assert reported.shell("echo fine") == "fine\n"


@pytest.mark.gvisor
def test_sessions_that_die_of_a_limit_count_together(api, host):
    tenant = api.tenant(abuse={"exhaustion": "kill", "exhaustion_hits": 2})
    hogs = [tenant.create(image="shell", size="tiny") for _ in range(2)]
    # Far below their size, so that the host's kernel acts before their own agent does.
    for hog in hogs:
        limit = "$(ls memory.max memory.limit_in_bytes 2> /dev/null)"
        host.run(f"cd {cgroup_of(hog, 'memory')}; echo 128M > {limit}")

    ends = [hog.exec(command="tail /dev/zero")["terminated"] for hog in hogs]

    assert ends == ["quota", "abuse"] and findings(hogs[1]) == [("exhaustion", "kill")]
    assert api.call("GET", tenant.path).json["flagged"]


@pytest.mark.heavy
def test_a_restart_does_not_count_old_hits_again(own_daemon):
    api = own_daemon("[pool]\nmax = 0\nbase_snapshots = off\n")
    tenant = api.tenant(abuse={"exhaustion_hits": 2})
    session = tenant.create(limits={"processes": 1})
    session.exec(argv=["dash", "-c", "true &"]), session.exec(argv=["dash", "-c", "true &"])
    eventually(lambda: findings(session), "the report")

    api.daemon.stop("KILL")
    api.daemon.start()
    session.shell("true")
    time.sleep(7)

    assert len(findings(session)) == 1


@pytest.mark.heavy
def test_a_scanner_is_killed_within_30_s(tenant, servers):
    scanner, honest = tenant.allowing("site.test"), tenant.allowing("site.test")

    honest.curl("http://site.test:81 " * 60)
    scanner.start(command="for n in {1..254}; do : < /dev/tcp/203.0.113.$n/22; done; sleep 100")

    ended = eventually_ended(scanner, timeout_s=30)
    assert (ended["reason"], ended["evidence"]["first"]) == ("abuse", "203.0.113.1:22")
    assert (findings(scanner), findings(honest)) == ([("scanning", "kill")], [])
    assert servers.arrivals == []


@pytest.mark.core
def test_a_pool_or_a_file_sharing_host_is_a_sign(api, servers):
    tenant = api.networked_tenant(abuse={"mining_duration_s": 1})
    miner, sharer = tenant.allowing("*"), tenant.allowing("site.test")

    miner.start(command=f"getent hosts pool.support''xmr.com; {SPIN}")
    sharer.curl("https://transfer.sh/")

    assert eventually_ended(miner)["evidence"]["seen_in"] == "network"
    eventually(lambda: findings(sharer) == [("file_sharing", "report")], "the report")
