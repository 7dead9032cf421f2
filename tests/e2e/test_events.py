"""Sessions' lifecycles, as a stream and as webhooks."""

import itertools
import json
import subprocess

import pytest
from client import EventStream
from inspection import eventually
from node_scripts import node_command

pytestmark = pytest.mark.core

HOOK = "https://hooks.site.test/hook"


def follow(client, after=None, query=""):
    """Returns once the stream has its place."""
    sent = client.send("GET", f"/v1/events?{query}", None, {"Last-Event-ID": after})
    stream = EventStream(sent, has_numbers=False)
    assert next(stream).name == "position"
    return stream


def take(stream, count):
    return list(itertools.islice((each for each in stream if each.name != "position"), count))


def told(events):
    return [(each["type"].removeprefix("session."), each["data"]["session"]) for each in events]


def put_hook(client, tenant, url, name="main", **fields):
    return client.call("PUT", f"{tenant.path}/webhooks/{name}", {"url": url, **fields})


def posts_to(servers, path):
    return [each for each in servers.requests if each.path == path]


def test_a_stream_has_its_tenants_events_and_goes_on_after_a_restart(own_daemon):
    api = own_daemon()
    tenant, other = api.tenant(), api.tenant()
    tenant.create().delete()
    own, everyones = follow(tenant), follow(api)
    foreign, session = other.create(), tenant.create(labels={"run": "7"})
    session.shell("true")
    session.pause()

    before = take(own, 2)
    assert told(each.data for each in before) == [("created", session.id), ("paused", session.id)]
    assert before[0].name == "session.created" and before[0].data["data"]["tenant"] == tenant.name
    assert told([take(everyones, 1)[0].data]) == [("created", foreign.id)]
    session.resume()
    api.daemon.stop("KILL")
    api.daemon.start()
    session.delete()

    after = [each.data for each in take(follow(tenant, before[-1].id), 2)]
    assert told(after) == [("resumed", session.id), ("ended", session.id)]
    assert after[1]["data"]["reason"] == "deleted"
    history = [each.data for each in take(follow(tenant, query="since=2020-01-01"), 6)]
    assert history[2:] == [each.data for each in before] + after
    assert len({each["id"] for each in history}) == 6
    from_before_a_restore = f"{before[-1].id}000000"
    assert told([take(follow(tenant, from_before_a_restore), 1)[0].data]) == told(after[1:])
    tenant.call("GET", "/v1/events?after=nonsense").expect_problem(400, "invalid-request", "id")
    assert tenant.call("GET", f"/v1/events?tenant={other.name}").status in (403, 404)

    waiting = follow(tenant)
    api.call("DELETE", f"/v1/tokens/{tenant.token_id}").expect(204)
    assert take(waiting, 1) == []


def test_a_tenant_has_at_most_64_streams(api):
    tenant = api.tenant()
    streams = [follow(tenant) for _ in range(64)]

    tenant.call("GET", "/v1/events").expect_problem(429, "rate-limited", "64")

    for stream in streams:
        stream.close()
    eventually(lambda: tenant.call("GET", "/v1/events?since=x").status == 400, "room")


def test_webhooks_are_signed_ordered_and_tried_again(api, tenant, servers, tmp_path):
    secret = put_hook(tenant, tenant, f"{HOOK}?failures=2").expect(201).json["secret"]
    ends = tenant.command("webhook", "put", tenant.name, "ends", HOOK, "--type=session.ended")
    assert ends.returncode == 0 and "whsec_" in ends.stdout, ends.stderr
    api.tenant().create(image="shell").delete()
    session = tenant.create(image="shell")
    session.pause()
    session.delete()

    eventually(lambda: len(posts_to(servers, "/hook?failures=2")) >= 5, "the retries")
    eventually(lambda: posts_to(servers, "/hook"), "the other webhook")
    posts = posts_to(servers, "/hook?failures=2")
    kinds = ["created"] * 3 + ["paused", "ended"]
    assert told(json.loads(each.body) for each in posts) == [(each, session.id) for each in kinds]
    assert told(json.loads(each.body) for each in posts_to(servers, "/hook")) == [
        ("ended", session.id)
    ]
    assert len({each.headers["webhook-id"] for each in posts}) == 3

    def is_signed_with(key):
        requests = [{"body": each.body.decode(), "headers": dict(each.headers)} for each in posts]
        order = json.dumps({"secret": key, "requests": requests})
        command = node_command(tmp_path, "webhooks.mjs")
        return not subprocess.run(command, input=order, text=True, capture_output=True).returncode

    assert "secret" not in put_hook(tenant, tenant, HOOK).expect(200).json
    renewed = put_hook(tenant, tenant, HOOK, new_secret=True).expect(200).json["secret"]
    assert is_signed_with(secret) and not is_signed_with(renewed)
    assert "500" in tenant.audit(kind="webhook.failed")[0]["error"]
    assert secret not in f"{tenant.items(f'{tenant.path}/webhooks')}{tenant.audit()}"
    stored = f"grep -ls {renewed[6:30]!r} {api.daemon.state_dir}/mayfly.db*"
    assert api.daemon.host.attempt(stored)[1] == ""
    for name in "main", "ends":
        tenant.call("DELETE", f"{tenant.path}/webhooks/{name}").expect(204)


def test_what_a_webhook_has_missed_is_sent_after_a_restart(own_daemon, servers):
    api = own_daemon()
    tenant = api.tenant()
    put_hook(tenant, tenant, "https://nowhere.test/hook").expect(201)
    session = tenant.create()
    eventually(lambda: "error" in tenant.items(f"{tenant.path}/webhooks")[0], "the failure")

    api.daemon.stop("KILL")
    api.daemon.start()
    put_hook(tenant, tenant, HOOK).expect(200)

    eventually(lambda: servers.requests, "the event")
    assert told(json.loads(each.body) for each in servers.requests) == [("created", session.id)]
    eventually(lambda: "error" not in tenant.items(f"{tenant.path}/webhooks")[0], "its recovery")


def test_a_webhook_reaches_only_what_a_guest_could(api, tenant, servers):
    for url in "http://127.0.0.1/", "http://169.254.169.254/", "http://hooks.site.test:25/":
        put_hook(tenant, tenant, url).expect_problem(403, "egress-not-allowed")
    for url in "file:///etc/passwd", "https://me:word@hooks.site.test/", f"{HOOK}\r\nX: 1":
        put_hook(tenant, tenant, url).expect_problem(400, "invalid-request", "url")
    put_hook(tenant, tenant, HOOK, types=["exec.started"]).expect(400)
    servers.names["untrusted.test"] = "203.0.113.10"
    urls = {
        "private": "http://hooks.corp.test/hook",
        "own": f"http://hooks.own.test:{api.daemon.port}/healthz",
        "untrusted": "https://untrusted.test/hook",
        "redirected": "http://hooks.site.test/redirect?to=http://hooks.corp.test/hook",
    }
    for name, url in urls.items():
        put_hook(tenant, tenant, url, name).expect(201)

    tenant.create(image="shell")

    def errors():
        return {each["name"]: each.get("error") for each in tenant.items(f"{tenant.path}/webhooks")}

    eventually(lambda: all(errors().values()), "each to fail")
    assert "certificate" in errors()["untrusted"] and "302" in errors()["redirected"]
    assert "not reached" in errors()["private"] and "not reached" in errors()["own"]
    assert servers.addresses_reached() == {"203.0.113.10"} and not posts_to(servers, "/hook")
    at_once = [tenant.send("PUT", f"{tenant.path}/webhooks/{n}", {"url": HOOK}) for n in range(12)]
    assert sorted(tenant.receive(each).status for each in at_once) == [201] * 6 + [413] * 6
    put_hook(tenant, tenant, HOOK, "last").expect_problem(413, "too-large", "10")
    api.delete_sessions()
    api.call("DELETE", tenant.path).expect(204)


@pytest.mark.slow
def test_in_a_fleet_every_hosts_events_come_once(own_fleet, servers):
    fleet = own_fleet().join(h1="", h2="")
    tenant = fleet.api.tenant()
    put_hook(fleet.at("h1", tenant), tenant, HOOK).expect(201)
    fleet.until(lambda: fleet.at("h2", tenant).items(f"{tenant.path}/webhooks"), "the webhook")
    stream = follow(fleet.at("h1", tenant))

    def live_on(name):
        made = fleet.at(name, tenant).create()
        made.delete()
        return [("created", made.id), ("ended", made.id)]

    on_second, on_first = live_on("h2"), live_on("h1")

    first = take(stream, 1)
    events = [each.data for each in first + take(follow(fleet.at("h2", tenant), first[0].id), 3)]
    assert sorted(told(events)) == sorted(on_first + on_second)
    assert {each["data"]["host"] for each in events} == {"h1", "h2"}
    eventually(lambda: len(servers.requests) >= 4, "the webhooks")
    assert sorted(each.headers["webhook-id"] for each in servers.requests) == sorted(
        each["id"] for each in events
    )
    link = fleet.at("h1", tenant).call("POST", "/v1/sign-in/links").json
    for name, status in ("h2", 201), ("h1", 401):
        fleet.at(name).call("POST", "/v1/sign-in", {"code": link["code"]}).expect(status)
