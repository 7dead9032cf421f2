"""Secrets that stay in a vault. The server is HashiCorp's, on loopback."""

import json
import re
import secrets
import subprocess
import urllib.request

import pytest
from harness import tools
from harness.host import free_port
from harness.shell import Service
from inspection import eventually

pytestmark = pytest.mark.core

ROOT_TOKEN = "the-root-token"
POLICY = 'path "secret/data/mayfly/*" { capabilities = ["read"] }\npath "old/*" { policy = "read" }'
CALL = '-H "Authorization: Bearer $KEY" https://api.site.test/echo'
SCOPE = "[scope.tickets]\nurl = https://tickets.corp.test/echo\nsecret = vault:{}\n"


class Vault(Service):
    def __init__(self, folder):
        self.folder, self.url = folder, f"http://127.0.0.1:{free_port()}"

    def start(self):
        options = [f"-dev-listen-address={self.url[7:]}", f"-dev-root-token-id={ROOT_TOKEN}"]
        command = [tools.vault(), "server", "-dev", "-dev-no-store-token", *options]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.key = next(line.split()[-1] for line in self.process.stdout if "Unseal Key" in line)
        self.call("sys/policies/acl/mayfly", policy=POLICY)
        self.call("sys/mounts/old", type="kv")
        self.renew_token()

    def close(self):
        self.process.kill()
        self.process.communicate()

    def call(self, path, method="POST", **fields):
        headers, body = {"X-Vault-Token": ROOT_TOKEN}, json.dumps(fields).encode()
        request = urllib.request.Request(f"{self.url}/v1/{path}", body, headers, method=method)
        with urllib.request.urlopen(request) as reply:
            return json.loads(reply.read() or "{}")

    def renew_token(self):
        self.token = self.call("auth/token/create", policies=["mayfly"])["auth"]["client_token"]
        (self.folder / "token").write_text(f"{self.token}\n")

    def put(self, path):
        value = f"real-{secrets.token_hex(16)}"
        self.call(path, data={"key": value, "user": "me"})
        return value

    def settings(self):
        return f"[vault]\nurl = {self.url}\ntoken_file = {self.folder}/token\nrefresh_s = 1\n"


@pytest.fixture(scope="module")
def vault(host):
    folder = host.run_dir / f"vault-{secrets.token_hex(4)}"
    folder.mkdir()
    with Vault(folder) as started:
        yield started


@pytest.fixture
def path():
    return f"secret/data/mayfly/{secrets.token_hex(4)}"


def name_secret(api, tenant, reference):
    secret = {"vault": reference, "hosts": ["api.site.test"]}
    return api.call("PUT", f"{tenant.path}/secrets/KEY", secret)


def holder(tenant):
    return tenant.allowing("api.site.test", secrets={"KEY": {}})


def sent_by(session, servers):
    servers.forget()
    told = session.curl(CALL)
    return servers.requests[0].headers["Authorization"] if servers.requests else told


@pytest.mark.xdist_group("vault")
def test_a_secret_follows_its_rotation_and_is_never_stored(
    api, tenant, servers, host, vault, path, reconfigure
):
    reconfigure(vault.settings())
    first = vault.put(path)
    name_secret(api, tenant, f"{path}#key").expect(204)
    session = holder(tenant)

    assert first not in session.curl(CALL) and sent_by(session, servers) == f"Bearer {first}"
    old_token = vault.token
    vault.renew_token()
    vault.call("auth/token/revoke", token=old_token)
    second = vault.put(path)
    eventually(lambda: sent_by(session, servers) == f"Bearer {second}", "the new value")
    assert second not in session.curl(CALL)
    session.pause(store=True)
    third = vault.put(path)
    eventually(lambda: sent_by(session, servers) == f"Bearer {third}", "the value after a pause")

    assert tenant.items(f"{tenant.path}/secrets")[0]["vault"] == f"{path}#key"
    shown = f"{session.read()}{tenant.audit()}{api.daemon.log_text()}"
    for secret in first, second, third, vault.token:
        assert secret not in shown
        assert host.attempt(f"grep -ls {secret} {api.daemon.state_dir}/mayfly.db*")[1] == ""
    vault.call(path, "DELETE")
    eventually(lambda: sent_by(session, servers).startswith("Bearer ph_sec_"), "the value to go")


@pytest.mark.xdist_group("vault")
def test_while_it_is_down_the_error_says_so(api, servers, vault, path, reconfigure):
    reconfigure(vault.settings() + SCOPE.format(f"{path}#key"))
    value, tenant = vault.put(path), api.networked_tenant(broker_scopes=["tickets"])
    name_secret(api, tenant, f"{path}#key").expect(204)
    running, caller = holder(tenant), tenant.create(image="shell", broker_scopes=["tickets"])
    assert value not in caller.shell("mayfly-broker tickets /")
    assert servers.requests[-1].headers["Authorization"] == f"Bearer {value}"

    def call_broker():
        return caller.exec(command="mayfly-broker tickets /")

    vault.call("sys/seal")
    try:
        eventually(lambda: call_broker()["exit_code"], "the broker to refuse")
        assert "vault" in call_broker()["stdout"]
        wanted = {"secrets": {"KEY": {}}, "network": {"allow": ["api.site.test"]}}
        refusal = tenant.call("POST", "/v1/sessions", wanted)
        refusal.expect_problem(503, "vault-unavailable", "sealed")
        assert sent_by(running, servers) == f"Bearer {value}"
        assert re.search(rb'peer="vault"} [1-9]', api.call("GET", "/metrics").body)
    finally:
        vault.call("sys/unseal", key=vault.key)

    eventually(lambda: call_broker()["exit_code"] == 0, "the vault to be back")
    assert sent_by(holder(tenant), servers) == f"Bearer {value}"


@pytest.mark.xdist_group("vault")
def test_only_an_admin_names_a_path_and_a_wrong_one_is_told(
    api, tenant, servers, vault, path, reconfigure
):
    reconfigure(vault.settings())
    value = vault.put(path)
    vault.put("secret/data/others")
    vault.call("old/single", only="a value of version 1")

    name_secret(tenant, tenant, f"{path}#key").expect(403)
    inline = {"secrets": {"KEY": {"vault": f"{path}#key", "hosts": ["api.site.test"]}}}
    assert tenant.call("POST", "/v1/sessions", inline).status in (400, 403)
    for reference, cause in [
        (f"{path}#missing", "no such field"),
        (path, "2 fields"),
        (f"{path}-not#key", "no such secret"),
        ("secret/data/others#key", "may not read"),
        ("secret/../sys/seal", "PATH#FIELD"),
    ]:
        reply = name_secret(api, tenant, reference)
        assert reply.status == 400 and cause in reply.json["detail"], reply.body
        assert value.encode() not in reply.body

    options = ["--vault", "old/single", "--host", "api.site.test"]
    done = api.command("secret", "put", tenant.name, "KEY", *options)
    assert done.returncode == 0, done.stderr
    assert sent_by(holder(tenant), servers) == "Bearer a value of version 1"
