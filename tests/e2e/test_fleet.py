"""A fleet in good health: one catalog, one limit, one address."""

import hashlib
import json
import random
import re
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import tar_of
from client import output_of
from fleet_fixture import FleetFixture
from harness.shell import CHECKOUT
from test_images import outcome, said, saying, upload
from test_sdks import drive

pytestmark = [pytest.mark.core, pytest.mark.slow, pytest.mark.xdist_group("fleet")]

ECHO = """
import socket
server = socket.create_server(("127.0.0.1", 8000))
print(flush=True)
peer = server.accept()[0]
while piece := peer.recv(1 << 16):
    peer.sendall(piece)
"""


@pytest.fixture(scope="module")
def shared_fleet(s3, built, all_servers):
    with FleetFixture(s3, built, all_servers) as fleet:
        yield fleet.join(
            a="[fleet]\nzone = north\n",
            b="[fleet]\nzone = south\n[sessions]\nmax = 1024\n",
            gold="[fleet]\nzone = south\ntier = gold\n[sessions]\nmax = 5\n",
        )


@pytest.fixture
def fleet(shared_fleet):
    yield shared_fleet
    for each in shared_fleet.api.items("/v1/sessions"):
        shared_fleet.api.call("DELETE", f"/v1/sessions/{each['id']}").expect(204)


def test_what_is_written_on_one_host_holds_on_all_and_is_sealed_in_etcd(fleet, servers):
    value = f"real-{secrets.token_hex(16)}"
    tenant = fleet.at("a").networked_tenant(max_concurrent=7)
    secret = {"value": value, "hosts": ["api.site.test"]}
    fleet.at("gold", tenant).call("PUT", f"{tenant.path}/secrets/KEY", secret).expect(204)

    session = fleet.at("b", tenant).allowing("api.site.test", secrets={"KEY": {}})
    session.curl('-H "Authorization: Bearer $KEY" https://api.site.test/echo')

    assert servers.requests[-1].headers["Authorization"] == f"Bearer {value}"
    shown = fleet.at("gold").call("GET", tenant.path).json
    assert (shown["max_concurrent"], shown["sessions"]) == (7, 1)
    stored = b"".join(path.read_bytes() for path in fleet.folder.glob("etcd/0/member/wal/*.wal"))
    assert tenant.name.encode() in stored and value.encode() not in stored
    fleet.at("a").call("DELETE", tenant.path).expect_problem(409, "invalid-state", "1 sessions")
    fleet.at("gold").call("DELETE", f"/v1/tokens/{tenant.token_id}").expect(204)
    session.call("GET").expect(401)
    fleet.api.call("DELETE", session.path).expect(204)
    fleet.at("a").call("DELETE", tenant.path).expect(204)
    fleet.at("b").call("GET", tenant.path).expect(404)


def test_a_limit_and_a_key_hold_across_hosts(fleet):
    tenant = fleet.api.tenant(max_concurrent=5)
    hosts = [fleet.at(name, tenant) for name in "ab" * 6]

    def create(client, key=None, **fields):
        return client.call("POST", "/v1/sessions", fields, {"Idempotency-Key": key})

    with ThreadPoolExecutor(len(hosts)) as pool:
        same = [each.expect(201).json["id"] for each in pool.map(create, hosts, ["k"] * 12)]
        others = list(pool.map(create, hosts))

    assert len(set(same)) == 1
    assert sorted(each.status for each in others) == [201] * 4 + [429] * 8
    for client in hosts[:2]:
        create(client, "k", timeout_s=9).expect_problem(409, "idempotency-conflict")


def test_spare_shares_are_called_back_from_a_host_that_does_not_use_them(fleet):
    tenant = fleet.api.tenant(max_concurrent=13)
    fleet.at("a", tenant).create()

    for _ in range(12):
        fleet.at("b", tenant).create()

    for name in "ab":
        refusal = fleet.at(name, tenant).call("POST", "/v1/sessions", {})
        refusal.expect_problem(429, "tenant-concurrency-exceeded", "13")


def test_the_balancer_weighs_by_room_and_goes_by_the_id(fleet):
    def served(name):
        return int(fleet.servers("hosts")[name]["stot"])

    roll, weights = fleet.roll("a"), fleet.servers("creates")
    session = fleet.at("b").create()
    before = {name: served(name) for name in roll}
    for _ in range(6):
        fleet.api.call("GET", session.path).expect(200)

    assert int(weights["gold"]["weight"]) < 10 < 200 < int(weights["a"]["weight"])
    assert {name: served(name) - before[name] for name in roll} == {"a": 0, "b": 6, "gold": 0}
    assert [each["zone"] for each in roll.values()] == ["north", "south", "south"]
    fleet.api.call("GET", "/v1/host").expect(400)
    assert fleet.api.call("GET", "/v1/host", None, {"Mayfly-Host": "Gold"}).json["host"] == "gold"
    assert fleet.at("a").call("GET", "/v1/host", None, {"Mayfly-Host": "b"}).json["host"] == "b"
    fleet.at("a").call("GET", "/v1/host", None, {"Mayfly-Host": "z"}).expect(404)
    forged = {"Mayfly-Peer": "0" * 64, "Authorization": None}
    fleet.at("a").call("POST", "/fleet/usage", {}, forged).expect(401)


def test_the_metrics_have_all_that_the_fleets_alerts_use(fleet):
    text = fleet.at("a").call("GET", "/metrics").body.decode()
    used = set(re.findall(r"mayfly_fleet_\w+", (CHECKOUT / "configs/alerts.yml").read_text()))

    assert used and used <= set(re.findall(r"^\w+", text, re.M))
    assert '\nmayfly_fleet_hosts{state="lost"} 0\n' in text


def test_a_create_that_one_host_refuses_is_retried_on_another(fleet):
    def retries():
        return sum(int(each["wretr"]) + int(each["wredis"]) for each in servers().values())

    def servers():
        return fleet.servers("creates")

    def has_retried():
        assert fleet.api.create().created["host"] == "b"
        return retries() > before

    before = retries()
    try:
        with fleet.unsteered():
            fleet.at("a").call("POST", "/v1/host/drain").expect(204)
            fleet.until(has_retried, "a create to come to the drained host")
        fleet.until(lambda: servers()["a"]["weight"] == "0", "the drain to reach HAProxy")
    finally:
        fleet.at("a").call("DELETE", "/v1/host/drain").expect(204)
        fleet.wait_for("a")


def test_a_tenant_stays_on_its_tier_and_low_priority_is_shed_first(fleet):
    low, normal = (fleet.api.tenant(tier="GOLD", priority=each) for each in ("low", "normal"))

    hosts = {fleet.at("a", low).create().created["host"], low.create().created["host"]}
    hosts |= {low.create().created["host"] for _ in range(2)}

    low.call("POST", "/v1/sessions", {}).expect_problem(503, "capacity-unavailable", "low priority")
    assert hosts == {normal.create().created["host"]} == {"gold"}
    assert fleet.at("gold").create().created["host"] in "ab"
    nowhere = fleet.api.tenant(tier="tin").call("POST", "/v1/sessions", {})
    nowhere.expect_problem(503, "capacity-unavailable", "tier tin")


@pytest.mark.parametrize("way", ["balancer", "other host"])
def test_streams_files_and_ports_pass_through(fleet, way):
    client = fleet.api if way == "balancer" else fleet.at("b")
    session = client.adopt(fleet.at("a").create(image="python").created)
    data = random.Random(1).randbytes(24 << 20)

    stream = session.stream(command="echo early; until [ -e go ]; do sleep 0.02; done; echo late")
    assert output_of([next(each for each in stream if each.name == "stdout")]) == b"early\n"
    session.file("PUT", "go", b"").expect(201)
    assert output_of(stream) == b"late\n"

    session.file("PUT", "a b+%", data).expect(201)
    session.file("PUT", "chunked", iter([data[:99], data[99:]])).expect(201)
    digest = hashlib.md5(data).hexdigest()
    assert session.shell("md5sum a* chunked") == f"{digest}  a b+%\n{digest}  chunked\n"
    assert (session.call("GET", "/files?path=/workspace/a%20b%2B%25").body == data) is True
    assert session.file("GET", "chunked", headers={"Range": "bytes=5-8"}).body == data[5:9]
    assert session.file("HEAD", "chunked").headers["Content-Length"] == str(len(data))
    session.call("PUT", "/files?path=/etc/x", data).expect_problem(403, "forbidden")
    stranger = fleet.at("b", fleet.api.tenant())
    stranger.call("GET", session.path).expect_problem(404, "not-found")

    upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
    assert "8000" in session.call("GET", "/ports/8000", None, upgrade).json["detail"]
    next(each for each in session.stream(argv=["python3", "-c", ECHO]) if each.name == "stdout")
    tunnel = client.send("GET", f"{session.path}/ports/8000", None, upgrade).sock
    with tunnel, tunnel.makefile("rb") as incoming, ThreadPoolExecutor(1) as pool:
        assert b" 101 " in list(iter(incoming.readline, b"\r\n"))[0]
        echoed = pool.submit(incoming.read)
        tunnel.sendall(data)
        tunnel.shutdown(socket.SHUT_WR)
        assert (echoed.result() == data) is True


def test_lists_cover_the_fleet_page_by_page(fleet):
    tenant = fleet.api.tenant()
    made = [fleet.at(name, tenant).create(labels={"n": "1 +"}).id for name in "abbaab"]
    fleet.at("a").create()

    def e2b_ids(order):
        ids, cursor = [], ""
        while cursor is not None:
            page = tenant.call("GET", f"/v2/sandboxes?limit=4&order={order}&nextToken={cursor}")
            ids += [each["sandboxID"] for each in page.expect(200).json]
            cursor = page.headers["X-Next-Token"]
        return ids

    for limit in 1, 4, 6:
        listed = tenant.items("/v1/sessions", limit=limit)
        assert [each["id"] for each in listed] == made
    assert len(tenant.call("GET", "/v1/sessions?label=n=1%20%2B").json["items"]) == 6
    assert e2b_ids("asc") == made == e2b_ids("desc")[::-1]
    records = tenant.audit(kind="session.created", limit=2)
    assert [(each["session"], each["recorded_by"]) for each in records] == list(zip(made, "abbaab"))
    one = tenant.call("GET", "/v1/sessions", None, {"Mayfly-Host": "b"}).json
    assert len(one["items"]) == 3 and "unanswered" not in one
    tenant.call("GET", "/v1/sessions?state=odd").expect_problem(400, "invalid-request", "state")
    tenant.call("GET", "/v1/sessions?cursor=7").expect_problem(400, "invalid-request", "cursor")

    verified = fleet.api.command(
        "audit", "verify", env=fleet.api.environment() | {"MAYFLY_HOST": "b"}
    )
    assert verified.returncode == 0, verified.stderr
    rows = fleet.api.command("host", "list", "--json").stdout.splitlines()
    assert [json.loads(row)["name"] for row in rows] == ["a", "b", "gold"]


def test_images_volumes_and_snapshots_reach_every_host_and_one_zone_first(fleet):
    north, south = fleet.at("a"), fleet.at("b")

    def staged(reference):
        states = [outcome(client, reference)["state"] for client in (north, south)]
        return states == ["ready"] * 2

    upload(north, "tools", "1", saying("one"))
    body = {"name": "tools", "version": "2", "source": "upload", "publish": False}
    south.call("POST", "/v1/images", body).expect(202)
    north.call("PUT", "/v1/images/tools@2/archive", saying("two")).expect(204)
    assert staged("tools@1") and staged("tools@2")

    assert fleet.api.command("image", "publish", "tools@2", "--zone", "North").returncode == 0
    assert (said(north, "tools"), said(south, "tools")) == ("two", "one")
    north.call("POST", "/v1/images/tools@2/publish").expect(204)
    assert said(south, "tools") == "two"
    north.call("POST", "/v1/images/tools@2/publish?zone=west").expect(400)

    north.call("PUT", "/v1/tenants/default/volumes/data", tar_of({"a": b"7"})).expect(201)
    first = north.create()
    first.shell("echo kept > note")
    snapshot = first.snapshot()["id"]
    assert snapshot in [each["id"] for each in south.items("/v1/snapshots")]
    assert south.create(snapshot=snapshot).shell("cat note") == "kept\n"
    fleet.until(lambda: b"mayfly_fleet_staging 0" in south.call("GET", "/metrics").body, "staging")
    assert south.create(volumes=[{"name": "data", "path": "/d"}]).shell("cat /d/a") == "7"


def test_e2bs_sdk_works_through_the_one_address(fleet, isolation, tmp_path):
    drive("commands", fleet.api.networked_tenant(), isolation, tmp_path)
