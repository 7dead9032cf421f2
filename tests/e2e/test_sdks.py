"""E2B's SDKs and MCP's, unmodified, as tests/sdk drives them; and what no SDK would send."""

import json
import random
import shutil
import struct
import subprocess

import pytest
from archives import oci_archive, programs
from harness import tools
from harness.shell import CHECKOUT
from inspection import eventually


def drive(name, client, isolation, folder, modules=None, only="", **variables):
    for script in f"{name}.mjs", "support.mjs":
        shutil.copy(CHECKOUT / "tests/sdk" / script, folder)
    (folder / "node_modules").symlink_to(modules or tools.node_modules())
    options = ["--test-force-exit", "--test-reporter=spec", f"--test-name-pattern={only or '.'}"]
    done = subprocess.run(
        [tools.node(), "--test", *options, f"{name}.mjs"],
        cwd=folder,
        env=client.environment() | {"ISOLATION": isolation, **variables},
        capture_output=True,
        text=True,
        timeout=900,
    )
    for left in client.items("/v1/sessions"):
        client.adopt(left)
    print(done.stdout, done.stderr, client.daemon.log_text()[-20_000:])
    assert done.returncode == 0 and " fail 0\n" in done.stdout


HEAVY = [pytest.param(name, marks=pytest.mark.heavy) for name in ("interpreter", "mcp")]


@pytest.mark.parametrize("name", ["commands", "files", *HEAVY])
@pytest.mark.slow
def test_an_sdk(tenant, isolation, tmp_path, name):
    drive(name, tenant, isolation, tmp_path)


@pytest.mark.heavy
@pytest.mark.slow
def test_the_sdks_sandboxes(tenant, servers, isolation, tmp_path):
    drive("sandboxes", tenant, isolation, tmp_path)

    seen = [
        (each.headers.get_all("Authorization"), each.headers["X-Version"])
        for each in servers.requests
    ]
    assert seen == [(["Bearer 7f3a9c0e51d84b26"], "2"), (["mine"], None), (["mine"], None)]


@pytest.mark.heavy
@pytest.mark.slow
def test_the_sdks_volumes_and_secrets(tenant, servers, isolation, tmp_path):
    drive("volumes", tenant, isolation, tmp_path)

    seen = [each.headers["Authorization"] for each in servers.requests]
    assert seen == ["Bearer first-7f3a9c0e51d8", "Bearer second-7f3a9c0e51d8", None]


def small_base(servers):
    names = "bash cat chmod chown env find grep gzip id install mkdir rm sed sleep tail tar tee"
    system = {
        **programs(*names.split()),
        "bin": "usr/bin",
        "usr/bin/sh": "bash",
    }
    accounts = {"etc/passwd": b"root:x:0:0::/:\nuser:x:1000:1000::/:\n"}
    accounts["etc/group"] = b"root:x:0:\nuser:x:1000:\n"
    return servers.publish("base", oci_archive(system | accounts))


@pytest.mark.core
@pytest.mark.thorough
def test_the_sdks_templates(tenant, servers, isolation, tmp_path):
    drive("templates", tenant, isolation, tmp_path, BASE=small_base(servers))


@pytest.mark.core
@pytest.mark.slow
@pytest.mark.parametrize("name", ["commands", "files", "sandboxes"])
def test_an_older_sdk(tenant, isolation, tmp_path, name):
    drive(name, tenant, isolation, tmp_path, tools.node_modules("tests/sdk/older"), IS_OLDER="1")


def with_a_domain(own_daemon, servers):
    """A daemon with TLS, and the variables by which an SDK calls each sandbox at PORT-ID.DOMAIN."""
    files = f"certificate = {servers.folder}/site.pem\nkey = {servers.folder}/site.key\n"
    settings = f"[sessions]\ndefault_size = small\n[tls]\n{files}"
    api = own_daemon(f"{settings}[previews]\ndomain = own.test\n{files}")
    url, root = f"https://api.own.test:{api.daemon.port}", str(servers.folder / "root.pem")
    variables = dict.fromkeys(["MAYFLY_URL", "E2B_API_URL", "E2B_VOLUME_API_URL"], url)
    variables |= dict.fromkeys(["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"], root)
    return api, variables | {"E2B_SANDBOX_URL": "", "E2B_DOMAIN": "own.test"}


@pytest.mark.core
@pytest.mark.slow
def test_the_older_interpreter_over_tls(own_daemon, servers, isolation, tmp_path):
    api, variables = with_a_domain(own_daemon, servers)
    modules = tools.node_modules("tests/sdk/older")

    drive("interpreter", api.tenant(), isolation, tmp_path, modules, IS_OLDER="1", **variables)


@pytest.mark.core
@pytest.mark.slow
def test_the_sdks_hosts_and_signed_urls(own_daemon, servers, isolation, tmp_path):
    api, trust = with_a_domain(own_daemon, servers)

    drive("previews", api.tenant(public_previews=True), isolation, tmp_path, **trust)

    wanted = {"templateID": "shell", "network": {"allowPublicTraffic": True}}
    assert b"public_previews" in api.tenant().call("POST", "/sandboxes", wanted).expect(403).body


class Sandbox:
    def __init__(self, client):
        self.client = client
        made = client.call("POST", "/sandboxes", {"templateID": "shell"}).expect(201).json
        self.session = client.adopt({"id": made["sandboxID"]})
        self.headers = {
            "Authorization": None,
            "E2b-Sandbox-Id": made["sandboxID"],
            "X-Access-Token": made["envdAccessToken"],
        }

    def call(self, method, path, body=None, headers=None):
        return self.client.call(method, path, body, self.headers | (headers or {}))


@pytest.mark.core
def test_an_access_token_opens_one_sandbox_and_ends_with_its_key(api):
    owner, stranger = api.tenant(), api.tenant()
    first, second = Sandbox(owner), Sandbox(owner)
    token = first.headers["X-Access-Token"]
    routes = json.loads(subprocess.check_output([api.daemon.program, "--print-routes"]))
    routes = [each for each in routes if each["dialect"] == "e2b"]
    assert len(routes) > 40

    for route in routes:
        method = route["method"].replace("*", "POST")
        path = route["path"].replace("{id}", second.session.id).replace("{", "").replace("}", "")
        for wrong in token, "", f"{stranger.token_id}.{token.partition('.')[2]}", stranger.token:
            reply = second.call(method, path, None, {"X-Access-Token": wrong})
            assert reply.status == 401 or b'"unauthenticated"' in reply.body, route
        if "{id}" in route["path"]:
            assert stranger.call(method, path).expect(404).json["code"] == 404
    assert stranger.call("GET", "/v2/sandboxes").json == []
    api.call("GET", first.session.path, None, {"Authorization": f"Bearer {token}"}).expect(401)

    first.call("GET", "/health").expect(204)
    api.call("DELETE", f"/v1/tokens/{owner.token_id}").expect(204)
    first.call("GET", "/health").expect(401)


@pytest.mark.core
def test_a_streamed_message_has_the_limits_of_a_body(api):
    sandbox, kind = Sandbox(api.tenant()), {"Content-Type": "application/connect+json"}

    for values, code in (10, b'"not_found"'), (100_001, b'"invalid_argument"'):
        text = json.dumps({"start": {"process": {"pid": 99999}}, "more": [0] * values}).encode()
        framed = len(text).to_bytes(5, "big") + text
        assert code in sandbox.call("POST", "/process.Process/StreamInput", framed, kind).body


@pytest.mark.core
def test_policy_binds_the_sdks_too(api):
    tenant = api.tenant(images=["shell"], max_concurrent=1, max_exec_timeout_s=1)
    sandbox = Sandbox(tenant)
    start = json.dumps({"process": {"cmd": "sleep", "args": ["99"]}}).encode()

    tenant.call("POST", "/sandboxes", {"templateID": "python"}).expect(404)
    assert tenant.call("POST", "/sandboxes", {}).expect(429).headers["Retry-After"]
    assert sandbox.session.read()["network"] == {"mode": "none"}
    reply = sandbox.call(
        "POST", "/process.Process/Start", struct.pack(">BI", 0, len(start)) + start
    )
    assert b'"deadline_exceeded"' in reply.body


@pytest.mark.core
def test_damaged_framing_is_refused_and_writes_nothing(api):
    sandbox, chance = Sandbox(api), random.Random(9)
    kind = {"Content-Type": "multipart/form-data; boundary=cut"}
    head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="/tmp/f"\r\n\r\n'
    form = head + b"x" * 300_000 + b"\r\n--cut--\r\n"

    for body in b"", b"{}", b"\0\0\0\0\3{}", b"\1\0\0\0\2{}", b"\0\xff\xff\xff\xff{}":
        assert b'"invalid_argument"' in sandbox.call("POST", "/process.Process/Start", body).body
    sandbox.call("POST", "/files?path=/tmp/f", b"no", {"Content-Encoding": "gzip"}).expect(400)
    sandbox.call("POST", "/files", form, {"Content-Type": "multipart/form-data"}).expect(400)
    for size in chance.sample(range(len(head), len(form) - 11), 10):
        sandbox.call("POST", "/files", form[:size], kind).expect(400)
        headers = sandbox.headers | kind | {"Content-Length": str(len(form))}
        api.send("POST", "/files", form[:size], headers).close()
        ours = f"{sandbox.session.path}/files?path=/tmp/f"
        api.send("PUT", ours, form[:size], {"Content-Length": str(len(form))}).close()

    eventually(lambda: sandbox.session.shell("ls -A /tmp") == "", "the drafts to go")
    assert sandbox.call("POST", "/files", form, kind).expect(200).json[0]["path"] == "/tmp/f"
    assert sandbox.session.shell("wc -c < /tmp/f") == "300000\n"


@pytest.mark.core
def test_the_mcp_server_outlives_what_is_no_message(api):
    lines = [
        '\ufeff{"jsonrpc":"2.0","id":1,"method":"ping"}\r',
        "",
        "{",
        "[]",
        '{"id":2,"method":"x"}',
    ]

    done = api.command("mcp", input="\n".join(lines))

    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert replies[0] == {"jsonrpc": "2.0", "id": 1, "result": {}}
    assert [each["error"]["code"] for each in replies[1:]] == [-32700, -32600, -32601]
