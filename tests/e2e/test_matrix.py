"""The main job of every host: a session's whole life, and the doctor."""

import json

import pytest
from harness.daemon import Daemon
from inspection import eventually, host_report
from vectors import HeldVectors

pytestmark = pytest.mark.main

SALES = b"region,amount\r\nnorth,12\r\nsouth,5\r\nnorth,5\r\n"
READ = """
import collections, csv
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["region"]] += int(row["amount"])
"""
GUEST_CHECKS = """
    boot, create, command, jail, two vCPUs, pause, restore, vector registers after a pause, fork,
    vector registers after a fork, clock
"""


@pytest.fixture(scope="module")
def daemon(host, built, tmp_path_factory):
    """With the least that has a pool, since a slow host pays for each guest."""
    settings = tmp_path_factory.mktemp("main") / "pool.conf"
    settings.write_text("[pool]\nwarm = python\nmin = 1\nmax = 1\n")
    with Daemon(host, built, settings) as started:
        yield started


def test_a_session_is_claimed_stored_resumed_and_forked(api, built, pytestconfig):
    session = api.create()
    session.file("PUT", "sales.csv", SALES).expect(201)
    session.cell(READ)
    vectors = HeldVectors(session, built)

    assert session.created["start"]["path"] == "pool"
    assert vectors.kind == "AVX-512" or pytestconfig.getoption("host") != "intel"
    assert session.pause(store=True)["stored"]
    assert session.resume()["state"] == "running"
    assert session.audit(kind="session.resumed")[0]["from"] == "store"
    vectors.check(session)

    (child,) = session.fork(1)
    child.cell("totals['south'] += 1")
    for each, south in (session, 5), (child, 6):
        assert each.value("sorted(totals.items())") == f"[('north', 17), ('south', {south})]"
        assert each.file("GET", "sales.csv").body == SALES
        vectors.check(each)
        each.delete()
        assert each.read()["reason"] == "deleted"
    eventually(lambda: host_report(api)["capacity"]["sessions"] == 0, "the clean-up")


def test_the_doctor_passes(api, isolation, pytestconfig):
    done = api.command("doctor", "--json")

    report = json.loads(done.stdout)
    checks = {each["name"]: each for each in report["checks"]}
    on_guests = [name.strip() for name in GUEST_CHECKS.split(",")]
    assert not [each["detail"] for each in report["checks"] if each["result"] == "failed"]
    assert (done.returncode, report["passed"], report["isolation"]) == (0, True, isolation)
    assert list(checks)[-len(on_guests) :] == on_guests and "cgroups" in checks
    assert {checks[name]["result"] for name in on_guests} == {"ok"}
    assert all(checks[name]["ms"] > 0 for name in ("boot", "create", "pause", "restore", "fork"))
    if pytestconfig.getoption("host") == "linux-6.1":
        assert "remount,favordynmods" in checks["start time"]["detail"]
    assert checks["boot"]["detail"].endswith("cold") and api.items("/v1/sessions") == []
