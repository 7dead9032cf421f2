"""The audit."""

import contextlib
import hashlib
import json
import re
import socket
import sqlite3
import time
from urllib.parse import quote

import pytest
from harness.shell import CHECKOUT
from inspection import eventually, reload, small_disk


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def database_of(daemon):
    return contextlib.closing(sqlite3.connect(daemon.state_dir / "mayfly.db", isolation_level=None))


def test_a_sessions_story_is_told_without_its_words(api):
    tenant = api.tenant()
    session = tenant.create(image="shell", env={"KEY": "hush-env"})
    session.file("PUT", "a\nb", b"hush-file").expect(201)
    command = "echo hush-output; exit 3"
    first = session.exec(command=command, stdin="hush-input")
    session.try_exec(argv=["hush", "argv"], cwd="/nowhere").expect(400)
    eventually(lambda: len(session.audit(kind="exec.exited")) == 2, "the refused exec")
    session.start(command="exit 4")
    eventually(lambda: len(session.audit(kind="exec.exited")) == 3, "the exec that nobody follows")
    session.file("GET", "missing").expect(404)
    session.start(command="sleep 999")
    session.delete()

    records = session.audit()

    created, upload, uploaded, started, exited, refused, *_, ended = records
    assert [record["kind"] for record in records] == (
        "session.created file.upload file.result".split()
        + ["exec.started", "exec.exited"] * 3
        + "file.download file.result exec.started exec.exited session.ended".split()
    )
    assert {(each["actor"], each["tenant"]) for each in records} == {(tenant.token_id, tenant.name)}
    assert created["image"] == session.created["image"] and "sha256:" in created["image_digest"]
    assert (upload["path"], uploaded["bytes"], uploaded["status"]) == ("/workspace/a\nb", 9, 201)
    assert (started["command_sha256"], started["exec_id"]) == (sha256(command), first["exec_id"])
    assert (exited["cpu_ms"], refused["command_sha256"]) == (first["cpu_ms"], sha256("hush\0argv"))
    exits = [each for each in records if each["kind"] == "exec.exited"]
    assert [each["exit_code"] for each in exits] == [3, None, 4, None]
    assert exits[1]["not_run"] and exits[3]["terminated"] == ended["reason"] == "deleted"
    assert "hush" not in json.dumps(records) + api.daemon.log_text()


@pytest.mark.core
def test_a_search_filters_and_pages(api):
    tenant = api.tenant()
    api.call("PUT", tenant.path, {"max_concurrent": 2}).expect(200)
    api.call("DELETE", f"/v1/tokens/{tenant.token_id}").expect(204)

    records = api.audit(tenant=tenant.name.upper(), limit=1)

    kinds = "tenant.created token.created tenant.changed token.revoked".split()
    assert [record["kind"] for record in records] == kinds
    assert records[2]["policy"] == {"max_concurrent": 2}
    assert api.audit(since=records[2]["time"]) == records[2:]
    assert api.audit(since=records[1]["time"], tenant=tenant.name, kind=kinds[3]) == records[3:]
    assert api.audit(since="2999-01-01") == api.audit(session="' OR 1 --") == []
    api.call("GET", f"/v1/audit?since={quote('last week')}").expect_problem(400, "invalid-request")
    listed = api.command("audit", "--json", "--tenant", tenant.name).stdout
    assert list(map(json.loads, listed.splitlines())) == records


@pytest.mark.core
def test_repeated_denials_are_counted(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    tenant = api.tenant()

    for _ in range(100):
        tenant.call("GET", "/v1/host").expect(403)
        api.call("GET", "/v1/host", headers={"Authorization": "Bearer wrong"}).expect(401)
    api.daemon.stop()
    api.daemon.start()

    assert [
        (each["actor"], each["reason"], each["count"]) for each in api.audit(kind="denied")
    ] == [
        (tenant.token_id, "forbidden", 1),
        ("anonymous", "unauthorized", 1),
        (tenant.token_id, "forbidden", 99),
        ("anonymous", "unauthorized", 99),
    ]


@pytest.mark.core
@pytest.mark.parametrize(
    "tampering, verdict",
    [
        (
            "UPDATE audit SET record = replace(record, 'tenant-', 'x') WHERE number = 4",
            "4 has been",
        ),
        ("DELETE FROM audit WHERE number = 3", "missing between 2 and 4"),
        ("DELETE FROM audit WHERE number < 3", "before 3 are missing"),
        ("DELETE FROM audit WHERE number > 3", "after 3 are missing"),
    ],
    ids=["changed", "middle", "start", "end"],
)
def test_tampering_is_found(own_daemon, tampering, verdict):
    api = own_daemon("[pool]\nmax = 0\n")
    api.tenant(), api.tenant(max_timeout_s=1.1, defaults={"labels": {"雪": "\n"}})
    head = api.command("audit", "verify", check=True).stdout.split()[-1]

    with database_of(api.daemon) as database:
        with pytest.raises(sqlite3.IntegrityError, match="append-only"):
            database.execute(tampering)
        database.executescript(
            "DROP TRIGGER audit_is_not_changed; DROP TRIGGER audit_is_only_pruned"
        )
        database.execute(tampering)

    found = api.command("audit", "verify", "--head", head)
    assert found.returncode == 1 and verdict in found.stderr


@pytest.mark.core
def test_retention_leaves_a_chain_that_verifies(own_daemon, tmp_path):
    api = own_daemon("[pool]\nmax = 0\n")
    old = api.tenant()
    time.sleep(3)
    (tmp_path / "short.conf").write_text(f"[audit]\nretention_days = {3 / 86400:.8f}\n")

    reload(api.daemon, tmp_path / "short.conf")

    eventually(lambda: api.audit(tenant=old.name) == [], "the pruning")
    reloaded, pruned = api.audit()
    assert list(reloaded["changes"]) == ["audit.retention_days"] and pruned["through"] == 3
    assert "Records 4 to 5 are whole" in api.command("audit", "verify").stdout


@pytest.mark.core
def test_records_reach_the_journal_as_fields(own_daemon, host):
    """In its own mount namespace, the daemon finds this test's socket in journald's place."""
    folder = host.scratch / "journal"
    folder.mkdir()
    wrapper = f"mount -t tmpfs run /run; mount --mkdir --bind {folder} /run/systemd/journal"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(str(folder / "socket"))
        journal.settimeout(60)
        (folder / "socket").chmod(0o666)
        api = own_daemon(
            "[pool]\nmax = 0\n", wrapper=f"unshare -m sh -c '{wrapper}; exec \"$@\"' -"
        )
        session = api.create(labels={"a": "\nMAYFLY_KIND=forged"})

        journal.recv(65536)
        fields = dict(line.split("=", 1) for line in journal.recv(65536).decode().splitlines())

    (record,) = session.audit()
    assert (fields["MAYFLY_KIND"], fields["MAYFLY_SESSION"]) == ("session.created", session.id)
    assert (fields["MAYFLY_HASH"], fields["MAYFLY_TENANT"]) == (record["hash"], "default")


@pytest.mark.core
def test_what_cannot_be_recorded_is_refused_but_for_an_end(own_daemon, host):
    state = host.scratch / "full-state"
    with small_disk(host, state, 32):
        api = own_daemon(f"state_dir = {state}\nreserved_disk = 0\n[pool]\nmax = 0\n")
        doomed, session = api.create(), api.create()
        host.run(f"cat /dev/zero > {state}/filler || true")

        for reply in (
            session.try_exec(command="touch /dev/shm/ran"),
            session.call("PUT", "/files?path=/dev/shm/written", b"1"),
            session.call("PATCH", body={"labels": {"a": "b"}}),
            api.call("PUT", "/v1/tenants/unrecorded"),
            api.call("POST", "/v1/tokens", {"role": "admin"}),
        ):
            reply.expect_problem(507, "disk-full")
        api.call("GET", "/readyz").expect(503)
        doomed.delete()
        doomed.delete()
        assert doomed.read()["reason"] == "deleted"
        host.run(f"rm {state}/filler")

        assert session.shell("ls /dev/shm") == "" and session.read()["labels"] == {}
        assert len(api.items("/v1/tenants")) == len(api.items("/v1/tokens")) == 1
        eventually(lambda: doomed.audit(kind="session.ended"), "the record of the end")
        assert api.command("audit", "verify").returncode == 0


@pytest.mark.core
def test_a_tenant_has_a_budget_of_audit(api):
    tenant = api.tenant(audit_bytes_per_day=20000)
    session = tenant.create(image="shell")

    statuses = [session.file("GET", "x/" * 1000 + "x").status for _ in range(20)]

    assert statuses == [404] * 4 + [429] * 16
    session.try_exec(command="true").expect_problem(429, "rate-limited", "audit")
    session.call("PATCH", body={"labels": {}}).expect_problem(429, "rate-limited", "audit")
    session.delete()


@pytest.mark.core
def test_a_search_with_a_typo_is_an_error(api):
    for option, typo in ("kind", "exec.startd"), ("tenant", "defualt"), ("session", "h1-none"):
        done = api.command("audit", f"--{option}", typo)

        assert done.returncode != 0 and typo in done.stderr
    assert api.command("audit", "--tenant", api.tenant().name, "--kind", "abuse").returncode == 0


@pytest.mark.core
def test_every_kind_that_the_docs_have_can_be_searched_for(api):
    table = (
        (CHECKOUT / "docs/operating/audit.md")
        .read_text()
        .partition("|---|---|")[2]
        .partition("##")[0]
    )
    kinds = []
    for row in table.strip().splitlines():
        for kind in re.findall("`(.*?)`", row.split("|")[1]):
            kinds.append(kinds[-1].split(".")[0] + kind if kind.startswith(".") else kind)

    assert len(kinds) > 50
    for kind in kinds:
        api.call("GET", f"/v1/audit?limit=1&kind={kind}").expect(200)
