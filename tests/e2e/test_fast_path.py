"""Base snapshots, restores, the warm pool, and what makes each clone its own."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import eventually, host_report, jail_inits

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


def test_clones_of_one_snapshot_share_nothing_that_names_them(api):
    api.daemon.wait_for_pools()
    first, second = api.create(), api.create()
    assert first.created["start"]["path"] == second.created["start"]["path"] == "pool"

    # gVisor has no boot id.
    command = IDENTITY + "cat /proc/sys/kernel/random/boot_id"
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
def test_a_damaged_or_outdated_snapshot_is_refused_and_rebuilt(own_daemon, host, built):
    kernel = host.scratch / "changing-vmlinux"
    host.run(f"cp {built.kernel} {kernel}")
    api = own_daemon(
        f"{NO_POOL}[guest]\nkernel = {kernel}\n[size.tiny]\nmemory = 128MiB\n", fresh=True
    )
    daemon = api.daemon

    def restart_after(change):
        daemon.stop()
        change()
        daemon.start()

    assert start_path(api) == "cold"
    restart_after(lambda: None)
    assert start_path(api) == "restore"

    restart_after(lambda: damage_base(daemon, "memory"))
    assert start_path(api) == "cold"
    assert "is damaged, and will be rebuilt" in daemon.log_text()

    restart_after(lambda: host.run(f"echo changed >> {kernel}"))
    assert start_path(api) == "cold"
    assert "is out of date, and will be rebuilt" in daemon.log_text()

    damage_base(daemon, "state")
    assert start_path(api) == "cold"
    eventually(lambda: start_path(api) == "restore", "the rebuilt snapshot")


@pytest.mark.core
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
