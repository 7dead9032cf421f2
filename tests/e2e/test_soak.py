"""Thousands of sessions through one daemon, which must end as it began."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from inspection import resource_counts, eventually, status_of

pytestmark = pytest.mark.soak

SESSIONS = {"gvisor": 3000, "kvm": 1000}
ROUNDS = 10
LIVES = 500
# By then its caches are full.
FIRST_ROUND_COMPARED = 3
GROWTH_KIB_MAX = 2048


def use_session(api, number):
    """Each runs a command; some do more."""
    session = api.allowing("site.test") if number % 20 == 0 else api.create()
    assert session.shell(f"echo {number}") == f"{number}\n"
    if number % 5 == 0:
        session.file("PUT", "a", b"data").expect(201)
        assert session.file("GET", "a").body == b"data"
    if number % 20 == 0:
        assert session.curl("http://site.test/hello") == "hello\n"
    if number % 50 == 1:
        session.pause()
        api.call("DELETE", f"/v1/snapshots/{session.snapshot()['id']}").expect(204)
    session.delete()


def test_memory_and_descriptors_stay_flat(own_daemon, host, isolation):
    admin = own_daemon("[pool]\nmax = 0\n")
    api, daemon, each = admin.networked_tenant(), admin.daemon, SESSIONS[isolation] // ROUNDS
    launcher = int(host.run(f"pgrep -P {daemon.pid} mayfly-launcher"))
    readings = []
    for first in range(0, SESSIONS[isolation], each):
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda number: use_session(api, number), range(first, first + each)))
        memory = [int(status_of(host, pid)["RssAnon"][0]) for pid in (daemon.pid, launcher)]
        readings.append((memory, resource_counts(admin, 0)))
        print(
            f"{first + each} sessions: KiB of memory, and the counts: {readings[-1]}",
            flush=True,
        )

    memory, counts = readings[FIRST_ROUND_COMPARED - 1]
    assert all(last - first < GROWTH_KIB_MAX for first, last in zip(memory, readings[-1][0]))
    eventually(lambda: all(map(int.__le__, resource_counts(admin, 0), counts)), f"at most {counts}")


@pytest.mark.kvm
def test_500_lives_in_a_row_are_none_of_them_lost(own_daemon):
    """Each keeps both vCPUs busy, on a host whose own CPUs run side by side."""
    api = own_daemon("[sessions]\ndefault_image = python\ndefault_size = small\n[pool]\nmax = 1\n")
    digest = hashlib.sha256(bytes(1 << 20)).hexdigest()
    hash_twice = "for n in 1 2; do head -c 1M /dev/zero | sha256sum & done; wait"

    def live(number):
        session = api.create()
        session.cell(f"number = {number}")
        assert session.shell(hash_twice) == f"{digest}  -\n" * 2
        (child,) = session.fork(1)
        assert child.value("number") == session.value("number") == str(number)
        api.delete_sessions()

    for number in range(1, LIVES + 1):
        try:
            live(number)
        except AssertionError:
            print(f"life {number} is lost", *api.daemon.log_text().splitlines()[-10:], sep="\n")
            for each in api.sessions:
                print(each.call("GET", "/console").body.decode(errors="replace")[-6000:])
            raise
        if number % 50 == 0:
            print(f"{number} lives", flush=True)

    assert "error:" not in api.daemon.log_text()
