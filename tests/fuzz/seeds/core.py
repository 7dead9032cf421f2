"""Conversations with a core, as core.c reads them."""

import json
from struct import pack

REPLY, REFUSAL, DATA, END, BEAT, START, STDOUT, STDERR, RESULT, ERROR, GAP, EXIT = "BCDEFGHIJKLM"
SESSION = "/v1/sessions/$S"
EXEC = f"{SESSION}/execs/$X"
AS_JSON = "Accept: application/json"
HANG_UP, WAIT = "H\0", "W\3"
ENTRY = {
    "name": "a",
    "path": "/a",
    "mode": 0o100644,
    "size": 1,
    "modified_us": 1,
    "owner": "user",
    "group": "user",
    "target": "/b",
    "metadata": {"k": "v"},
}


def text(value):
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def ask(line, body="", *headers, step="Q"):
    return "\n".join([step + line, *headers, "", text(body)])


def frame(kind, value=""):
    return "F" + kind + text(value)


def packet(peer, operation, **fields):
    return peer + text({"op": operation, **fields})


def steps(*parts):
    return "\n%".join(parts).encode("latin-1")


CREATE = ask("POST /v1/sessions")
READY = frame(REPLY, {})
NETWORK = {"mode": "allow_list", "allow": ["*.test", "x.example:7000"]}
SECRET = {
    "value": "a-long-value",
    "hosts": ["key.test"],
    "header": "X-Key",
    "methods": ["GET"],
    "paths": ["/v1/"],
}
ENDING = {
    "exit_code": 137,
    "signal": 9,
    "oom_killed": True,
    "context_restarted": True,
    "artifacts": [{"path": "a", "size": 1}],
}
EVENTS = [
    READY,
    frame(START, {"pid": 7, "cell": 1}),
    frame(STDOUT, "out"),
    frame(BEAT),
    frame(STDERR, "\xff"),
    frame(RESULT, {"data": {"text/plain": "'a'", "application/json": "[1]"}, "is_value": True}),
    frame(ERROR, {"name": "E", "value": "v", "traceback": "t"}),
    frame(GAP, {"reason": "limit", "bytes": 1}),
    frame(EXIT, ENDING),
]
ITEM = {
    "id": "a" * 16,
    "name": "main",
    "language": "python",
    "cwd": "/",
    "pid": 7,
    "exit_code": 0,
    "argv": ["ls"],
    "command": "ls",
    "env": {"A": "b"},
    "tag": "t",
}
ITEMS = frame(REPLY, {"items": [ITEM, ITEM]})
FILE = [
    frame(REPLY, {"type": "file", "size": 9, "start": 1, "length": 2, "mode": 420}),
    frame(DATA, "ab"),
    frame(END),
]
RUN = ask(f"POST {SESSION}/exec", {"command": "ls"})
PAUSE, RESUME = ask(f"POST {SESSION}/pause"), ask(f"POST {SESSION}/resume")
# The agent is first asked whether it knows the key.
BEGUN = (
    ask(f"POST {SESSION}/exec", {"argv": ["ls"], "background": True}, "Idempotency-Key: $S"),
    frame(REFUSAL, {"errno": 2}),
    READY,
)
CHANGE = frame(DATA, {"type": "created", "path": "a", "entry": ENTRY})

# Each needs a session, and has what an honest agent would answer.
OPERATIONS = [
    (RUN, *EVENTS),
    (
        ask(f"POST {SESSION}/exec", {"code": "1", "language": "python", "context": "a"}, AS_JSON),
        *EVENTS,
    ),
    (*BEGUN, ask(f"GET {EXEC}?wait_s=1"), READY, frame(END)),
    (*BEGUN, ask(f"GET {EXEC}/events", "", "Last-Event-ID: 1"), *EVENTS),
    (*BEGUN, ask(f"POST {EXEC}/stdin?close=true", "abc"), READY, READY),
    (*BEGUN, ask(f"POST {EXEC}/signal", {"signal": "INT"}), READY),
    (*BEGUN, ask(f"POST {EXEC}/resize", {"rows": 1, "cols": 2}), READY),
    (ask(f"GET {SESSION}/execs?limit=1"), ITEMS),
    (ask(f"GET {SESSION}/contexts"), ITEMS),
    (ask(f"GET {SESSION}/contexts/main"), ITEMS),
    (ask(f"POST {SESSION}/contexts/main/restart"), READY),
    (ask(f"GET {SESSION}/files/a", "", "Range: bytes=1-2"), *FILE),
    (ask(f"GET {SESSION}/files/a", "", "Range: bytes=-2"), frame(REPLY, {"type": "file"})),
    (
        ask(f"GET {SESSION}/files?path=/", "", "Accept: application/x-tar"),
        frame(REPLY, {"type": "tar"}),
        *FILE[1:],
    ),
    (
        ask(f"GET {SESSION}/files/?limit=9"),
        frame(REPLY, {"type": "listing", "items": [["a", 16877, 1, 2]], "next": "a"}),
    ),
    (ask(f"PUT {SESSION}/files/a%20b?mode=755&user=root", "abc"), READY, READY),
    (ask(f"DELETE {SESSION}/files/a?recursive=true"), frame(REPLY, {"type": "removed"})),
    (ask(f"GET {SESSION}/watch/?recursive=true"), frame(BEAT), READY, CHANGE, frame(BEAT)),
    (
        ask(f"GET {SESSION}/ports/80", "", "Connection: Upgrade", "Upgrade: tcp"),
        READY,
        "Tab",
        frame(DATA, "c"),
        frame(END),
        "E",
        READY,
    ),
]


def call(name, body, step="Q"):
    kind = "connect+json" if step == "C" else "json"
    return ask(
        f"POST /{name}",
        body,
        f"Content-Type: application/{kind}",
        "Authorization: Basic dXNlcjo=",
        step=step,
    )


def input_stream(*messages):
    framed = (pack(">BI", 0, len(text(each))).decode("latin-1") + text(each) for each in messages)
    kind = "Content-Type: application/connect+json"
    return ask("POST /process.Process/StreamInput", "".join(framed), kind)


PROCESS = {"process": {"pid": 7}}
COMMAND = {"cmd": "/bin/bash", "args": ["-l", "-c", "ls"], "envs": {"A": "b"}, "cwd": "/"}
PART = '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nabc\r\n'
DESCRIBED = frame(REPLY, {"entry": ENTRY})
E2B_OPERATIONS = [
    (call("process.Process/Start", {"process": COMMAND, "tag": "t", "stdin": False}, "C"), *EVENTS),
    (
        call(
            "process.Process/Start",
            {"process": {"cmd": "sh"}, "pty": {"size": {"rows": 1, "cols": 1}}},
            "C",
        ),
        *EVENTS[:4],
    ),
    (call("process.Process/Connect", PROCESS, "C"), ITEMS, *EVENTS),
    (call("process.Process/List", {}), ITEMS),
    (
        call("process.Process/SendInput", {**PROCESS, "input": {"stdin": "YQ=="}}),
        ITEMS,
        READY,
        READY,
    ),
    (call("process.Process/CloseStdin", {"process": {"tag": "t"}}), ITEMS, READY, READY),
    (call("process.Process/SendSignal", {**PROCESS, "signal": "SIGNAL_SIGKILL"}), ITEMS, READY),
    (
        call("process.Process/Update", {**PROCESS, "pty": {"size": {"rows": 1, "cols": 1}}}),
        ITEMS,
        READY,
    ),
    *(
        (call(f"filesystem.Filesystem/{name}", {"path": "a"}), DESCRIBED)
        for name in ("Stat", "MakeDir", "Remove", "Other")
    ),
    (call("filesystem.Filesystem/Move", {"source": "a", "destination": "~/b"}), DESCRIBED),
    (
        call("filesystem.Filesystem/ListDir", {"path": "a", "depth": 2}),
        READY,
        frame(DATA, ENTRY),
        frame(END),
    ),
    (
        call("filesystem.Filesystem/WatchDir", {"path": "a", "includeEntry": True}, "C"),
        READY,
        CHANGE,
        frame(BEAT),
    ),
    (call("filesystem.Filesystem/CreateWatcher", {"path": "a", "recursive": True}), READY),
    *(
        (call(f"filesystem.Filesystem/{name}", {"watcherId": "a"}), READY, CHANGE, frame(END))
        for name in ("GetWatcherEvents", "RemoveWatcher")
    ),
    (input_stream({"start": PROCESS}, {"data": {"input": {"stdin": "YQ=="}}}), ITEMS, READY, READY),
    (ask("GET /files?path=a&username=root"), *FILE),
    (
        ask(
            "POST /files?path=a",
            "abc",
            "Content-Type: application/octet-stream",
            "X-Metadata-K: v",
            "Content-Encoding: gzip",
        ),
        READY,
        DESCRIBED,
    ),
    (
        ask("POST /files", PART * 2 + "--b--\r\n", "Content-Type: multipart/form-data; boundary=b"),
        *[READY, DESCRIBED] * 2,
    ),
    (ask("POST /execute", {"code": "1", "language": "js", "env_vars": {"A": "b"}}), *EVENTS),
    (ask("POST /execute", {"code": "1", "context_id": "a"}), *EVENTS[:3], "Ex", frame(BEAT)),
    (ask("POST /contexts", {"language": "python", "cwd": "/"}), frame(REPLY, ITEM)),
    (ask("GET /contexts"), ITEMS),
    (ask("DELETE /contexts/a"), READY),
]


def raw_frame(kind, data):
    return (pack("<IIQ", len(data), ord(kind) % 16, 0) + data.encode()).decode("latin-1")


def networked(**fields):
    return ask("POST /v1/sessions", {"network": NETWORK, **fields})


def for_agent():
    refusal = frame(REFUSAL, {"errno": 2, "detail": "no"})
    for operation in OPERATIONS + E2B_OPERATIONS:
        yield steps(CREATE, *operation)
        yield steps(CREATE, *operation[:-1], refusal)
        yield steps(CREATE, *operation[:2], PAUSE, WAIT, RESUME, *operation[2:])
    for operation in E2B_OPERATIONS[0], E2B_OPERATIONS[1]:
        first = operation[0].replace("\n\n", f"\nMayfly-Pick-Up: {'a' * 16}:1:0\n\n", 1)
        yield steps(CREATE, first, READY, *EVENTS[2:])
    yield steps(CREATE, *BEGUN[:2], frame(REPLY, {"start_error": 2}))
    for operation in OPERATIONS:
        yield steps(CREATE, *operation[:2], HANG_UP, WAIT)
    report = ask(f"POST {SESSION}/exec", {"command": "ls"}, AS_JSON)
    for run in RUN, report:
        yield steps(CREATE, run, READY, "MH\xff", "MIa", "MHa", "MHa", EVENTS[-1])
        yield steps(CREATE, run, READY, "W\x06", frame(BEAT), "E", frame(BEAT), "W\x20")
        yield steps(CREATE, run, READY, "K\1\0\0\0\2\0\0\0stopped")
        yield steps(CREATE, run, READY, PAUSE, WAIT, RESUME)
    for kind in "\1\3\4":
        yield steps("L", CREATE, f"K\1\0\0\0{kind}\0\0\0why")
    yield steps("L", CREATE, frame(REPLY, {"protocol": 1}), READY, "a" + raw_frame(END, ""))
    yield steps(
        CREATE,
        *BEGUN,
        WAIT,
        frame(REPLY, {"exits": {"$X": ENDING}}),
        "W\x0f",
        frame(REPLY, {"hits": 9, "items": [ITEM]}),
    )
    for workspace in (
        raw_frame(DATA, "tar"),
        raw_frame(REFUSAL, "{}"),
        raw_frame(REPLY, '{"has_software":true}'),
    ):
        snapshot = ask(f"POST {SESSION}/snapshot", {"kind": "workspace"})
        yield steps(
            CREATE,
            snapshot,
            "P" + workspace,
            ask("POST /v1/sessions", {"snapshot": "$I"}),
            READY,
            snapshot,
        )

    counts = {"connections": 1, "egress_bytes": 2, "download_bytes": 3}
    for host, port in (
        ("a.test", 443),
        ("x.test", 80),
        ("a.test", 25),
        ("a.test", 9),
        ("no.example", 80),
        ("pastebin.com", 80),
        ("pool.minexmr.com", 80),
    ):
        place = {"id": 1, "host": host, "port": port}
        yield steps(
            networked(secrets={"A": SECRET}),
            *(packet("g", name, **place) for name in ("resolve", "connect", "connect")),
            packet("g", "resolve", id=2, host=f"_a._tcp.{host}", records="srv"),
            packet("g", "resolve", id=3, host=host, records="txt"),
            packet("g", "named", host=host, address=1),
            packet("g", "traffic", **place, **counts),
            packet("g", "refused", **place, reason="malformed"),
            packet("g", "used", name="A", count=2),
            WAIT,
            ask(f"GET {SESSION}/usage"),
            "H\2",
        )
    for target in "/open/a?b", "/oauth/v1/a", "/oauth/other", "/kept", "/lost", "/none":
        yield steps(
            networked(
                broker_scopes=["open", "oauth", "kept", "lost"], limits={"egress_bytes": 5000}
            ),
            frame(BEAT),
            READY,
            packet("b", "call", method="GET", target=target, bytes=100),
            packet("b", "token", token="t", lifetime_s=60),
            packet("b", "received", bytes=9),
            packet("b", "result", status=401, bytes=1),
            HANG_UP,
            WAIT,
        )
    answer = packet(
        "i",
        "result",
        bytes=1,
        digest="sha256:0",
        user="root",
        cwd="/",
        env={},
        findings=[{"kind": "k", "place": "p"}],
    )
    for said in answer, packet("i", "result", error="no", errno=22):
        yield steps(
            ask("PUT /v1/tenants/default/volumes/v", "tar"),
            said,
            ask("DELETE /v1/tenants/default/volumes/v"),
        )
        yield steps(
            ask("POST /v1/images", {"name": "i", "version": "1", "source": "docker://r.test/i"}),
            said,
            ask("DELETE /v1/images/i@1"),
        )


def for_api():
    for operation in OPERATIONS:
        yield steps(CREATE, *operation)
    options = {
        "argv": ["a"],
        "cwd": "a",
        "user": "root",
        "env": {"A": "b"},
        "timeout_s": 1.5,
        "stdin": "a",
        "stdin_open": True,
        "max_output_bytes": 9,
        "pty": {"rows": 1, "cols": 1},
        "artifacts": ["*.png"],
    }
    yield steps(CREATE, ask(f"POST {SESSION}/exec", options), *EVENTS)
    session = {
        "tenant": "default",
        "image": "python@1",
        "size": "tiny",
        "timeout_s": 9,
        "idle_timeout_s": 2,
        "on_timeout": "pause",
        "paused_ttl_s": 20,
        "cwd": "/",
        "user": "root",
        "env": {"A": "b"},
        "labels": {"a": "b"},
        "network": NETWORK,
        "limits": {"disk_bytes": 1 << 30, "processes": 64, "cpu_s": 9, "egress_bytes": 1},
        "secrets": {"A": SECRET},
        "broker_scopes": ["open"],
    }
    create = ask("POST /v1/sessions", session, "Idempotency-Key: a")
    change = {"timeout_s": 5, "labels": {}, "network": {"mode": "none"}, "secrets": {"A": None}}
    yield steps(
        create,
        create,
        ask(f"PATCH {SESSION}", change),
        ask("GET /v1/sessions?label=a=b&state=assigned&load=true"),
        "W\x0a",
    )
    for action in "pause", "fork", "snapshot":
        yield steps(
            CREATE,
            ask(
                f"POST {SESSION}/{action}",
                {
                    "pause": {"store": True},
                    "fork": {"count": 2},
                    "snapshot": {"name": "n", "ttl_s": 60},
                }[action],
            ),
            ask("GET /v1/snapshots?name=n"),
            ask("GET /v1/snapshots/$I"),
            ask("DELETE /v1/snapshots/$I"),
            ask(f"POST {SESSION}/resume"),
        )
    yield steps(
        CREATE,
        *(ask(f"GET {SESSION}{rest}") for rest in ("", "/usage", "/console")),
        ask(f"DELETE {SESSION}"),
        RUN,
    )
    paths = "healthz readyz metrics v1/host v1/images v1/images/python@1 v1/tenants v1/none"
    for path in [*paths.split(), "v1/tokens?limit=1&cursor=1"]:
        yield steps(ask(f"GET /{path}"))
    yield steps(
        ask(
            "GET /v1/audit?limit=2&since=2026-01-01T00:00:00.5+01:00"
            "&kind=session.ended&tenant=default&destination=a.test"
        )
    )
    policy = {
        "max_concurrent": 2,
        "requests_per_s": 9,
        "images": ["python"],
        "sizes": ["tiny"],
        "max_timeout_s": 60,
        "limits": {"cpu_s": 1},
        "network": {"allow": ["*.test:80"], "gvisor_allow": []},
        "abuse": {"mining": "off", "scanning_destinations": 5},
    }
    tenant = "/v1/tenants/t"
    yield steps(
        ask(f"PUT {tenant}", policy),
        ask("POST /v1/sessions", {"tenant": "t"}),
        ask(f"GET {tenant}"),
        ask(f"DELETE {tenant}/key"),
        ask(f"DELETE {tenant}"),
    )
    token = {
        "role": "tenant",
        "tenants": ["default"],
        "expires_at": "2999-01-01T00:00:00Z",
        "name": "n",
    }
    yield steps(ask("POST /v1/tokens", token), ask("DELETE /v1/tokens/$I"))
    for path, body in (
        ("tenants/default/secrets/B", SECRET),
        ("host/blocked/10.0.0.0/8", ""),
        ("host/blocked/*.b.test", ""),
    ):
        yield steps(
            *(ask(f"{method} /v1/{path}", body) for method in ("PUT", "GET", "DELETE")),
            ask("GET /v1/host/blocked"),
            ask("GET /v1/tenants/default/secrets"),
        )
    for query in "by=label:a&format=csv", "by=day&from=2020-01-01&to=2999-01-01&tenant=default":
        yield steps(CREATE, WAIT, ask(f"GET /v1/usage?{query}"), ask(f"GET {SESSION}/readings"))
    hook = "/v1/tenants/default/webhooks"
    yield steps(
        ask(f"PUT {hook}/w", {"url": "https://a.test/", "types": ["session.created"]}),
        ask("GET /v1/events?since=2020-01-01", "", "Last-Event-ID: 1_a.2"),
        CREATE,
        WAIT,
        ask(f"GET {hook}"),
        ask(f"DELETE {hook}/w"),
    )
    yield steps(
        ask("POST /v1/sign-in/links"),
        ask("POST /v1/sign-in", {"code": "h1.a"}),
        ask("POST /v1/sign-in", {"code": "a", "provider": "p"}),
        *(ask(f"GET /{path}") for path in ("v1/sign-in", "v1/identity", "console/a")),
    )
    for switch in "drain", "egress-cut":
        yield steps(ask(f"POST /v1/host/{switch}"), networked())
    volume, imported = "/v1/tenants/default/volumes", packet(
        "i", "result", bytes=1, digest="sha256:0", user="root", cwd="/", env={}, findings=[]
    )
    yield steps(
        ask(f"PUT {volume}/v", "tar"),
        imported,
        ask(f"GET {volume}"),
        ask("POST /v1/sessions", {"volumes": [{"name": "v", "path": "/v"}]}),
        ask(f"DELETE {volume}/v"),
    )
    image = {
        "name": "j",
        "version": "1",
        "source": "root",
        "env": {"A": "b"},
        "warm_up": "ls",
        "interpreters": {"python": {"preload": "1"}},
        "publish": False,
    }
    yield steps(
        ask("POST /v1/images", image),
        ask("PUT /v1/images/j@1/archive", "tar"),
        imported,
        *(ask(f"POST /v1/images/j@1/{each}") for each in ("waive", "publish")),
        ask("DELETE /v1/images/j@1"),
    )
    yield steps(
        "O",
        "TPOST /v1/sessions HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n",
        "T1\r\n{\r\n",
        "E",
        WAIT,
    )


def for_e2b():
    rules = {"key.test": [{"transform": {"headers": {"X-Key": "a-long-value"}}}]}
    network = {"allowOut": ["key.test"], "denyOut": ["0.0.0.0/0"], "rules": rules}
    sandbox = {
        "templateID": "python",
        "timeout": 60,
        "metadata": {"a": "b"},
        "envVars": {"A": "b"},
        "network": network,
        "autoPause": True,
        "autoResume": {"enabled": True},
        "secure": True,
    }
    create = ask("POST /sandboxes", {"templateID": "base", "allow_internet_access": False})
    for operation in E2B_OPERATIONS:
        yield steps(create, *operation)
    listing = "GET /v2/sandboxes?metadata=a%3Db&state=running,paused&limit=1&order=asc"
    listing += "&startedAfter=2026-01-01&template=python"
    yield steps(
        ask("POST /v2/sandboxes", sandbox),
        ask(listing),
        ask("GET /sandboxes/$S"),
        ask("PUT /sandboxes/$S/network", network),
    )
    for action in "timeout", "pause", "fork", "connect":
        yield steps(
            create,
            ask(f"POST /sandboxes/$S/{action}", {"timeout": 9}),
            ask("POST /sandboxes/$S/resume"),
            ask("GET /health"),
        )
    yield steps(
        create,
        WAIT,
        ask("GET /sandboxes/$S/metrics?start=0&end=9999999999"),
        ask("DELETE /sandboxes/$S"),
    )
    yield steps(
        create,
        ask("POST /sandboxes/$S/snapshots", {"name": "n"}),
        ask("GET /snapshots?limit=1"),
        ask("DELETE /templates/$I"),
    )
    yield steps(create, ask("PUT /sandboxes/$S/paused-retention", {}), ask("GET /sandboxes/$S"))
    yield steps(create, ask("POST /sandboxes/$S/pause", {"memory": False}), *EVENTS)
    for kind, made in ("secrets", {"value": "a-long-value", "metadata": {"a": "b"}}), (
        "volumes",
        {},
    ):
        yield steps(
            ask(f"POST /{kind}", {"name": "a", **made}),
            packet("i", "result", bytes=1),
            ask(f"GET /{kind}"),
            ask(f"GET /{kind}/a"),
            ask(f"POST /{kind}/a", made),
            ask("GET /volumecontent/a/dir?path=/&depth=1"),
            ask(f"DELETE /{kind}/a"),
        )
    template = {"name": "a:b", "tags": ["c"], "cpuCount": 1, "memoryMB": 512}
    yield steps(
        ask("POST /v3/templates", template),
        ask("POST /templates/tags", {"target": "a:b", "tags": ["d"]}),
        ask("DELETE /templates/tags", {"name": "a", "tags": ["d"]}),
        ask("DELETE /templates/a"),
    )
    for path in (
        "aliases/python",
        "python/tags",
        "python/builds?limit=1",
        "a/builds/b/status",
        "a/files/b",
    ):
        yield steps(ask(f"GET /templates/{path}"))
    yield steps(ask("GET /v2/templates?limit=1"), ask("GET /v2/templates/python"))
