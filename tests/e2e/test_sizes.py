"""Sessions with CPUs and memory of the caller's choice."""

import pytest

MIB = 1 << 20
SEEN = "echo $(nproc) $(awk '/MemTotal/ {print int($2 / 1024)}' /proc/meminfo)"


def size_of(session):
    shown = session.read()
    return shown["vcpus"], shown["memory_bytes"] // MIB


@pytest.mark.slow
def test_a_size_of_ones_own_holds_through_forks_and_snapshots(api):
    session = api.create(image="shell", cpus=1, memory_mib=700)
    cpus, memory = map(int, session.shell(SEEN).split())
    full, files = session.snapshot(kind="full")["id"], session.snapshot()["id"]

    assert cpus == 1 and 630 < memory <= 700
    copies = [*session.fork(1), api.create(snapshot=full), api.create(snapshot=files)]
    assert {size_of(each) for each in (session, *copies)} == {(1, 700)}
    assert size_of(api.create(snapshot=files, size="small")) == (2, 1024)
    for field, value in ("cpus", 2), ("memory_mib", 701):
        refused = api.call("POST", "/v1/sessions", {"snapshot": full, field: value})
        refused.expect_problem(400, "invalid-request", field)


@pytest.mark.core
def test_a_policy_bounds_them_by_its_sizes_unless_it_says_more(api):
    narrow, wide = api.tenant(sizes=["tiny", "small"]), api.tenant(max_cpus=8, max_memory_mib=9000)

    for client, field, most in (narrow, "cpus", 2), (narrow, "memory_mib", 1024), (wide, "cpus", 8):
        refused = client.call("POST", "/v1/sessions", {field: most + 1})
        assert refused.expect_problem(403, "forbidden", field)["most"] == most
    for field, value in ("cpus", 33), ("cpus", 0), ("memory_mib", 131073), ("memory_mib", 1):
        wide.call("POST", "/v1/sessions", {field: value}).expect_problem(400, "invalid-request")
    api.call("PUT", narrow.path, {"defaults": {"cpus": 5}}).expect_problem(400, "invalid-request")

    made = wide.command("create", "--image=shell", "--cpus=8", "-m", "8.5G").stdout.strip()
    session = wide.adopt({"id": made})
    assert size_of(session) == (8, 8704) and session.shell(SEEN).split()[1] == "8704"
    assert "such as 1536m" in wide.command("create", "-m", "1t").stderr
    api.call("PUT", wide.path, {}).expect(200)
    session.call("POST", "/fork").expect_problem(403, "forbidden", "cpus")


@pytest.mark.core
def test_a_size_that_is_named_overrides_a_tenants_default_cpus(api):
    client = api.tenant(defaults={"image": "shell", "cpus": 3, "memory_mib": 600})

    assert size_of(client.create()) == (3, 600)
    assert size_of(client.create(size="tiny")) == (1, 512)


@pytest.mark.kvm
@pytest.mark.heavy
@pytest.mark.own_hosts
@pytest.mark.parametrize("cpus, memory_mib", [(32, 512), (1, 66 * 1024 + 1)])
def test_a_large_guest_sees_its_size_and_is_stored_and_resumed(own_daemon, cpus, memory_mib):
    """The second lies past 36 bits of address, and needs a GiB to describe its pages."""
    api = own_daemon("[pool]\nmax = 0\n")
    session = api.tenant(max_cpus=32, max_memory_mib=131072).create(
        cpus=cpus, memory_mib=memory_mib
    )
    session.cell("kept=$RANDOM$RANDOM; echo $kept > /dev/shm/kept", "bash")

    session.pause(store=True)

    seen_cpus, seen_memory = map(int, session.shell(SEEN).split())
    assert seen_cpus == cpus and 0.9 * memory_mib < seen_memory < memory_mib
    session.cell("[[ $kept && $kept == $(cat /dev/shm/kept) ]]", "bash")
