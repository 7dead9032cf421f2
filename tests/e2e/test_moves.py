"""Sessions that move between two KVM hosts."""

import contextlib
import secrets

import pytest
from harness.host import LocalHost

pytestmark = [pytest.mark.kvm, pytest.mark.slow]

SETTINGS = "[size.tiny]\nmemory = 192MiB\n[pool]\nbase_snapshots = {}\n"
COUNT = "i=0; while :; do i=$((i + 1)); echo $i > count.new; mv count.new count; sleep 1; done"


@pytest.fixture
def pair(own_fleet, machine, host, all_servers, pytestconfig):
    """With hardware, two daemons on this machine stand for them."""
    with contextlib.ExitStack() as stack:
        second = None
        if not isinstance(host, LocalHost):
            second = stack.enter_context(machine.host(has_uplink=True))
            all_servers.internet.attach(second)
        fleet = own_fleet()
        stack.callback(fleet.close)
        settings = SETTINGS.format(pytestconfig.getoption("thorough"))
        fleet.launch("a", settings)
        fleet.launch("b", settings, second)
        fleet.wait_for("a", "b")
        yield fleet
        fleet.show_logs()


def drain(fleet, name):
    fleet.at(name).call("POST", "/v1/host/drain").expect(204)
    fleet.until(
        lambda: not fleet.at(name).call("GET", "/v1/host").json["capacity"]["sessions"], "it"
    )
    fleet.until(lambda: fleet.roll(name)[name]["sessions"] == 0, "the drain")


@pytest.mark.first
def test_a_session_with_a_live_variable_is_drained_and_outlasts_its_host(pair):
    tenant, key = pair.api.tenant(max_concurrent=1), {"Idempotency-Key": "k"}
    fields = {"image": "python", "labels": {"kept": "1"}}
    made = pair.at("a", tenant).call("POST", "/v1/sessions", fields, key).expect(201).json
    session, word = tenant.adopt(made), secrets.token_hex(8)
    session.cell(f"word = '{word}'; squares = (n * n for n in range(9)); next(squares)")
    counting = session.start(command=COUNT)

    drain(pair, "a")

    pair.until(lambda: session.read()["state"] == "running", "it to wake by itself")
    assert session.value("word, next(squares)") == f"('{word}', 1)"
    moved = session.read()
    assert (moved["host"], moved["moves"], moved["labels"]) == ("b", 1, {"kept": "1"})
    assert moved["expires_at"] == made["expires_at"]
    assert session.call("GET", counting).json["state"] == "running"
    kinds = [(each["recorded_by"], each["kind"]) for each in session.audit()]
    assert {("a", "session.left"), ("b", "session.arrived"), ("b", "session.resumed")} <= set(kinds)
    assert not {"session.ended"} & {kind for _, kind in kinds}

    # As in a rolling upgrade. Then the other host dies while it has the session in the store.
    pair.daemons["a"].stop()
    assert session.value("next(squares)") == "4"
    pair.daemons["a"].start()
    pair.at("a").call("DELETE", "/v1/host/drain").expect(204)
    pair.at("a", tenant).call("POST", "/v1/sessions", fields).expect(429)
    session.pause(store=True)
    session.call("PATCH", "", {"labels": {"kept": "2"}}).expect(200)
    pair.daemons["b"].stop("KILL")
    pair.await_state("b", "lost", "a")

    assert session.value("word, next(squares)") == f"('{word}', 9)"
    assert (session.read()["host"], session.read()["labels"]) == ("a", {"kept": "2"})
    assert tenant.call("POST", "/v1/sessions", fields, key).expect(201).json["id"] == session.id

    # The dead one comes back with the session in its database, and must not run it too.
    pair.daemons["b"].launch()
    pair.daemons["b"].wait_until_serving()
    again = pair.at("b", tenant).adopt(made).try_exec(code="next(squares)")
    assert again.status == 503 or again.expect(200).json["results"][-1]["text/plain"] == "16"
    pair.wait_for("a", "b")
    pair.until(lambda: pair.roll("b")["b"]["sessions"] == 0, "it to be let go")
    assert session.value("next(squares)") == ("16" if again.status == 503 else "25")
    assert pair.at("b").call("GET", "/v1/host").json["capacity"]["sandboxes"] == 0
    session.delete()
    assert pair.at("b", tenant).adopt(made).read()["reason"] == "deleted"


def test_a_drain_leaves_a_callers_pause_alone(pair):
    """Its pause ends at the tenant's longest life, which is also when it would have timed out."""
    tenant = pair.api.tenant(max_lifetime_s=3000)
    paused, running = (pair.at("a", tenant).create(timeout_s=3000) for _ in range(2))
    paused.pause()

    drain(pair, "a")

    pair.until(lambda: running.read()["state"] != "paused", "the other to wake by itself")
    assert (paused.read()["state"], paused.read()["paused_by"]) == ("paused", "caller")
    assert not paused.audit(kind="session.resumed")
