"""A fleet whose hosts, network and etcd fail."""

import base64
import collections
import http.client
import itertools
import os
import random
import secrets
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet_fixture import PATIENCE_S

pytestmark = [pytest.mark.core, pytest.mark.slow]

LIMIT = 6
CALLERS = 8


def insist(client, method, path, body=None, headers=None, seen=None):
    """As a caller should: again after a 429, a 502, a 503 or a broken connection."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        try:
            reply = client.call(method, path, body, headers)
            if reply.status not in (429, 502, 503):
                return reply
            trouble = reply.body
            (seen if seen is not None else []).append(reply.status)
        except (OSError, http.client.HTTPException) as error:
            trouble = error
        assert time.monotonic() < deadline, trouble
        time.sleep(0.2)


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def advance(etcd, count):
    """By writes that are not the fleet's. Returns the revision."""
    return [etcd.call("kv/put", key=encoded("other")) for _ in range(count)][-1]["header"][
        "revision"
    ]


def most_at_once(spans):
    steps = sorted(step for began, ended in spans for step in ((began, 1), (ended, -1)))
    return max(itertools.accumulate(change for _, change in steps))


class Load:
    """Each caller sends every create twice at once, with one key."""

    def __init__(self, tenant):
        self.tenant, self.made, self.refusals, self.given_up = tenant, [], [], {}
        self.is_over = threading.Event()

    def create(self, key):
        fields, headers = {"labels": {"key": key}}, {"Idempotency-Key": key}
        reply = insist(self.tenant, "POST", "/v1/sessions", fields, headers, self.refusals)
        return reply.expect(201).json["id"]

    def call(self, seed):
        chance = random.Random(seed)
        with ThreadPoolExecutor(2) as pool:
            while not self.is_over.is_set():
                for each in set(pool.map(self.create, [secrets.token_hex(8)] * 2)):
                    self.made.append(each)
                    path, accept = f"/v1/sessions/{each}", {"Accept": "application/json"}
                    ran = insist(self.tenant, "POST", f"{path}/exec", {"command": "true"}, accept)
                    assert ran.status == 200 or ran.expect(410).json["reason"] == "host-lost"
                    time.sleep(chance.random())
                    self.given_up[each] = time.time() * 1e6
                    insist(self.tenant, "DELETE", path).expect(204)
                # Or it would take its own place again, ahead of those who wait for one.
                time.sleep(chance.random() / 2)


@pytest.mark.first
def test_under_load_a_host_dies_another_loses_etcd_and_etcd_restarts(own_fleet):
    fleet = own_fleet().join(a="", b="", c="")
    tenant = fleet.api.tenant(max_concurrent=LIMIT)
    load = Load(tenant)
    doomed, stranded = fleet.at("a").create(), fleet.at("b").create()

    def go_on(until=lambda: True):
        wanted = len(load.made) + LIMIT

        def has_gone_on():
            assert not [each.result() for each in callers if each.done()]
            return len(load.made) >= wanted and until()

        fleet.until(has_gone_on, "creates to go on")

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(load.call, seed) for seed in range(CALLERS)]
        try:
            go_on(lambda: {each[0] for each in load.made} == set("abc"))
            fleet.until(lambda: fleet.shipped_audit("a"), "audit records in S3")
            fleet.daemons["a"].stop("KILL")
            died, history = time.time() * 1e6, fleet.history("a")
            fleet.daemons["a"].close()
            gone = insist(fleet.api, "GET", doomed.path).expect_problem(410, "session-terminated")
            assert gone["reason"] == "host-lost"
            go_on(lambda: "a" not in fleet.servers("hosts"))

            with fleet.cut_from_etcd("b"):
                fleet.await_state("b", "cut-off", "c")
                assert fleet.at("c").adopt(stranded.created).shell("echo here") == "here\n"
                fleet.etcd.close()
                fleet.until(lambda: not fleet.is_in_touch("c"), "etcd to be missed")
                fleet.etcd.start()
                fleet.until(lambda: fleet.is_in_touch("c"), "etcd to be back")
            fleet.await_state("b", "live", "c")
            since = len(load.made)
            go_on(lambda: {each[0] for each in load.made[since:]} >= set("bc"))
        finally:
            load.is_over.set()
    for caller in callers:
        caller.result()

    # The faults have left no place taken, and have made none.
    for number in range(LIMIT):
        load.create(f"last-{number}")
    for name in "bc":
        fleet.at(name, tenant).call("POST", "/v1/sessions", {}).expect(429)
    now = time.time() * 1e6

    by_key = collections.defaultdict(list)
    for each, name, settings, began, ended in history + fleet.history("b") + fleet.history("c"):
        if name == tenant.name:
            key, is_lost = settings["labels"]["key"], settings["host"] == "a"
            assert ended or is_lost or key.startswith("last-")
            # A delete frees the place at once, and its host may die before it records the end.
            last_counted = min(died, load.given_up.get(each, died)) if is_lost else now
            by_key[key].append((began, ended or last_counted))
    print(len(load.made), "creates, retried after", collections.Counter(load.refusals))
    assert most_at_once(itertools.chain(*by_key.values())) == LIMIT and 429 in load.refusals
    assert max(map(most_at_once, by_key.values())) == 1
    assert stranded.shell("echo still") == "still\n"

    assert fleet.shipped_audit("a")[0]["number"] == 1
    assert insist(fleet.api, "GET", "/v1/audit").json["unanswered"] == ["a"]
    insist(fleet.api, "DELETE", "/v1/hosts/b").expect_problem(409, "invalid-state")
    insist(fleet.api, "DELETE", "/v1/hosts/a").expect(204)
    fleet.until(lambda: list(fleet.roll("c")) == ["b", "c"], "the roll")


def test_hosts_share_the_creates_as_soon_as_their_weights_are_back(own_fleet):
    fleet = own_fleet().join(a="", b="")

    def spread(count, **weights):
        for name, weight in weights.items():
            assert not fleet.ask_haproxy(f"set server creates/{name} weight {weight}")
        before = fleet.servers("creates")
        for _ in range(count):
            fleet.api.call("POST", "/v1/sessions", {"unknown": 1}).expect(400)
        after = fleet.servers("creates")
        return [int(after[name]["stot"]) - int(before[name]["stot"]) for name in weights]

    with fleet.unsteered():
        assert spread(10, a=0, b=252) == [0, 10]
        assert spread(1, a=1, b=0) == [1, 0]
        # A fair draw gives one of them fewer than 15 less than once in 10^11 times.
        assert min(spread(100, a=256, b=256)) >= 15


def test_with_etcd_down_sessions_go_on_and_creates_are_bounded(own_fleet):
    fleet = own_fleet().join(a="[fleet]\ngrace_s = 20\n")
    tenant = fleet.at("a").tenant(max_concurrent=7)
    session = tenant.create()

    fleet.etcd.close()
    replies = [tenant.call("POST", "/v1/sessions", {}) for _ in range(5)]

    assert [each.status for each in replies] == [201] * 3 + [503] * 2
    tenant.adopt(replies[0].json).delete()
    keyed = tenant.call("POST", "/v1/sessions", {}, {"Idempotency-Key": "k"})
    keyed.expect_problem(503, "fleet-unavailable", "etcd")
    fleet.api.call("PUT", "/v1/tenants/new", {}).expect_problem(503, "fleet-unavailable")
    fleet.until(lambda: tenant.call("GET", "/readyz").status == 503, "the grace to end")
    tenant.call("POST", "/v1/sessions", {}).expect_problem(503, "capacity-unavailable", "touch")
    fleet.daemons["a"].stop()
    fleet.daemons["a"].start()
    assert session.shell("echo on") == "on\n"

    # It has lost all its data, and the host founds the fleet again.
    fleet.etcd.wipe()
    fleet.etcd.start()
    fleet.until(lambda: tenant.call("GET", "/readyz").status == 200, "the host to join")
    fleet.join(b="")
    assert fleet.at("b", tenant).create().created["host"] == "b"
    assert fleet.at("b").call("GET", tenant.path).json["sessions"] == 4


def test_creates_are_shed_while_etcd_is_behind_and_its_backlog_keeps_to_the_quota(own_fleet):
    fleet = own_fleet().join(a="[fleet]\nlease_s = 600\n")
    tenant = fleet.at("a").tenant(max_concurrent=3)
    etcd, sent = fleet.etcd.processes[0], []

    def request(key):
        return "POST", "/v1/sessions", {"labels": {"key": key}}, {"Idempotency-Key": key}

    def is_shedding():
        sent.extend(pool.submit(tenant.call, *request(str(len(sent)))) for _ in range(8))
        return any(b"etcd is behind" in each.result().body for each in sent if each.done())

    insist(tenant, *request("first")).expect(201)
    with ThreadPoolExecutor(64) as pool:
        etcd.send_signal(signal.SIGSTOP)
        try:
            fleet.until(is_shedding, "a create to be shed")
        finally:
            etcd.send_signal(signal.SIGCONT)
    assert {each.result().status for each in sent} <= {201, 429, 503}

    # A key that was shed is as good as new, and one that was taken gives its session again.
    def settled(key):
        fleet.until(lambda: tenant.call(*request(key)).status != 503, "etcd to catch up")
        return tenant.call(*request(key))

    replies = [settled(str(number)) for number in range(len(sent))]
    made = {each.json["id"] for each in replies if each.status == 201}
    assert len(made) == 2 and sum(each.status == 429 for each in replies) == len(sent) - 2
    assert made >= {each.result().json["id"] for each in sent if each.result().status == 201}
    assert len(tenant.items("/v1/sessions")) == 3


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_hosts_and_haproxy_follow_an_etcd_that_is_restored(own_fleet, is_overtaken):
    """The lease is in the backup too. Its revisions may pass the old ones before a host is back."""
    fleet = own_fleet().join(a="[fleet]\nlease_s = 600\n")
    tenant = fleet.at("a").tenant(max_concurrent=1)
    share = {"key": encoded("mayfly/mayfly/shares/"), "range_end": encoded("mayfly/mayfly/shares0")}
    fleet.etcd.back_up()
    advance(fleet.etcd, 40)
    insist(fleet.at("a"), "PUT", "/v1/tenants/later", {}).expect(201)
    insist(tenant, "POST", "/v1/sessions", {}).expect(201)
    fleet.until(lambda: fleet.roll("a")["a"].get("sessions") == 1, "its report")

    with fleet.cut_from_etcd("a"):
        fleet.etcd.restore()
        advance(fleet.etcd, 80 if is_overtaken else 1)

    fleet.until(lambda: fleet.at("a").call("GET", "/v1/tenants/later").status == 404, "the catalog")
    fleet.until(lambda: fleet.etcd.call("kv/range", **share).get("count"), "its share")
    fleet.join(b="")
    fleet.at("b", tenant).call("POST", "/v1/sessions", {}).expect(429)


def test_a_restored_etcd_gives_no_host_a_session_that_has_moved(own_fleet):
    patient = "[fleet]\nlease_s = 60\n"
    fleet = own_fleet().join(a=patient)
    session = fleet.api.create()
    session.pause(store=True)
    fleet.etcd.back_up()
    fleet.join(b=patient)
    fleet.at("a").call("POST", "/v1/host/drain").expect(204)
    owner, old_owner = (fleet.at(name).adopt(session.created) for name in "ba")
    fleet.until(lambda: insist(owner, "GET", "").json["host"] == "b", "it to move")
    owner.shell("echo since > file")

    os.kill(fleet.daemons["b"].pid, signal.SIGSTOP)
    fleet.etcd.restore()
    fleet.until(lambda: "b" not in fleet.roll("a") and fleet.is_in_touch("a"), "the backup")
    time.sleep(3)
    os.kill(fleet.daemons["b"].pid, signal.SIGCONT)

    fleet.until(lambda: insist(old_owner, "GET", "").json["host"] == "b", "its place")
    assert old_owner.shell("cat file") == "since\n"
    arrivals = [each["recorded_by"] for each in owner.audit(kind="session.arrived")]
    assert arrivals == ["b"]


def test_a_host_that_returns_after_it_was_lost_ends_its_sessions_and_joins(own_fleet):
    fleet = own_fleet().join(a="", b="")
    tenant = fleet.api.tenant(max_concurrent=1)
    key = {"Idempotency-Key": "k"}
    first = fleet.at("a", tenant).call("POST", "/v1/sessions", {}, key).expect(201).json

    fleet.daemons["a"].stop("KILL")
    fleet.at("b", tenant).call("POST", "/v1/sessions", {}, key).expect(503)
    fleet.await_state("a", "lost", "b")
    second = insist(tenant, "POST", "/v1/sessions", {}, key).expect(201).json
    fleet.until(lambda: list(fleet.servers("hosts")) == ["b"], "it to leave HAProxy")
    fleet.daemons["a"].launch()
    fleet.wait_for("a", "b")

    assert tenant.adopt(first).read()["reason"] == "host-lost"
    assert fleet.at("a", tenant).call("POST", "/v1/sessions", {}, key).json["id"] == second["id"]
    fleet.at("a", tenant).call("POST", "/v1/sessions", {}).expect(429)


@pytest.mark.main
def test_tls_three_etcd_servers_and_a_watch_that_was_compacted(own_fleet):
    fleet = own_fleet(etcd_size=3, uses_tls=True).join(a="", b="[fleet]\nlease_s = 600\n")
    session = fleet.at("b").adopt(fleet.at("a").create().created)
    assert session.shell("echo relayed") == "relayed\n"

    for number in range(3):
        fleet.etcd.kill(number)
        insist(fleet.api, "POST", "/v1/sessions", {}, {"Idempotency-Key": str(number)}).expect(201)
        fleet.at("a").call("POST", "/v1/host/drain").expect(204)
        fleet.until(lambda: fleet.servers("creates")["a"]["weight"] == "0", "HAProxy to hear of it")
        fleet.at("a").call("DELETE", "/v1/host/drain").expect(204)
        fleet.wait_for("a")
        fleet.etcd.start()

    doomed = fleet.at("b").tenant()
    with fleet.cut_from_etcd("b"):
        fleet.until(lambda: not fleet.is_in_touch("b"), "etcd to be missed")
        insist(fleet.at("a"), "PUT", "/v1/tenants/missed", {"max_concurrent": 3})
        insist(fleet.at("a"), "DELETE", doomed.path).expect(204)
        fleet.etcd.call("kv/compaction", revision=advance(fleet.etcd, 2))
        # Or the old connection could still bring those changes, once its packets pass again.
        fleet.etcd.close()
        fleet.etcd.start()

    fleet.until(lambda: fleet.at("b").call("GET", "/v1/tenants/missed").status == 200, "the tenant")
    fleet.at("b").call("GET", doomed.path).expect(404)

    # Its long lease keeps it from being found lost, and so left out of lists.
    fleet.daemons["b"].stop("KILL")
    assert fleet.at("a").call("GET", "/v1/sessions").json["unanswered"] == ["b"]


def test_a_host_with_another_key_name_or_past_is_kept_out(own_fleet, own_daemon, tmp_path):
    fleet = own_fleet().join(a="")
    (tmp_path / "key").write_text(secrets.token_hex(32))
    stranger = fleet.launch("b", f"[fleet]\nkey = {tmp_path}/key\n")
    twin = fleet.launch("c", "host = a\n")
    fleet.until(lambda: "key is not the one" in stranger.log_text(), "the refusal of the key")
    fleet.until(lambda: "another host has its name" in twin.log_text(), "that of the name")

    single = own_daemon()
    single.tenant()
    single.daemon.stop()
    twin.stop()
    single.daemon.configure(fleet.folder / "c.conf")
    single.daemon.launch()
    fleet.until(lambda: not single.daemon.is_running(), "its exit")
    assert "not from the fleet" in single.daemon.log_text()
    assert list(fleet.roll("a"))[0] == "a" and len(fleet.api.items("/v1/tenants")) == 1
