"""The store in a real S3 server, and lazy restores from it."""

import itertools
import re
import secrets
import threading

import pytest
import s3_fault_proxy
from inspection import eventually, eventually_ended, start_as_after_a_reboot
from load_invariants import under_load

pytestmark = pytest.mark.slow

NOISE = "head -c {}M /dev/urandom | tee /dev/shm/noise | md5sum"
CHECK = "md5sum < /dev/shm/noise"
AS_JSON = {"Accept": "application/json"}


@pytest.fixture
def bucket(s3):
    """Settings for a prefix of this test's own, behind the proxy."""
    s3.proxy.mend()
    s3.prefix = secrets.token_hex(4)
    return (
        s3.settings(s3.prefix, s3_fault_proxy.PORT) + "prefetch_after_s = 3600\n[pool]\nmax = 0\n"
    )


def bytes_read(api):
    text = api.call("GET", "/metrics").body.decode()
    return float(re.search(r'store_bytes_total{direction="read"} (.*)', text)[1])


def is_lazy(session):
    daemon = session.api.daemon
    return daemon.host.attempt(f"test -L {daemon.state_dir}/sandboxes/{session.id}/source")[0] == 0


@pytest.mark.core
@pytest.mark.main
def test_requests_are_retried_and_lists_are_paged(own_daemon, s3, bucket):
    api = own_daemon(bucket)
    session = api.create()
    digest = session.shell("head -c 3M /dev/urandom | tee noise | md5sum")
    faults = {}
    s3.proxy.fault = lambda *request: next(
        faults.setdefault(request, itertools.cycle(["busy", "drop", None]))
    )

    snapshot = session.snapshot()
    assert own_daemon(bucket).create(snapshot=snapshot["id"]).shell("md5sum < noise") == digest

    chunks = re.search(r"PUT /bucket(\S+/chunks)/", "\n".join(s3.proxy.requests))[1]
    s3.proxy.mend()
    s3.network.run(f"{s3.curl} -Z -X PUT -d junk '{s3.bucket}{chunks}/{'0' * 60}[0000-1100]'")
    # Strangers' keys, one of which ends the first page.
    s3.network.run(f"{s3.curl} -Z -X PUT -d junk '{s3.bucket}{chunks}/{'0' * 60}0990-a[10-30]~'")
    api.call("DELETE", f"/v1/snapshots/{session.snapshot()['id']}").expect(204)

    def removed():
        return {each for each in s3.proxy.requests if re.match("DELETE .*/chunks/0{60}", each)}

    eventually(lambda: len(removed()) == 1101, "the collection")
    assert any("start-after=" in each for each in s3.proxy.requests)
    assert api.create(snapshot=snapshot["id"]).shell("md5sum < noise") == digest

    s3.proxy.fault = lambda *request: "busy"
    session.call("POST", "/snapshot").expect_problem(503, "store-unavailable", "503")
    wanted = {"snapshot": snapshot["id"]}
    api.call("POST", "/v1/sessions", wanted).expect_problem(503, "store-unavailable")
    assert session.shell("echo on") == "on\n"


@pytest.mark.core
def test_a_store_that_hangs_holds_up_only_what_needs_it(own_daemon, s3, bucket):
    api = own_daemon(bucket)
    with under_load(api) as bystander:
        first = bystander.session.snapshot()
        s3.proxy.fault = lambda *request: "slow"
        waiting = [api.send("POST", "/v1/sessions", {"snapshot": first["id"]}) for _ in range(8)]
        waiting.append(api.send("POST", f"{api.create().path}/snapshot"))

        session = api.create()
        assert session.exec(command="head -c 1M /dev/zero")["exit_code"] == 0
        session.delete()
        s3.proxy.released.set()

        assert [api.receive(each).status for each in waiting] == [201] * 9


@pytest.mark.core
@pytest.mark.first
def test_a_stop_waits_for_a_slow_store_so_that_a_reboot_loses_nothing(own_daemon, s3, bucket):
    api = own_daemon(bucket)
    session = api.create()
    session.cell("kept=7", "bash")
    assert not session.pause()["stored"]
    s3.proxy.fault = lambda *request: "slow"

    # Longer than a stop waits for anything else.
    threading.Timer(23, s3.proxy.released.set).start()
    api.daemon.stop()
    start_as_after_a_reboot(api.daemon)

    assert session.read()["stored"]
    assert session.cell("echo $kept", "bash")["stdout"] == "7\n"


@pytest.mark.core
def test_a_pause_that_ends_during_a_stop_outlasts_a_reboot(own_daemon, s3, bucket):
    api = own_daemon(bucket)
    session = api.create()
    session.cell("kept=7", "bash")
    held = threading.Event()
    s3.proxy.fault = lambda *request: held.set() or "slow"
    snapshot = api.send("POST", f"{session.path}/snapshot")
    assert held.wait(60)
    pause = api.send("POST", f"{session.path}/pause")
    assert session.read()["state"] == "running"

    threading.Timer(2, s3.proxy.released.set).start()
    api.daemon.stop()
    start_as_after_a_reboot(api.daemon)

    assert (api.receive(snapshot).status, api.receive(pause).status) == (201, 200)
    assert session.read()["stored"]
    assert session.cell("echo $kept", "bash")["stdout"] == "7\n"


@pytest.mark.kvm
def test_a_second_daemon_restores_both_kinds_and_memory_comes_lazily(own_daemon, s3, bucket):
    first = own_daemon(bucket)
    session = first.create()
    session.cell("kept=7; echo disk > file", "bash")
    digest = session.shell(NOISE.format(24))
    workspace, full = session.snapshot(), session.snapshot(kind="full")
    first.daemon.close()

    api = own_daemon(bucket, fresh=True)
    eventually(lambda: api.items("/v1/snapshots"), "the index")
    assert sorted(api.items("/v1/snapshots"), key=str) == sorted([workspace, full], key=str)
    assert api.create(snapshot=workspace["id"]).shell("cat file") == "disk\n"
    assert (
        api.create(snapshot=full["id"]).cell("echo $kept $(<file)", "bash")["stdout"] == "7 disk\n"
    )

    before = bytes_read(api)
    copy = api.create(snapshot=full["id"])
    copy.shell("true")
    assert bytes_read(api) - before < full["bytes"] / 2
    assert api.create(snapshot=full["id"]).fork(1)[0].shell(CHECK) == digest
    for other in api.sessions:
        if other is not copy:
            other.delete()

    # The next daemon goes on where this one dies, and then the store is needed no more.
    api.daemon.stop("KILL")
    assert is_lazy(copy)
    api.daemon.config = api.daemon.config.replace("prefetch_after_s = 3600", "prefetch_after_s = 0")
    api.daemon.start()
    eventually(lambda: not is_lazy(copy), "the prefetching", 300)
    s3.proxy.fault = lambda *request: "busy"
    assert copy.shell(CHECK) == digest
    s3.proxy.mend()
    assert copy.pause(store=True)["stored"] and copy.shell(CHECK) == digest


@pytest.mark.kvm
def test_a_damaged_page_ends_a_lazy_session_with_a_reason(own_daemon, s3, bucket):
    api = own_daemon(bucket)
    session = api.create()
    session.shell(NOISE.format(4))
    copy = api.create(snapshot=session.snapshot(kind="full")["id"])

    s3.proxy.fault = lambda method, path: "flip" if "/chunks/" in path else None
    reply = copy.try_exec(command=CHECK)

    assert reply.status == 410 or not reply.json["stdout"]
    end = eventually_ended(copy)
    assert end["reason"] == "store-failed" and "fails authentication" in end["cause"]


@pytest.mark.kvm
def test_a_lazy_session_outlasts_an_outage_of_the_store(own_daemon, s3, bucket):
    api = own_daemon(f"[snapshots]\noutage_pause_s = 20\n{bucket}")
    session = api.create()
    digest = session.shell(NOISE.format(8))

    def check_in_an_outage():
        session.pause(store=True)
        session.shell("true")
        assert is_lazy(session)
        s3.proxy.mend()
        s3.proxy.fault = lambda *request: "drop"
        return api.send("POST", f"{session.path}/exec", {"command": CHECK}, AS_JSON)

    # The guest waits through a short one.
    waiting = check_in_an_outage()
    eventually(lambda: len(s3.proxy.requests) > 12, "more tries than one request makes")
    s3.proxy.mend()
    assert api.receive(waiting).expect(200).json["stdout"] == digest

    waiting = check_in_an_outage()
    assert api.receive(waiting).expect_problem(409, "interrupted")["cause"] == "outage"
    assert session.read()["paused_by"] == "outage"
    session.try_exec(command="true").expect_problem(503, "store-unavailable")
    api.daemon.stop("KILL")
    api.daemon.start()
    s3.proxy.mend()
    eventually(lambda: session.read()["state"] == "running", "it to resume by itself")
    assert session.shell(CHECK) == digest


@pytest.mark.kvm
def test_a_lazy_session_outlasts_a_core_that_is_out_of_descriptors(own_daemon, host, bucket):
    api = own_daemon(bucket)
    session, limit = api.create(), f"prlimit --pid {api.daemon.pid} --nofile"
    digest = session.shell(NOISE.format(4))
    session.pause(store=True)
    session.shell("true")

    # The pager reports twice a second, and each report comes as a descriptor.
    host.run(f"soft=$({limit} -o SOFT --noheadings); {limit}=3:; sleep 2; {limit}=$((soft)):")

    assert is_lazy(session) and session.shell(CHECK) == digest


@pytest.mark.core
def test_a_server_that_ignores_if_none_match_is_refused(own_daemon, s3, bucket):
    s3.proxy.fault = lambda *request: "unconditional"
    session = own_daemon(bucket).create()

    session.call("POST", "/snapshot").expect_problem(503, "store-unavailable", "If-None-Match")

    assert not [each for each in s3.proxy.requests if re.match("PUT .*/keys/", each)]


@pytest.mark.core
def test_a_deleted_key_leaves_no_version_in_a_bucket_that_keeps_them(own_daemon, s3, bucket):
    url = s3.bucket.replace("/bucket", f"/{s3.prefix}")
    versioning = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    s3.network.run(f"{s3.curl} -X PUT {url}; {s3.curl} -X PUT -d '{versioning}' {url}?versioning=")
    api = own_daemon(bucket.replace("/bucket/", f"/{s3.prefix}/"))
    tenant, other = api.tenant(), api.tenant()
    tenant.create().snapshot(), other.create().snapshot()

    def versions():
        return s3.network.run(f"{s3.curl} '{url}?prefix={s3.prefix}%2Fkeys%2F&versions='")

    assert tenant.name in versions()
    api.call("DELETE", f"{tenant.path}/key").expect(204)

    assert tenant.name not in versions() and other.name in versions()
