"""Whatever a session does stays in it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import artifacts
from inspection import (
    await_resource_counts,
    resource_counts,
    cgroup_of,
    eventually,
    eventually_ended,
)

MIB = 1 << 20
NO_POOL = "[pool]\nmax = 0\nbase_snapshots = off\n"


def beside(neighbour, abuse):
    """Runs `abuse`, while the neighbour must answer again and again."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(abuse)
        while not running.done():
            assert neighbour.shell("echo fine") == "fine\n"
            time.sleep(0.5)
    assert neighbour.shell("echo fine") == "fine\n"
    return running.result()


def test_a_fork_bomb_stays_in_its_session(api, session):
    bomb = api.create(image="shell", size="tiny", limits={"processes": 64})
    fields = dict(command="f() { f | f & }; f; read", stdin_open=True, timeout_s=170)

    def kill_at_its_limit():
        path = bomb.start(**fields)
        refusal = "Resource temporarily unavailable"
        eventually(lambda: refusal in bomb.call("GET", path).json["stderr"], "a refused fork")
        bomb.call("POST", f"{path}/signal", {"signal": "KILL"}).expect(204)
        return bomb.wait(path)

    assert beside(session, kill_at_its_limit)["signal"] == "KILL"
    assert bomb.shell("echo ok") == "ok\n"


def test_a_memory_hog_is_killed_and_its_session_lives(own_daemon, session):
    hog = own_daemon(f"{NO_POOL}[size.tiny]\nmemory = 128MiB\n", wait=False).create()
    hog.cell("kept=7; echo disk > file", "bash")

    for _ in range(2):
        result = beside(session, lambda: hog.exec(command="tail /dev/zero", timeout_s=170))
        assert (result["oom_killed"], result["exit_code"]) == (True, 137)

    after = hog.cell("echo $kept $(<file)", "bash")
    assert (after["stdout"], after["oom_killed"]) == ("7 disk\n", False)


@pytest.mark.parametrize("size, vcpus, memory_mib", [("tiny", 1, 512), ("small", 2, 1024)])
def test_nproc_and_free_show_the_sessions_size(api, size, vcpus, memory_mib):
    session = api.create(size=size)

    for each in session, *session.fork(1):
        count, total = each.shell("nproc; free -m | awk '/Mem/ {print $2}'").split()
        assert int(count) == vcpus and 0.9 * memory_mib < int(total) <= memory_mib


@pytest.mark.parametrize("folder", ["/workspace", pytest.param("/tmp", marks=pytest.mark.gvisor)])
def test_a_disk_filler_stays_in_its_session(api, session, folder):
    filler = api.create(image="shell", limits={"disk_bytes": 32 * MIB})
    command = "cat /dev/zero > filler; stat -c %s filler"

    result = beside(session, lambda: filler.exec(command=command, cwd=folder, user="root"))

    assert "No space left" in result["stderr"] and 28 * MIB < int(result["stdout"]) < 32 * MIB
    assert filler.shell("rm filler; echo ok > a; cat a", cwd=folder, user="root") == "ok\n"


def test_the_hosts_cgroup_has_each_limit(session, host, isolation):
    def read(controller, *names):
        paths = " ".join(f"{cgroup_of(session, controller)}/{name}" for name in names)
        return int(host.run(f"cat {paths} 2>/dev/null || true").split()[0])

    cpus, memory_mib, tasks = (
        (2 + 1, 1024 + 16 + 64, 2 + 16) if isolation == "kvm" else (2, 1024 + 128, 5 * 512 + 128)
    )
    assert read("cpu", "cpu.max", "cpu.cfs_quota_us") == cpus * 100000
    assert read("memory", "memory.max", "memory.limit_in_bytes") == memory_mib * MIB
    assert read("pids", "pids.max") == tasks


@pytest.mark.heavy
@pytest.mark.slow
def test_100_sessions_of_which_50_run_at_once_leave_nothing(own_daemon, repeats):
    api = own_daemon("[guest]\nanswer_timeout_s = 120\n[pool]\nmax = 1\n")
    before = resource_counts(api, 1)

    with ThreadPoolExecutor(4) as threads:
        sessions = list(threads.map(lambda _: api.create(), range(repeats(50))))
        paths = list(
            threads.map(
                lambda each: each.start(command="read; hostname", stdin_open=True), sessions
            )
        )

        def finish(session, path):
            assert session.call("GET", path).json["state"] == "running"
            session.call("POST", f"{path}/stdin", b"\n").expect(204)
            return session.wait(path)["stdout"]

        assert len(set(threads.map(finish, sessions, paths))) == len(sessions)
        list(threads.map(lambda each: each.delete(), sessions))

        def live_briefly(number):
            session = api.create()
            session.file("PUT", "number", str(number).encode()).expect(201)
            assert session.file("GET", "number").body.decode() == str(number)
            session.delete()

        list(threads.map(live_briefly, range(repeats(50))))

    await_resource_counts(api, 1, before)


@pytest.mark.kvm
@pytest.mark.amd_too
def test_gvisor_has_its_limits_on_cgroups_v2_too(own_daemon, host, built):
    """The KVM host is the one that is sure to have v2. It gets the least image that has a shell."""
    images = host.scratch / "bare-images"
    host.run(
        f"""
        mkdir -p {images}/bare@1/root/{{etc,tmp,workspace}}
        cd {images}/bare@1
        cp -L --parents /bin/bash /bin/cat $(ldd /bin/bash | grep -o '/[^ ]*') root
        echo '{{"format": 1, "digest": "", "user": "root", "cwd": "/", "env": {{}}}}' > image.json
        """
    )
    api = own_daemon(
        f"isolation = gvisor\n[guest]\nimages_dir = {images}\nanswer_timeout_s = 120\n"
        f"runsc = {artifacts.build_runsc()}\n"
        "[sessions]\ndefault_image = bare\n[pool]\nmax = 0\n"
        "[size.tiny]\nmemory = 128MiB\ndisk = 16MiB\nprocesses = 8\n"
    )
    session = api.create()

    assert (
        host.run(f"cd {cgroup_of(session, 'cpu')}; cat cpu.max pids.max") == "100000 100000\n160\n"
    )
    assert "No space left" in session.exec(command="cat /dev/zero > filler")["stderr"]
    assert session.exec(command="while :; do a=$a$a.; done")["oom_killed"]
    # Less than gVisor itself needs, so that the host's kernel acts.
    host.run(f"echo 8M > {cgroup_of(session, 'memory')}/memory.max")
    assert eventually_ended(session)["reason"] == "quota"
    eventually(lambda: host.attempt(f"ls -d {api.daemon.cgroup}/sandbox-*")[0] != 0, "its removal")
