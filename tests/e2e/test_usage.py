"""Usage to bill, and budgets."""

import contextlib
import csv
import datetime
import io
import time

import pytest
from archives import tar_of
from inspection import cgroup_of, eventually, start_as_after_a_reboot
from test_writable_volumes import attach, with_volume

DAY_S = 86_400
PRICES = "[prices]\ncurrency = EUR\nsession = 0.5\nvcpu_hour = 3600\ngib_hour = 360\n"
SPIN = "end=$((SECONDS + 2)); while ((SECONDS < end)); do :; done"
WHOLE = {"from": "2020-01-01", "to": "2100-01-01"}


def report(client, **query):
    wanted = "&".join(f"{name}={value}" for name, value in (WHOLE | query).items())
    return client.call("GET", f"/v1/usage?{wanted}").expect(200).json


def rows(client, measure, **query):
    return {each["key"]: each[measure] for each in report(client, **query)["items"]}


class Stopwatch:
    """The least and the most that sessions can have run, by when their requests came and went."""

    def __init__(self):
        self.least, self.most = -0.01, 0.01

    @contextlib.contextmanager
    def starting(self, count=1):
        self.most -= count * time.monotonic()
        yield
        self.least -= count * time.monotonic()

    @contextlib.contextmanager
    def stopping(self, count=1):
        self.least += count * time.monotonic()
        yield
        self.most += count * time.monotonic()

    def check(self, total, session):
        seconds = total["vcpu_seconds"] / session.created["vcpus"]
        assert self.least <= seconds <= self.most
        gib = session.created["memory_bytes"] / (1 << 30)
        assert total["gib_seconds"] == pytest.approx(gib * seconds, abs=0.002)


def test_time_counts_once_across_pauses_forks_and_restarts(own_daemon):
    api, watch = own_daemon(), Stopwatch()
    with watch.starting():
        session = api.create()
    session.shell(SPIN)

    for store in False, True:
        with watch.stopping():
            session.pause(store=store)
        time.sleep(1)
        with watch.starting():
            session.resume()
    with watch.starting(2):
        children = session.fork(2)
    for signal in "TERM", "KILL":
        api.daemon.stop(signal)
        time.sleep(1)
        api.daemon.launch()
        api.daemon.wait_until_serving()
    used = [each.usage() for each in (session, *children)]
    with watch.stopping(3):
        api.delete_sessions()

    total = report(api)["total"]
    watch.check(total, session)
    assert total["sessions"] == 3 and "cost" not in total
    assert total["cpu_seconds"] >= used[0]["cpu_ms"] / 1000 - 0.002 > 0
    assert total["cpu_seconds"] <= session.created["vcpus"] * watch.most
    assert report(api)["total"] == total


@pytest.mark.core
def test_sums_by_label_image_and_tenant_in_json_csv_and_the_cli(api, tenant, reconfigure):
    reconfigure(PRICES)
    other, formula = api.tenant(), '=HYPERLINK("x"),\n1'
    sender = tenant.allowing("api.site.test", labels={"team": formula})
    sender.curl("-o /dev/null http://api.site.test/zeros?size=300000")
    traffic = sender.usage()
    tenant.create(image="python", labels={"team": "søk"})
    plain = tenant.create(image="python", labels={f"n{count}": "1" for count in range(33)})
    other.create(image="shell", labels={"team": "søk"})
    api.delete_sessions()

    whole = report(tenant)
    total = whole["total"]
    assert whole["currency"] == "EUR" and rows(tenant, "sessions") == {tenant.name: 3}
    assert total["download_bytes"] == traffic["download_bytes"] > 300_000
    assert total["egress_bytes"] == traffic["egress_bytes"] > 0
    cost = 1.5 + total["vcpu_seconds"] + total["gib_seconds"] / 10
    assert total["cost"] == pytest.approx(cost, abs=0.001)
    assert rows(tenant, "sessions", by="image") == {
        plain.created["image"]: 2,
        sender.created["image"]: 1,
    }
    assert rows(tenant, "sessions", by="label:team") == {formula: 1, "søk": 1, None: 1}
    assert [rows(tenant, "sessions", by=f"label:n{n}").get("1") for n in (31, 32)] == [1, None]
    for by in "day", "image", "label:team":
        parts = rows(tenant, "vcpu_seconds", by=by).values()
        assert sum(parts) == pytest.approx(total["vcpu_seconds"])
    assert rows(api, "sessions")[other.name] == 1
    assert tenant.call("GET", f"/v1/usage?tenant={other.name}").status in (403, 404)

    period = [f"--{name}={day}" for name, day in WHOLE.items()]
    text = tenant.command("usage", *period, "--by=label:team", "--csv").stdout
    table = list(csv.DictReader(io.StringIO(text)))
    assert [each["label:team"] for each in table] == [f"'{formula}", "søk", ""]
    assert sum(float(each["cost"]) for each in table) == pytest.approx(total["cost"], abs=1e-5)
    assert tenant.command("usage", *period).stdout.splitlines()[-1].split()[:2] == ["total", "3"]
    for query, cause in [
        ("by=size", "label:NAME"),
        ("from=yesterday", "date"),
        ("from=2030-01-01T10:00:00Z", "days in UTC"),
        ("from=2030-01-02&to=2030-01-02", "after"),
        ("format=xlsx", "csv"),
    ]:
        tenant.call("GET", f"/v1/usage?{query}").expect_problem(400, "invalid-request", cause)

    api.call("DELETE", tenant.path).expect(204)
    assert report(api, tenant=tenant.name)["total"] == total
    api.call("PUT", tenant.path, {}).expect(201)
    assert report(api.with_token(tenants=[tenant.name]))["items"] == []


@pytest.mark.core
def test_a_tenant_that_goes_while_its_last_session_ends_is_billed_for_all_of_it(api):
    tenant, watch = with_volume(api), Stopwatch()
    with watch.starting():
        session = attach(tenant, writable=True)
    # Its end then waits for the volume to be written out.
    processes = f"$(cat {cgroup_of(session, 'pids')}/cgroup.procs)"
    api.daemon.host.run(f"kill -STOP {processes}")
    time.sleep(1)

    with watch.stopping():
        deleting = api.send("DELETE", session.path)
        eventually(lambda: api.call("DELETE", tenant.path).status == 204, "the tenant to go")
    api.daemon.host.attempt(f"kill -CONT {processes}")
    api.receive(deleting).expect(204)
    api.sessions.remove(session)

    watch.check(report(api, tenant=tenant.name)["total"], session)


@pytest.mark.core
def test_past_its_budget_a_tenant_starts_nothing(api, reconfigure):
    api.call("PUT", "/v1/tenants/unpriced", {"monthly_budget": 1}).expect_problem(
        400, "invalid-request", "[prices]"
    )
    reconfigure("[prices]\nsession = 2\n")
    tenant = api.tenant(monthly_budget=1.5)
    session = tenant.create(image="shell")

    def create():
        reply = tenant.call("POST", "/v1/sessions", {"image": "shell"})
        if reply.status == 201:
            tenant.adopt(reply.json).delete()
            time.sleep(1)
        return reply

    eventually(lambda: create().status != 201, "a refusal")
    create().expect_problem(402, "budget-exceeded", "1.50 USD")
    session.call("POST", "/fork", {"count": 1}).expect(402)
    assert session.shell("echo still") == "still\n"
    api.call("PUT", tenant.path, {"monthly_budget": 1000}).expect(200)
    create().expect(201)


@pytest.mark.core
def test_days_end_at_midnight_and_are_kept_for_400(own_daemon, clock):
    api, watch = own_daemon(wrapper=clock.wrapper), Stopwatch()
    api.call("PUT", "/v1/tenants/default/volumes/data", tar_of({"a": b"1"})).expect(201)
    size = api.items("/v1/tenants/default/volumes")[0]["bytes"]
    shift = DAY_S - int(time.time()) % DAY_S + DAY_S - 60
    clock.shift(shift)
    with watch.starting():
        session = api.create()
    shift += DAY_S - int(time.time() + shift) % DAY_S - 1
    clock.shift(shift)
    time.sleep(3)
    with watch.stopping():
        session.delete()

    days = [datetime.date.fromtimestamp(time.time() + shift - back) for back in (DAY_S / 2, 0)]
    first, second = map(str, days)
    begun, seconds = (rows(api, each, by="day") for each in ("sessions", "vcpu_seconds"))
    assert (begun[first], begun[second]) == (1, 0) and seconds[first] > 0 < seconds[second]
    watch.check(report(api)["total"], session)
    assert report(api, to=second)["total"]["vcpu_seconds"] == seconds[first]

    def restart_after(days):
        api.daemon.stop()
        clock.shift(shift + days * DAY_S)
        api.daemon.launch(clock.wrapper)
        api.daemon.wait_until_serving()

    restart_after(398)
    eventually(lambda: report(api)["total"]["stored_bytes"] == size, "the volume to count")
    assert report(api)["total"]["sessions"] == 1
    restart_after(402)
    eventually(lambda: report(api)["total"]["sessions"] == 0, "the old days to go")


@pytest.mark.core
def test_a_reboot_bills_nothing_for_the_time_that_the_host_was_down(own_daemon):
    api, watch = own_daemon(), Stopwatch()
    with watch.starting():
        session = api.create()
    with watch.stopping():
        api.daemon.stop()
    time.sleep(2)

    start_as_after_a_reboot(api.daemon)

    eventually(lambda: session.audit(kind="session.ended"), "its end")
    watch.check(report(api)["total"], session)


@pytest.mark.core
@pytest.mark.slow
def test_a_fleets_usage_has_a_moved_session_once_and_outlasts_a_host(own_fleet):
    fleet, watch = own_fleet().join(h1="", h2=""), Stopwatch()
    tenant = fleet.api.tenant()
    with watch.starting():
        made = fleet.at("h1", tenant).call("POST", "/v1/sessions", {}, {"Mayfly-Host": "h1"})
    session = tenant.adopt(made.expect(201).json)
    left, stays = ("h1", "h2") if session.created["host"] == "h1" else ("h2", "h1")
    session.shell(SPIN)
    with watch.stopping():
        session.pause(store=True)
    fleet.at(left).call("POST", "/v1/host/drain").expect(204)
    fleet.until(lambda: fleet.roll(left)[left]["sessions"] == 0, "the drain")
    with watch.starting():
        assert session.resume()["host"] == stays
    with watch.stopping():
        session.delete()

    total = report(fleet.at(stays, tenant))["total"]
    watch.check(total, session)
    assert total["sessions"] == 1 and total["cpu_seconds"] <= watch.most
    timed = ["sessions", "vcpu_seconds", "cpu_seconds"]
    assert [report(fleet.at(left, tenant))["total"][each] for each in timed] == [
        total[each] for each in timed
    ]

    fleet.daemons[left].stop()
    without = report(fleet.at(stays, tenant))
    assert without["unanswered"] == [left]
    assert [without["total"][each] for each in timed] == [total[each] for each in timed]
