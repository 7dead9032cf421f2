"""A token that was revoked stays so, on a host that missed it and in an etcd that lost it."""

import pytest

pytestmark = [pytest.mark.core, pytest.mark.slow]


def status_at(fleet, name, client):
    return fleet.at(name, client).call("GET", "/v1/sessions").status


def revoke(fleet, name, client):
    fleet.at(name).call("DELETE", f"/v1/tokens/{client.token_id}").expect(204)


def test_a_host_that_is_cut_off_from_etcd_honours_a_revoked_token_only_for_the_grace(own_fleet):
    fleet = own_fleet().join(a="", b="[fleet]\ngrace_s = 8\n")
    revoked, kept = fleet.api.tenant(), fleet.api.tenant()

    with fleet.cut_from_etcd("b"):
        fleet.until(lambda: not fleet.is_in_touch("b"), "etcd to be missed")
        revoke(fleet, "a", revoked)
        fleet.until(lambda: status_at(fleet, "b", revoked) != 200, "the grace to end")
        fleet.daemons["b"].stop()
        fleet.daemons["b"].start()
        refused = fleet.at("b", revoked).call("GET", "/v1/sessions")
        refused.expect_problem(503, "fleet-unavailable", "revoked tokens")

    fleet.until(lambda: status_at(fleet, "b", kept) == 200, "it to catch up")
    assert status_at(fleet, "b", revoked) == 401


def test_a_stale_host_does_not_fill_an_empty_etcd(own_fleet):
    fleet = own_fleet().join(a="", b="")
    revoked, kept = fleet.api.tenant(), fleet.api.tenant()
    fleet.daemons["b"].stop()
    revoke(fleet, "a", revoked)
    fleet.daemons["a"].stop()

    fleet.etcd.close()
    fleet.etcd.wipe()
    fleet.etcd.start()
    fleet.daemons["b"].start()
    fleet.until(lambda: "has had a later one" in fleet.daemons["b"].log_text(), "its refusal")
    fleet.daemons["a"].start()
    fleet.wait_for("a", "b")

    fleet.until(lambda: status_at(fleet, "b", revoked) == 401, "it to catch up")
    assert [status_at(fleet, name, revoked) for name in "ab"] == [401, 401]
    assert [status_at(fleet, name, kept) for name in "ab"] == [200, 200]


def test_a_restored_etcd_brings_back_no_revoked_token(own_fleet):
    fleet = own_fleet().join(a="")
    revoked = fleet.api.tenant()
    fleet.etcd.back_up()
    revoke(fleet, "a", revoked)
    fleet.at("a").call("PUT", "/v1/tenants/later", {}).expect(201)

    fleet.etcd.restore()

    fleet.until(lambda: fleet.at("a").call("GET", "/v1/tenants/later").status == 404, "the catalog")
    assert status_at(fleet, "a", revoked) == 401
    fleet.join(b="")
    fleet.until(lambda: status_at(fleet, "b", revoked) == 401, "a new host to know it too")
