"""Base snapshots, restores, the warm pool, and what makes each clone its own."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import await_census, census, eventually, host_report, jail_inits

NO_POOL = "[pool]\nmin = 0\nmax = 0\n"
IDENTITY = """
    head -c 16 /dev/urandom | od -An -tx1
    hostname
    cat /etc/hostname /etc/machine-id
"""


def pool_of(api):
    (pool,) = host_report(api)["pools"]
    return pool


def start_path(api):
    session = api.create()
    assert session.shell("echo works") == "works\n"
    session.delete()
    return session.created["start"]["path"]


def damage_base(daemon, name):
    (path,) = daemon.host.run(f"ls {daemon.state_dir}/bases/*/{name}").split()
    daemon.host.run(f"printf damage | dd of={path} bs=1 seek=1100 conv=notrunc")


def test_clones_of_one_snapshot_share_nothing_that_names_them(api, isolation):
    api.daemon.wait_for_pools()
    first, second = api.create(), api.create()
    assert first.created["start"]["path"] == second.created["start"]["path"] == "pool"

    # gVisor has no boot id.
    command = IDENTITY + ("cat /proc/sys/kernel/random/boot_id" if isolation == "kvm" else "")
    identities = [session.shell(command).splitlines() for session in (first, second)]

    assert all(mine and mine != theirs for mine, theirs in zip(*identities, strict=True))
    first.shell("echo secret | tee mine /tmp/mine /dev/shm/mine; sync")
    assert second.shell("find /workspace /tmp /dev/shm -mindepth 1") == ""
    assert len(second.call("GET", "/execs").json["items"]) == 2


def test_a_clone_agrees_with_the_hosts_clock(daemon, session):
    """Both are read in one place, so that the time it takes to ask does not count."""
    ask = f"""curl -s -H 'Authorization: Bearer {daemon.token}' -H 'Accept: application/json' \
        http://127.0.0.1:{daemon.port}{session.path}/exec -d '{{"command": "date +%s.%N"}}'"""

    times = daemon.host.run(f"date +%s.%N; {ask} | jq -j .stdout; date +%s.%N").split()

    before, guest, after = map(float, times)
    assert before - 1 < guest < after + 1


@pytest.mark.kvm
def test_a_restored_guest_has_timers_entropy_and_its_disk(session):
    assert session.shell("taskset -c 0 sleep 0.2; taskset -c 1 sleep 0.2; echo woke") == "woke\n"
    assert session.shell("head -c 4096 /dev/hwrng | wc -c", user="root") == "4096\n"
    sums = session.shell(
        "head -c 3000000 /dev/urandom | tee a | md5sum; sync;"
        " echo 3 > /proc/sys/vm/drop_caches; md5sum < a",
        user="root",
    )
    assert len(set(sums.splitlines())) == 1


@pytest.mark.kvm
def test_a_damaged_snapshot_is_refused_and_rebuilt(own_daemon):
    api = own_daemon(NO_POOL)
    daemon = api.daemon
    assert [start_path(api), start_path(api)] == ["cold", "restore"]

    daemon.stop()
    daemon.start()
    assert start_path(api) == "restore"

    for count, name in enumerate(["memory", "state"], start=1):
        daemon.stop()
        damage_base(daemon, name)
        daemon.start()
        assert [start_path(api), start_path(api)] == ["cold", "restore"]
        assert daemon.log_text().count("is damaged, and will be rebuilt") == count

    damage_base(daemon, "memory")
    assert start_path(api) == "cold"
    eventually(lambda: start_path(api) == "restore", "the rebuilt snapshot")


@pytest.mark.kvm
def test_a_snapshot_is_rebuilt_when_the_kernel_changes(own_daemon, host, built):
    kernel = host.scratch / "changing-vmlinux"
    host.run(f"cp {built.kernel} {kernel}")
    api = own_daemon(f"[guest]\nkernel = {kernel}\n")

    api.daemon.stop()
    host.run(f"echo changed >> {kernel}")
    api.daemon.start()

    assert "is out of date, and will be rebuilt" in api.daemon.log_text()
    assert start_path(api) == "pool"


def test_the_pool_grows_with_demand_and_replaces_dead_members(own_daemon):
    api = own_daemon("[pool]\nmax = 3\n")
    (member,) = jail_inits(api.daemon)

    api.daemon.host.run(f"kill -KILL {member}")
    eventually(
        lambda: "died" in api.daemon.log_text() and pool_of(api)["ready"] == 1, "a new member"
    )

    targets = set()
    deadline = time.monotonic() + 60
    with ThreadPoolExecutor(4) as threads:
        while max(targets, default=0) < 2 and time.monotonic() < deadline:
            list(threads.map(lambda _: api.create().delete(), range(8)))
            targets.add(pool_of(api)["target"])
    assert 2 <= max(targets) <= 3


def test_100_sessions_leave_nothing_behind(own_daemon):
    api = own_daemon("[pool]\nmin = 2\nmax = 2\n")

    def live_briefly(number):
        session = api.create()
        session.file("PUT", "number", str(number).encode()).expect(201)
        assert session.shell("cat number") == str(number)
        session.delete()
        return session.id

    before = census(api, 2)
    with ThreadPoolExecutor(3) as threads:
        assert len(set(threads.map(live_briefly, range(100)))) == 100

    await_census(api, 2, before)
