"""What `mayfly doctor` says of a host that is not well. test_matrix.py has one that is."""

import re

import pytest
from inspection import cgroup_of
from vectors import PROBE, HeldVectors

NO_POOL = "[pool]\nmax = 0\n"
# Gives the holder's seventh vector register another value, as a faulty restore would.
SPOIL = """
import ctypes, os
libc, state = ctypes.CDLL(None), ctypes.create_string_buffer(512)
ATTACH, GET, SET, DETACH = 16, 14, 15, 17
assert libc.ptrace(ATTACH, {0}, 0, 0) == 0 and os.waitpid({0}, 0)
assert libc.ptrace(GET, {0}, 0, state) == 0
state[160 + 7 * 16 : 160 + 8 * 16] = bytes(16)
assert libc.ptrace(SET, {0}, 0, state) == libc.ptrace(DETACH, {0}, 0, 0) == 0
"""


def failures(done):
    assert done.returncode == 1 and "This host is not ready" in done.stdout
    return dict(re.findall(r"^FAILED +(.*?): (.*)", done.stdout, re.MULTILINE))


@pytest.mark.core
def test_each_failure_says_what_to_change_and_what_depends_on_it_is_skipped(own_daemon, host):
    api = own_daemon(f"{NO_POOL}[size.small]\nvcpus = 1\n")
    host.run(f"chmod a= {api.daemon.state_dir}/snapshots")

    done = api.command("doctor")

    found = failures(done)
    assert list(found) == ["two vCPUs", "pause"]
    assert "[size.small] two vCPUs" in found["two vCPUs"] and "[snapshots]" in found["pause"]
    assert "skipped  fork: pause has failed" in done.stdout and api.items("/v1/sessions") == []


@pytest.mark.core
def test_a_clock_that_is_wrong_is_found(own_daemon, clock):
    api = own_daemon(NO_POOL, wrapper=clock.wrapper)
    with api.spawn("doctor") as doctor:
        next(line for line in doctor.stdout if line.startswith("ok       fork"))
        clock.shift(60)
        rest = doctor.stdout.read()

    assert re.search(r"FAILED +clock: the guest's is \S+ s behind the host's. Boot", rest)


@pytest.mark.core
def test_without_a_daemon_or_an_admins_token_it_says_so(api):
    nowhere = api.environment() | {"MAYFLY_URL": "http://127.0.0.1:1"}
    local = {"PATH": nowhere["PATH"]}

    assert "admin" in failures(api.tenant().command("doctor"))["daemon"]
    assert "Is mayflyd running" in failures(api.command("doctor", env=nowhere))["daemon"]
    found = failures(api.command("doctor", env=local))
    assert "systemctl restart" in found["daemon"] and "Set [guest] kernel" in found["guest kernel"]


def test_a_process_outside_the_walls_is_found(session, host):
    cgroup = cgroup_of(session, "memory")
    stray = host.run(f"setsid sleep 60 > /dev/null & echo $! | tee {cgroup}/cgroup.procs").strip()

    checks = session.call("GET", "/jail").expect(200).json["checks"]

    host.run(f"kill {stray}")
    assert len(checks) == 6
    assert all(each["result"] == "failed" and f" {stray} " in each["detail"] for each in checks)


@pytest.mark.kvm
def test_the_probe_finds_a_register_that_has_changed(session, built):
    vectors = HeldVectors(session, built)
    vectors.check(session)

    session.cell(SPOIL.format(vectors.pid), user="root")

    result = session.exec(argv=[PROBE, "check", vectors.pid], user="root")
    assert (result["exit_code"], result["stdout"]) == (1, "their values have changed\n")
