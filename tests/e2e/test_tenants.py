"""Tenants, their tokens and their policies."""

import http.client
import json
import re
import time
from datetime import datetime, timedelta, timezone

import pytest
from archives import tar_of
from client import Api
from harness.shell import output_of
from inspection import eventually
from test_events import HOOK, put_hook
from test_images import upload

MIB = 1 << 20


def test_no_route_gives_one_tenant_anything_of_anothers(api):
    owner, stranger = api.tenant(), api.tenant()
    session = owner.create(image="shell", labels={"hush": "the owner's label"})
    upload(owner, "own", "1", tar_of({"a": b""}), source="upload-root")
    session.file("PUT", "diary", b"the owner's file").expect(201)
    exec_path = session.start(command="echo the owner output; sleep 999", stdin_open=True)
    snapshot = session.snapshot()
    hook = put_hook(owner, owner, HOOK, types=["session.paused"]).expect(201).json
    before = api.call("GET", owner.path).json, session.read()
    values = {
        "secret": "KEY",
        "context": "bash",
        "port": "80",
        "volume": "v",
        "webhook": "main",
        "image": f"{owner.name}~own@1",
        "entry*": "a.test",
        "id": session.id,
        "exec_id": exec_path.split("/")[-1],
        "path*": "diary",
        "name": owner.name,
        "snapshot": snapshot["id"],
    }
    queries = {"tenant": owner.name, "session": session.id, "label": "hush=the+owner's+label"}
    bodies = {
        "/v1/sessions": {"tenant": owner.name},
        "/v1/images": {"name": "a", "version": "1", "source": "upload", "tenant": owner.name},
        "/v1/sessions/{id}/previews": {"port": 80},
        "/v1/tenants/{name}/webhooks/{webhook}": {"url": f"{HOOK}/stolen"},
        "/v1/sessions/{id}/exec": {"command": "rm diary"},
        "/v1/sessions/{id}/execs/{exec_id}/signal": {"signal": "KILL"},
    }
    routes = json.loads(output_of([api.daemon.program, "--print-routes"]))
    routes = [route for route in routes if route["dialect"] == "mayfly"]
    assert len(routes) > 25

    for route in routes:
        given = {**values, "id": owner.token_id} if "/tokens/" in route["path"] else values
        path = re.sub(r"{(.*?)}", lambda name: given[name[1]], route["path"])
        body = bodies.get(route["path"]) if route["method"] in ("POST", "PUT") else None
        filters = [f"{name}={queries[name]}" for name in route["query"].split() if name in queries]
        # That stream has no end. test_events.py shows whose events it has.
        for query in filters if path == "/v1/events" else ["", *filters]:
            reply = stranger.call(route["method"], f"{path}?{query}", body)

            is_the_owners = (
                "{id}" in route["path"]
                and "/sessions/" in path
                or re.search("/secrets|/volumes|/snapshots/|/webhooks", path)
                or (route["method"], path) == ("GET", owner.path)
                or ("/images/" in path and route["access"] != "admin")
            )
            if is_the_owners or body or "tenant=" in query:
                reply.expect_problem(404, "not-found")
            elif route["path"] == "/openapi.json":
                reply.expect(200)
            elif (route["method"], path) == ("POST", "/v1/sign-in"):
                reply.expect_problem(400, "invalid-request", '"code"')
            elif route["access"] in ("admin", "metrics"):
                reply.expect_problem(403, "forbidden")
            else:
                text = reply.expect(201 if path == "/v1/sign-in/links" else 200).body.decode()
                assert not any(word in text for word in (owner.name, session.id, "owner")), route

    assert (api.call("GET", owner.path).json, session.read()) == before
    assert session.call("GET", exec_path).json["state"] == "running"
    assert owner.items("/v1/snapshots") == [snapshot]
    assert [each["url"] for each in owner.items(f"{owner.path}/webhooks")] == [hook["url"]]
    assert session.file("GET", "diary").body == b"the owner's file"
    session.delete()
    stranger.call("GET", session.path).expect_problem(404, "not-found")
    assert stranger.items("/v1/sessions", state="terminated") == []


@pytest.mark.core
def test_each_role_has_its_own_routes(api):
    tenant, watcher = api.tenant(), api.with_token(role="Metrics")
    session = tenant.create(image="shell")

    session.call("GET", "/console").expect_problem(403, "forbidden", "admin")
    watcher.call("GET", "/metrics").expect(200)
    for path in "/v1/sessions", session.path, "/v1/audit", "/v1/images", "/v1/host":
        watcher.call("GET", path).expect_problem(403, "forbidden")
    assert api.with_token(role="admin").call("GET", session.path).json["tenant"] == tenant.name


@pytest.mark.core
def test_a_token_with_two_tenants_names_the_one_that_it_means(api):
    first, second, third = api.tenant(), api.tenant(), api.tenant()
    both = api.with_token(tenants=[first.name, second.name.upper()])

    both.call("POST", "/v1/sessions").expect_problem(400, "invalid-request", '"tenant"')
    ids = [both.create(tenant=each.name, image="shell").id for each in (first, second)]
    third.create(image="shell")

    assert [item["id"] for item in both.items("/v1/sessions")] == ids
    assert [item["id"] for item in both.items("/v1/sessions", tenant=second.name)] == ids[1:]


@pytest.mark.core
def test_idempotency_keys_are_each_tenants_own(api):
    key = {"Idempotency-Key": "the same"}

    replies = [api.tenant().call("POST", "/v1/sessions", {"image": "shell"}, key) for _ in "ab"]

    assert len({api.adopt(reply.expect(201).json).id for reply in replies}) == 2


@pytest.mark.core
def test_a_token_is_shown_once_and_stored_nowhere(api, host):
    tenant = api.tenant()
    tenant.call("GET", "/v1/sessions").expect(200)

    (listed,) = [item for item in api.items("/v1/tokens") if item["id"] == tenant.token_id]

    assert (listed["role"], listed["tenants"]) == ("tenant", [tenant.name])
    assert tenant.token not in str(listed) + str(api.audit(tenant=tenant.name))
    places = f"{api.daemon.state_dir}/mayfly.db* {api.daemon.log}"
    assert host.attempt(f"grep -l {tenant.token} {places}") == (1, "")
    assert host.attempt(f"grep -l {tenant.token_id} {places}")[0] == 0


@pytest.mark.core
def test_revoking_a_token_cuts_off_its_streams_at_once(api):
    tenant = api.tenant()
    stream = tenant.create(image="shell").stream(command="sleep 999")
    next(stream)

    api.call("DELETE", f"/v1/tokens/{tenant.token_id}").expect(204)

    tenant.call("GET", "/v1/sessions").expect_problem(401, "unauthorized")
    with pytest.raises(http.client.IncompleteRead):
        stream.response.read()
    api.call("DELETE", f"/v1/tokens/{tenant.token_id}").expect_problem(404, "not-found")


@pytest.mark.core
def test_a_token_expires(api):
    soon = datetime.now(timezone(timedelta(hours=-7))) + timedelta(seconds=2)
    brief = api.with_token(role="admin", expires_at=soon.isoformat())
    brief.call("GET", "/v1/host").expect(200)

    eventually(lambda: brief.call("GET", "/v1/host").status != 200, "its end")

    assert time.time() >= soon.timestamp()
    brief.call("GET", "/v1/host").expect_problem(401, "unauthorized", "expired")


@pytest.mark.core
def test_the_first_token_can_be_revoked_and_replaced(own_daemon):
    api = own_daemon("[pool]\nmax = 0\n")
    daemon, second, old = api.daemon, api.with_token(role="admin"), api.daemon.token
    api.call("DELETE", f"/v1/tokens/{api.items('/v1/tokens')[0]['id']}").expect(204)

    daemon.stop()
    daemon.launch()
    daemon.wait_until_serving()
    api.call("GET", "/v1/host").expect(401)
    assert "admin.token is revoked" in daemon.log_text()
    daemon.stop()
    daemon.host.run(f"rm {daemon.state_dir}/admin.token")
    daemon.start()

    assert len(api.items("/v1/tokens")) == len(second.items("/v1/tokens")) == 2
    Api(daemon, old).call("GET", "/v1/host").expect(401)


@pytest.mark.core
def test_a_policy_reads_back_as_it_can_be_put(api):
    tenant = api.tenant(max_concurrent=3, abuse={"mining": "Report"})

    shown = api.call("GET", tenant.path).expect(200).json

    assert (shown["max_concurrent"], shown["abuse"]["mining"]) == (3, "report")
    assert {"python", "shell"} <= set(shown["images"]) and shown["network"]["allow"] == []
    assert (shown["abuse"]["exhaustion"], shown["flagged"]) == ("report", False)
    assert shown in api.items("/v1/tenants", limit=2)
    again = api.call("PUT", tenant.path, shown).expect(200).json
    assert shown.pop("given") == ["max_concurrent", "abuse"] and "images" in again.pop("given")
    assert again == shown
    assert api.call("PUT", tenant.path, {}).json["max_concurrent"] == 100


@pytest.mark.core
@pytest.mark.parametrize(
    "method, path, body, mentions",
    [
        ("PUT", "tenants/a%20b", {}, "letters"),
        ("PUT", "tenants/" + "a" * 64, {}, "63"),
        ("PUT", "tenants/a", {"max_concurent": 1}, '"max_concurent"'),
        ("PUT", "tenants/a", {"sizes": ["huge"]}, "huge"),
        ("PUT", "tenants/a", {"abuse": {"mining": "ban"}}, '"kill", "report" or "off"'),
        ("PUT", "tenants/a", {"defaults": {"sise": "tiny"}}, '"defaults.sise"'),
        ("POST", "tokens", {}, '"tenants"'),
        ("POST", "tokens", {"tenants": ["ghost"]}, "ghost"),
        ("POST", "tokens", {"role": "admin", "tenants": ["default"]}, '"tenants"'),
        ("POST", "tokens", {"role": "admin", "expires_at": "2030-02-30"}, '"expires_at"'),
        ("POST", "tokens", {"role": "admin", "expires_at": "2001-01-01"}, "past"),
    ],
)
def test_a_bad_tenant_or_token(api, method, path, body, mentions):
    api.call(method, f"/v1/{path}", body).expect_problem(400, "invalid-request", mentions)


@pytest.mark.core
def test_a_deleted_tenant_leaves_nothing_to_the_next_of_its_name(api):
    old = api.tenant()
    session = old.create(image="shell")
    api.call("DELETE", old.path).expect_problem(409, "invalid-state", "1 sessions")
    api.delete_sessions()
    api.call("DELETE", old.path).expect(204)

    api.call("PUT", old.path).expect(201)
    new = api.with_token(tenants=[old.name])

    old.call("GET", "/v1/sessions").expect_problem(401, "unauthorized")
    new.call("GET", session.path).expect_problem(404, "not-found")
    assert [item["kind"] for item in new.audit()] == ["tenant.created", "token.created"]
    assert len(api.audit(session=session.id)) == 2
    api.call("DELETE", "/v1/tenants/default").expect_problem(409, "invalid-state")


@pytest.mark.core
def test_a_policy_bounds_a_create_and_fills_it_in(api):
    tenant = api.tenant(
        images=["Shell"],
        sizes=["tiny"],
        max_timeout_s=100,
        max_idle_timeout_s=90,
        limits={"disk_bytes": 64 * MIB, "cpu_s": 50},
        defaults={"env": {"A": "hush", "B": "b"}, "user": "root", "limits": {"cpu_s": 40}},
    )

    def refused(status, slug, mentions, **fields):
        tenant.call("POST", "/v1/sessions", fields).expect_problem(status, slug, mentions)

    refused(400, "image-not-approved", "it has shell@", image="python")
    refused(403, "forbidden", "it has tiny", size="large")
    refused(403, "forbidden", "at most 100", timeout_s=101)
    refused(403, "forbidden", "idle_timeout_s", idle_timeout_s=91)
    refused(403, "forbidden", "limits.disk_bytes", limits={"disk_bytes": 65 * MIB})
    session = tenant.create(env={"B": "own"}, idle_timeout_s=0, limits={"processes": 512})

    shown, limits = session.created, session.created["limits"]
    assert (shown["size"], shown["timeout_s"], shown["idle_timeout_s"]) == ("tiny", 100, 90)
    assert (limits["disk_bytes"], limits["cpu_s"]) == (64 * MIB, 40)
    assert session.shell("echo $A $B $USER") == "hush own root\n"
    assert [image["name"] for image in tenant.items("/v1/images")] == ["shell"]
    assert "hush" not in str(tenant.audit())


def test_a_tenant_can_require_kvm(api, isolation):
    reply = api.tenant(require_kvm=True).call("POST", "/v1/sessions", {"image": "shell"})

    if isolation == "kvm":
        api.adopt(reply.expect(201).json)
    else:
        reply.expect_problem(501, "not-supported", "require_kvm")


@pytest.mark.core
def test_the_command_manages_tenants_and_tokens(api):
    made = api.command("tenant", "put", "Acme", "-", input='\ufeff{"max_concurrent": 7}\r\n')
    token = json.loads(api.command("token", "create", "--tenant=acme", "--name", "ci\x1b").stdout)

    assert json.loads(made.stdout) == json.loads(api.command("tenant", "show", "acme").stdout)
    assert re.search(r"^acme +0 +7 +false", api.command("tenant").stdout, re.M)
    assert re.search(
        rf'{token["id"]} +tenant +\["acme"\] +"ci\\u001B"', api.command("token").stdout
    )
    refused = Api(api.daemon, token["token"]).command("audit", "verify")
    assert refused.returncode == 125 and "admin" in refused.stderr
    assert api.command("token", "revoke", token["id"]).returncode == 0
    assert api.command("tenant", "delete", "acme").returncode == 0
    assert "expected: mayfly tenant delete TENANT" in api.command("tenant", "delete").stderr


@pytest.mark.core
def test_no_slip_resets_a_policy_in_silence(api):
    tenant = api.tenant(max_concurrent=7, images=["shell"], limits={"cpu_s": 9, "processes": 99})
    before = api.call("GET", tenant.path).json

    piped = api.command("tenant", "put", tenant.name, input='{"max_concurrent": 5}')
    bare = api.command("tenant", "put", tenant.name)

    assert piped.returncode != 0 and "end the command with -" in piped.stderr
    assert bare.returncode != 0 and "has a policy" in bare.stderr
    assert api.command("tenant", "put", tenant.name, "-", input="").returncode != 0
    api.call("PUT", tenant.path, b" \n").expect_problem(400, "invalid-request", "send {}")
    assert api.call("GET", tenant.path).json == before

    less = '{"max_concurrent": 5, "limits": {"cpu_s": 9}}'
    done = api.command("tenant", "put", tenant.name, "-", input=less)
    assert done.returncode == 0 and json.loads(done.stdout)["dropped"] == [
        "images",
        "limits.processes",
    ]
    assert "lacks images" in done.stderr


@pytest.mark.core
def test_a_policy_that_could_make_no_session_is_refused(api):
    for policy, mentions in [
        ({"images": ["shell", "pyhton"]}, '"pyhton" matches no image'),
        ({"images": ["shell"], "defaults": {"image": "python"}}, '"python" matches no image'),
        ({"sizes": ["tiny"], "defaults": {"size": "large"}}, "large"),
        ({"max_timeout_s": 5, "defaults": {"timeout_s": 6}}, "timeout_s"),
    ]:
        refused = api.call("PUT", "/v1/tenants/never-made", policy)
        refused.expect_problem(400, "invalid-request", mentions)


@pytest.mark.core
@pytest.mark.parametrize("limit", ["max_timeout_s", "max_exec_timeout_s", "max_lifetime_s"])
def test_the_commands_own_timeouts_fit_the_policy(api, limit):
    tenant = api.tenant(**{limit: 300})

    done = tenant.command("run", "--image", "shell", "--", "echo", "hi")

    assert (done.returncode, done.stdout) == (0, "hi\n")


@pytest.mark.core
def test_a_tenant_reads_its_own_policy_but_not_how_abuse_is_found(api):
    client = api.tenant(max_concurrent=7, abuse={"mining_duration_s": 99})
    api.tenant()

    own = json.loads(client.command("tenant", "show").stdout)

    assert (own["name"], own["max_concurrent"]) == (client.name, 7)
    assert client.items("/v1/tenants") == [own] == [client.call("GET", client.path).json]
    assert set(api.call("GET", client.path).json) - set(own) == {"abuse", "flagged", "flag"}
    client.call("PUT", client.path, own).expect_problem(403, "forbidden")
    assert "name one" in api.command("tenant", "show").stderr
