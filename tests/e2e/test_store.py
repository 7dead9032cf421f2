"""The store on a local disk: damage, crashes, quotas and keys."""

import contextlib
import http.client
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import eventually, reload, small_disk

MIB = 1 << 20
KINDS = [
    pytest.param("workspace", marks=pytest.mark.core),
    "full",
]


class Store:
    def __init__(self, daemon, folder=None):
        self.run = daemon.host.run
        self.folder = folder or daemon.state_dir / "snapshots"

    def files(self, tenant, kind):
        """The largest first."""
        return self.run(
            f"ls -S {self.folder}/tenants/{tenant}/*/{kind}/* 2>/dev/null || true"
        ).split()

    @contextlib.contextmanager
    def damaged(self, path, script):
        self.run(f"cp -p {path} {self.folder}/whole; {script}")
        yield
        self.run(f"mv {self.folder}/whole {path}")


def snapshot_of_noise(api, mib, **fields):
    session = api.create(image="shell")
    digest = session.shell(f"head -c {mib}M /dev/urandom | tee noise | md5sum")
    return session, session.snapshot(**fields), digest


def digest_in(api, snapshot):
    session = api.create(snapshot=snapshot["id"])
    digest = session.shell("md5sum < noise")
    session.delete()
    return digest


def stored_bytes(api, tenant):
    return api.call("GET", tenant.path).json["stored_bytes"]


def flip(path, offset):
    return f"""perl -e 'open F, "+<{path}"; seek F, {offset}, 0; read F, $b, 1;
                        seek F, {offset}, 0; print F $b ^ "\\1"'"""


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_damage_is_refused_by_name(api, daemon, kind):
    owner, stranger, store = api.tenant(), api.tenant(), Store(daemon)
    _, snapshot, digest = snapshot_of_noise(owner, 1, kind=kind)
    snapshot_of_noise(stranger, 1)
    (manifest,), (chunk, other, *_) = (
        store.files(owner.name, each) for each in ("snapshots", "chunks")
    )
    theirs = store.files(stranger.name, "chunks")[0]
    wanted = {"snapshot": snapshot["id"]}

    for path, script, name in [
        (chunk, flip(chunk, 1000), "corrupt: it fails authentication"),
        (chunk, flip(chunk, 20), "corrupt: its header"),
        (chunk, f"truncate -s -1 {chunk}", "truncated"),
        (chunk, f"cp {other} {chunk}", "swapped"),
        (chunk, f"cp {theirs} {chunk}", "another tenant's"),
        (chunk, f"rm {chunk}", "missing"),
        (manifest, flip(manifest, 100), "corrupt"),
        (manifest, f": > {manifest}", "truncated"),
    ]:
        with store.damaged(path, script):
            reply = owner.call("POST", "/v1/sessions", wanted)
            assert (
                path.rpartition("/")[2]
                in reply.expect_problem(422, "snapshot-damaged", name)["detail"]
            )

    stranger.call("POST", "/v1/sessions", wanted).expect_problem(404, "not-found", snapshot["id"])
    store.run(f"cp -p {manifest} {store.folder}/tenants/{stranger.name}/*/snapshots")
    stolen = stranger.call("POST", "/v1/sessions", wanted)
    stolen.expect_problem(422, "snapshot-damaged", "another tenant's")
    assert digest_in(owner, snapshot) == digest


@pytest.mark.core
@pytest.mark.slow
def test_chunks_are_shared_within_a_tenant_and_never_across(api, daemon):
    first, second, store = api.tenant(), api.tenant(), Store(daemon)
    session, older, digest = snapshot_of_noise(first, 20)
    twin = second.create(image="shell")
    twin.file("PUT", "noise", session.file("GET", "noise").body).expect(201)
    session.shell("head -c 1M /dev/urandom > a-change; seq 1000000 > packs-well")
    newer, theirs = session.snapshot(), twin.snapshot()

    assert MIB < newer["added_bytes"] < 3 * MIB and newer["bytes"] > 21 * MIB
    assert theirs["added_bytes"] > 20 * MIB
    names = [{path[-64:] for path in store.files(each.name, "chunks")} for each in (first, second)]
    assert not names[0] & names[1]
    first.call("DELETE", f"/v1/snapshots/{newer['id']}").expect(204)
    eventually(lambda: stored_bytes(api, first) < older["bytes"] + MIB // 8, "the collection")
    assert digest_in(first, older) == digest


@pytest.mark.core
def test_the_quota_refuses_and_loses_nothing(api):
    tenant = api.tenant(snapshot_bytes=3 * MIB)
    session, snapshot, digest = snapshot_of_noise(tenant, 2)
    session.shell("head -c 2M /dev/urandom > noise")

    session.call("POST", "/snapshot").expect_problem(507, "disk-full", "snapshot_bytes")

    assert tenant.items("/v1/snapshots") == [snapshot] and digest_in(tenant, snapshot) == digest
    tenant.call("DELETE", f"/v1/snapshots/{snapshot['id']}").expect(204)
    eventually(lambda: stored_bytes(api, tenant) == 0, "the collection")
    session.snapshot()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.heavy
def test_a_kill_or_a_full_disk_leaves_no_half_snapshot(own_daemon, host, kind):
    folder = host.scratch / f"small-{secrets.token_hex(4)}"
    with small_disk(host, folder, 100):
        api = own_daemon(f"[snapshots]\ndir = {folder}\n[pool]\nmax = 0\n")
        daemon, store = api.daemon, Store(api.daemon, folder)
        session, older, digest = snapshot_of_noise(api, 1, kind=kind)
        chunks = store.files("default", "chunks")
        session.shell("cat /usr/bin/{git,perl} /usr/lib/*/libcrypto.so.3 > /tmp/more")

        def take():
            with contextlib.suppress(OSError, http.client.HTTPException):
                return session.call("POST", "/snapshot", {"kind": kind}).status

        # First while it reads the guest, and then among its chunks.
        drafts = "ls -l /proc/$0/fd | grep -qe sandboxes/draft -e sandboxes/checkpoint"
        more_chunks = f"set -- {folder}/tenants/default/*/chunks/*; (($# > {len(chunks)} + 1))"
        for moment in drafts, more_chunks:
            killer = f"until {moment}; do sleep 0.002; done; kill -9 $0"
            host.run(f"setsid nice -n -20 bash -c '{killer}' {daemon.pid} &> /dev/null &")
            assert take() is None
            daemon.stop("KILL")
            daemon.start()
            assert session.shell("echo on") == "on\n" and session.read()["state"] == "running"
            eventually(lambda: store.files("default", "chunks") == chunks, "the collection")

        host.run(
            f"cd {folder}; fallocate -l $(($(df -B1 --output=avail . | tail -1) - {MIB})) ballast"
        )
        session.call("POST", "/snapshot", {"kind": kind}).expect_problem(507, "disk-full")
        eventually(lambda: store.files("default", "chunks") == chunks, "the collection")
        assert (
            api.items("/v1/snapshots") == [older] and len(store.files("default", "snapshots")) == 1
        )
        assert digest_in(api, older) == digest


@pytest.mark.core
@pytest.mark.slow
def test_collection_beside_snapshots_takes_nothing_that_they_need(api):
    tenant = api.tenant()
    session, snapshot, digest = snapshot_of_noise(tenant, 3)
    others = [tenant.create(snapshot=snapshot["id"]) for _ in range(2)]
    tenant.call("DELETE", f"/v1/snapshots/{snapshot['id']}").expect(204)

    def churn(session):
        deadline = time.monotonic() + 6
        while time.monotonic() < deadline:
            taken = session.snapshot()
            assert digest_in(tenant, taken) == digest
            tenant.call("DELETE", f"/v1/snapshots/{taken['id']}").expect(204)
            time.sleep(0.5)

    with ThreadPoolExecutor() as threads:
        list(threads.map(churn, [session, *others]))
    eventually(lambda: stored_bytes(api, tenant) == 0, "the collection")


@pytest.mark.core
def test_the_master_key_is_rotated_and_a_tenants_key_deleted(own_daemon, host):
    path, old, new = host.run_dir / f"{secrets.token_hex(4)}.key", "a" * 64, "B" * 64
    path.write_text(old)
    api = own_daemon(f"[snapshots]\nmaster_key = {path}\n")
    daemon, tenant, store = api.daemon, api.tenant(), Store(api.daemon)
    session, snapshot, digest = snapshot_of_noise(tenant, 1)
    wanted = {"snapshot": snapshot["id"]}

    def use_keys(text):
        path.write_text(text)
        return reload(daemon)

    assert f"{path}:2: expected" in use_keys(f"{new}\nshort\n")
    use_keys(new)
    tenant.call("POST", "/v1/sessions", wanted).expect_problem(503, "store-unavailable", "master")
    use_keys(f"\ufeff# rotated\r\n{new}\r\n{old}  # to go\r\n")
    eventually(lambda: "the others can go" in daemon.log_text(), "the rotation")
    use_keys(new)
    assert digest_in(tenant, snapshot) == digest

    store.run(f"cp -a {store.folder}/tenants {store.folder}/backup")
    tenant.call("DELETE", f"{tenant.path}/key").expect_problem(403, "forbidden")
    api.call("DELETE", f"{tenant.path}/key").expect(204)
    assert tenant.items("/v1/snapshots") == []
    eventually(lambda: not store.files(tenant.name, "chunks"), "the collection")
    later = session.snapshot()
    store.run(f"cp -a {store.folder}/backup/* {store.folder}/tenants")
    tenant.call("POST", "/v1/sessions", wanted).expect_problem(404, "not-found")
    assert digest_in(tenant, later) == digest

    session.delete()
    api.call("DELETE", tenant.path).expect(204)
    api.call("PUT", tenant.path).expect(201)
    heir = {"snapshot": later["id"], "tenant": tenant.name}
    api.call("POST", "/v1/sessions", heir).expect_problem(404, "not-found")
