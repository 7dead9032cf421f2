"""A host that runs short or goes wrong, under load. What comes is a clear error, and no loss."""

import contextlib
import secrets
import sqlite3
import time
from datetime import datetime

import pytest
from harness.shell import Failure
from inspection import (
    await_resource_counts,
    resource_counts,
    eventually,
    jail_inits,
    small_disk,
    status_of,
    traces_of,
)
from load_invariants import attempt, under_load

pytestmark = [pytest.mark.core, pytest.mark.slow]

NO_POOL = "[pool]\nmax = 0\n"
YEAR_S = 366 * 86400


def work(api, session):
    """A little of everything. Returns the replies."""
    created = attempt(lambda: api.call("POST", "/v1/sessions"))
    replies = [
        created,
        attempt(lambda: session.file("PUT", "a", b"data")),
        attempt(lambda: session.try_exec(command="head -c 1M /dev/zero")),
        attempt(lambda: session.call("POST", "/snapshot")),
    ]
    if created and created.status == 201:
        replies.append(attempt(lambda: api.call("DELETE", f"/v1/sessions/{created.json['id']}")))
    return replies


def limit(host, pid, option):
    """As its own user, which takes no capability."""
    uid = status_of(host, pid)["Uid"][0]
    host.run(f"setpriv --reuid={uid} --regid={uid} --clear-groups prlimit --pid {pid} --{option}:")


def all_works(api, session):
    return all(reply and reply.status < 300 for reply in work(api, session))


@pytest.mark.parametrize("process", ["core", "launcher"])
def test_no_descriptors_left(own_daemon, host, process):
    api = own_daemon(NO_POOL)
    daemon, refusals = api.daemon, []
    pid = (
        daemon.pid if process == "core" else int(host.run(f"pgrep -P {daemon.pid} mayfly-launcher"))
    )
    with under_load(api):
        session = api.create()
        before = resource_counts(api, 2)
        for spare in 2, 3, 4, 6:
            held = len(host.run(f"ls /proc/{pid}/fd").split())
            limit(host, pid, f"nofile={held + spare - (process == 'launcher')}")
            refusals += [reply for reply in work(api, session) if reply.status >= 300]
        limit(host, pid, "nofile=1024")

        assert "Too many open files" in str([reply.json["detail"] for reply in refusals])
        eventually(lambda: all_works(api, session), "all to work again")
        # The database and the store have made their files by now.
        await_resource_counts(api, 2, [before[0] + 4, *before[1:4], 10**6, before[5]])


def test_files_that_could_not_be_removed_go_later(own_daemon, host):
    api = own_daemon(NO_POOL)
    daemon, session, connection = api.daemon, api.create(), api.daemon.connect(60)
    connection.request("GET", "/healthz")
    connection.getresponse().read()

    limit(host, daemon.pid, "nofile=3")
    connection.request("DELETE", session.path, headers={"Authorization": f"Bearer {daemon.token}"})
    eventually(lambda: "cannot remove the files" in daemon.log_text(), "the complaint")
    limit(host, daemon.pid, "nofile=1024")

    assert connection.getresponse().status == 204
    eventually(lambda: traces_of(daemon) == [], "the clean-up")


def test_failed_allocations(own_daemon, host):
    """The core says so and ends, and systemd would start the next."""
    api = own_daemon(NO_POOL, wrapper="env MALLOC_ARENA_MAX=1", sanitized=False)
    daemon = api.daemon
    with under_load(api):
        session = api.create()
        size = int(status_of(host, daemon.pid)["VmSize"][0]) << 10
        limit(host, daemon.pid, f"as={size}")

        work(api, session)
        attempt(lambda: session.try_exec(command="true", stdin="x" * (48 << 20)))

        eventually(lambda: not daemon.is_running(), "the core to end")
        assert "error: out of memory" in daemon.log_text()
        daemon.start()
        assert all_works(api, session)


def test_a_full_disk(own_daemon, host):
    folder = host.scratch / f"small-{secrets.token_hex(4)}"
    with small_disk(host, folder, 400):
        api = own_daemon(f"state_dir = {folder}/state\nreserved_disk = 8MiB\n{NO_POOL}")
        with under_load(api) as bystander:
            # Its blocks are there before the disk fills.
            bystander.session.shell("head -c 1M /dev/zero > spare; sync; rm spare")
            snapshot = bystander.session.snapshot()
            host.attempt(f"cat /dev/zero > {folder}/ballast")

            for reply in api.call("POST", "/v1/sessions"), bystander.session.call(
                "POST", "/snapshot"
            ):
                assert (
                    reply.status in (503, 507)
                    and "disk" in reply.json["detail"] + reply.json["type"]
                )

            host.run(f"rm {folder}/ballast")
            eventually(lambda: api.call("GET", "/readyz").status == 200, "readiness")
            assert all_works(api, api.create(snapshot=snapshot["id"]))
        api.daemon.close()


def test_a_clock_that_jumps(own_daemon, clock):
    api = own_daemon(NO_POOL, wrapper=clock.wrapper)
    with under_load(api) as bystander:
        kept = bystander.session.snapshot(ttl_s=3600)
        for seconds in YEAR_S, -YEAR_S:
            lasting, brief = api.create(), api.create()
            began = time.monotonic()
            brief.call("PATCH", body={"timeout_s": 3}).expect(200)
            clock.shift(seconds)
            eventually(lambda: brief.read().get("reason") == "timeout", "its timeout", 20)
            assert time.monotonic() - began >= 3
            created_at = datetime.fromisoformat(api.create().created["created_at"])
            assert abs(created_at.timestamp() - time.time() - seconds) < 600
            # Each removal starts a collection.
            api.call("DELETE", f"/v1/snapshots/{bystander.session.snapshot()['id']}").expect(204)
            assert lasting.shell("echo on") == "on\n"
        clock.shift(0)
        assert api.create(snapshot=kept["id"]).shell("test -s log") == ""


def test_a_damaged_database_stops_the_start_and_nothing_is_swept(own_daemon):
    api = own_daemon(NO_POOL)
    daemon = api.daemon
    database = daemon.state_dir / "mayfly.db"
    with under_load(api):
        daemon.stop()
        with contextlib.closing(sqlite3.connect(database)) as connection:
            ((page,),) = connection.execute(
                "SELECT rootpage FROM sqlite_master WHERE name = 'sessions'"
            )
        whole, start = database.read_bytes(), (page - 1) * 4096

        for damaged in (
            b"",
            b"x" * 4096,
            whole[:8192],
            whole[:start] + bytes(4096) + whole[start + 4096 :],
        ):
            database.write_bytes(damaged)
            with pytest.raises(Failure, match=r"mayfly.db is (damaged|missing).*backup[^\n]*$"):
                daemon.start()
            assert len(jail_inits(daemon)) == 1

        database.write_bytes(whole)
        daemon.start()
