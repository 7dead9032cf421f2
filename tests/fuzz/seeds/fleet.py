"""What etcd and other hosts tell the host h1, as fuzz_fleet.c reads it. It knows a host b."""

import runpy
from pathlib import Path

core = runpy.run_path(str(Path(__file__).with_name("core.py")))
ask, steps, text, CREATE, WAIT = map(core.get, ("ask", "steps", "text", "CREATE", "WAIT"))

ELSEWHERE = "/v1/sessions/b-aaaaaaaaaaaaaaaaaaaa"
RECORD = {"url": "http://127.0.0.1:7411", "id": "x", "zone": "z", "tier": "default", "cpu": "c"}
REPORT = {"open": True, "draining": False, "room": 9, "sessions": 1}
PLACE = {"host": "b", "epoch": 1, "tenant": "default", "parked": False}
PARKED = {**PLACE, "parked": True, "like": {"tier": "default"}, "expires_us": 9}
KEYED = ask("POST /v1/sessions", "", "Idempotency-Key: $S")
TUNNEL = ask(f"GET {ELSEWHERE}/ports/80", "", "Connection: Upgrade", "Upgrade: tcp")


def put(key, value=""):
    return f"k{key}\n{text(value)}"


def lie(subject, reply=""):
    return f"l{subject}\n{text(reply)}"


def send(subject, more=""):
    return f"s{subject}\n{text(more)}"


def raw(status, *headers, body=""):
    return "\r\n".join([f"HTTP/1.1 {status} x", *headers, "", text(body)])


def kv(key, value):
    revisions = {"create_revision": "1", "mod_revision": "$R"}
    return {"key": f"`mayfly/f/{key}`", "value": f"`{text(value)}`", **revisions}


def outcome(succeeded, *parts):
    responses = [{"response_range": {"kvs": each}} for each in parts]
    return {"header": {"revision": "$R"}, "succeeded": succeeded, "responses": responses}


def event(folder, **fields):
    return send(f"f/{folder}/", text({"result": fields}) + "\n")


def call(subject, **body):
    return ask(f"POST /fleet/{subject}", body, "Mayfly-Peer: $P")


def page(*marks):
    items = [{"id": mark, "sandboxID": mark} for mark in marks]
    return {"items": items, "marks": marks, "times": marks, "more": True}


def from_etcd():
    hosts, lost = ask("GET /v1/hosts?limit=2"), {**RECORD, "lost_us": 1}
    yield put("members/roll/c", RECORD), put("members/reports/c", REPORT), hosts
    yield put("members/reports/b"), lie("ping", {"host": "b"}), WAIT, WAIT, WAIT, WAIT, hosts
    yield put("members/roll/b", lost), ask(f"GET {ELSEWHERE}"), ask("DELETE /v1/hosts/b"), WAIT
    yield CREATE, put("members/roll/h1", lost), WAIT, WAIT, CREATE
    yield put("format", {"version": 2, "key": "k"}), put("members/roll/h1", RECORD), WAIT, CREATE
    yield lie("keepalive", {"result": {"TTL": "0"}}), lie("grant", {"ID": "8"}), WAIT, CREATE
    yield lie("keepalive", raw(503, "Content-Length: 13", body={"error": "x"})), WAIT, KEYED
    yield (
        lie(
            "f/format",
            outcome(True, [kv("format", {"version": 1})], [kv("members/roll/h1", RECORD)], []),
        ),
        put("members/roll/h1"),
        WAIT,
    )
    yield event("members", events=[{"kv": kv("members/roll/c", RECORD)}]), hosts
    yield event("places", events=[{"kv": kv("places/b-a", PLACE)}, {"type": "DELETE"}]), WAIT
    yield event("catalog", events=[{"kv": kv("catalog/tenants/t", "x")}], canceled=True), WAIT
    yield (
        lie("range mayfly/f/places", {"kvs": [kv("places/b-a", PLACE)], "more": True}),
        event("places", compact_revision="2"),
        WAIT,
    )
    stray = kv("x", 1)
    yield event("places", events=[{"kv": stray}]), lie(
        "shares/", outcome(True, [], [stray])
    ), CREATE
    yield put("catalog/mark"), WAIT, put("catalog/tokens/x", "AAAA"), WAIT
    yield lie("catalog/", outcome(False)), ask("PUT /v1/tenants/t", {}), WAIT
    yield ask("PUT /v1/tenants/t", {}), ask("DELETE /v1/tenants/t")
    yield put("shares/1/b", "999"), put("shares/1/c", "1"), put("shares/9/h1", "1"), WAIT, CREATE
    yield put("shares/9/h1", "1"), put("members/roll/h1"), WAIT, WAIT
    for succeeded in True, False:
        shares = [kv("shares/1/h1", "3"), kv("shares/1/b", "99999")]
        told = lie("shares/", outcome(succeeded, shares, shares))
        yield told, call("recall", tenant="default"), CREATE, CREATE
    yield lie("f/shares/", outcome(True, [kv("shares/1/h1", "1")])), put("members/roll/h1"), WAIT
    for holder in "b", "c", "A" * 80:
        row = {"fingerprint": "f", "result": "{}", "created": 1}
        held = lie("keys/", outcome(False, [kv("keys/k", holder)]))
        yield CREATE, held, lie("/fleet/key", {"row": row}), KEYED
    for place in PLACE, PARKED, {**PLACE, "ended": "deleted", "ended_us": 1}:
        for host in "b", "c", "h1":
            placed = {**place, "host": host}
            yield put("places/c-a", placed), put("parked/c-a", "AAAA"), WAIT, ask(
                "GET /v1/sessions/c-a"
            )
        yield CREATE, put("places/$S", place), ask("GET /v1/sessions/$S"), WAIT


def from_hosts():
    for path in "/v1/sessions", "/v1/audit", "/v2/sandboxes":
        lies = lie(path, page("1", "3")), lie(path, page("2"))
        yield *lies, ask(f"GET {path}?limit=2&cursor=b.1_h1.2&order=asc")
        yield CREATE, ask(f"GET {path}?limit=1", "", "Mayfly-Peer: $P")
    problem = text({"type": "t", "status": 404, "detail": "d"})
    refusal = raw(404, f"Content-Length: {len(problem)}", body=problem)
    yield lie("/v1/s", refusal), lie("/v1/s", refusal), ask("GET /v1/sessions")
    yield lie("usage", {"default": {"sessions": 1, "paused": 2}}), ask("GET /v1/tenants/default")
    yield lie("usage"), ask("DELETE /v1/tenants/default")
    headers = "Content-Type: text/plain", "X-Request-Id: r", "Location: /a", "Connection: close"
    for reply in refusal, raw(204), raw(200, *headers, body="a"), "":
        yield lie("/b-", reply), ask(f"PUT {ELSEWHERE}/files/a?mode=1", "abc"), send("/b-")
        yield lie("/b-", reply), TUNNEL, send("/b-")
    chunked = raw(200, "Transfer-Encoding: chunked", body="1\r\na\r\n")
    yield lie("/b-", chunked), ask(f"POST {ELSEWHERE}/exec", {}), send("/b-", "0\r\n\r\n")
    yield lie("/b-", raw(101, body="a")), TUNNEL, "Tb", send("/b-", "c"), "E", send("/b-")
    yield (ask("GET /v1/host", "", "Mayfly-Host: B", "Mayfly-Hops: 2"),)
    yield ask("PUT /v1/tenants/default", {"tier": "other"}), CREATE
    yield CREATE, *map(call, ("ping", "parcels", "usage"))
    yield call("catalog", revision=999999), WAIT, WAIT
    yield CREATE, KEYED, call("key", tenant="default", key="$S")
    yield put("places/b-a", PARKED), call("take", id="b-a", revision=1, must_fit=True)
    summary = {"id": "s", "tenant": "default", "kind": "workspace", "image": "python@1"}
    for row in {"summary": summary, "expires_us": 2**62, "number": 1}, {"tenant": "default"}:
        news = call("news", table="snapshots", key="s", row=row)
        yield news, ask("GET /v1/snapshots"), call("news", table="snapshots", key="s")


def for_fleet():
    return [steps(*each) for each in (*from_etcd(), *from_hosts())]
