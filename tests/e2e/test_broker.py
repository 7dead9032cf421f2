"""The broker calls the operator's services for a guest, which needs no network for that."""

import base64
import time

import pytest
from inspection import eventually

SCOPES = """
[scope.tickets.read]
url = https://tickets.corp.test/echo
methods = GET, POST
paths = /open
secret = default/TICKETS

[scope.reports]
url = https://reports.corp.test
secret = default/TICKETS
token_url = https://login.corp.test/token
client_id = mayfly
oauth_scope = read all

[scope.unverified]
url = https://10.9.8.7
secret = default/TICKETS
"""
NAMES = ["tickets.read", "reports", "unverified"]
SECRET = "the-operators-secret"


def store_secret(api, value):
    secret = {"value": value, "hosts": []}
    api.call("PUT", "/v1/tenants/default/secrets/TICKETS", secret).expect(204)


@pytest.fixture
def client(api, reconfigure, servers):
    reconfigure(SCOPES)
    store_secret(api, SECRET)
    return api.tenant(broker_scopes=NAMES)


def test_a_guest_gets_the_response_and_not_the_credential(client, servers):
    session = client.create(image="shell", broker_scopes=["tickets.read"])

    by_command = session.shell("mayfly-broker tickets.read /open/7?a=b -i -d question")
    by_url = session.curl("-H 'Authorization: mine' $MAYFLY_BROKER_URL/tickets.read/open")

    first, second = servers.requests
    assert (first.method, first.path, first.body) == ("POST", "/echo/open/7?a=b", b"question")
    assert second.headers.get_all("Authorization") == [f"Bearer {SECRET}"]
    assert by_command.endswith("question") and by_command.count("[masked by mayfly]") == 2
    assert SECRET not in by_command + by_url and "Host: tickets.corp.test" in by_url
    calls = [(each["method"], each["path"]) for each in session.audit(kind="broker.call")]
    assert calls == [("POST", "/open/7"), ("GET", "/open")]
    assert session.usage()["destinations"][0]["destination"] == "broker:tickets.read"


@pytest.mark.core
def test_a_call_outside_its_scope_is_refused(api, client, servers):
    session = client.create(image="shell", broker_scopes=["tickets.read", "unverified"])

    for arguments, told in [
        ("reports /hello", "broker_scopes"),
        ("tickets.read /closed", "path"),
        ("tickets.read /open/../closed --path-as-is", "path"),
        ("tickets.read /open -X DELETE", "method"),
        ("unverified /hello", "certificate"),
    ]:
        result = session.exec(command=f"mayfly-broker {arguments}")
        assert result["exit_code"] == 22 and told in result["stdout"], result
    too_big = "head -c 17M /dev/zero | mayfly-broker tickets.read /open --data-binary @-"

    assert "16 MiB" in session.exec(command=too_big)["stdout"]
    assert servers.requests == []
    eventually(lambda: session.audit(kind="broker.denied"), "the record")
    wanted = {"broker_scopes": ["reports"]}
    api.tenant().call("POST", "/v1/sessions", wanted).expect_problem(403, "forbidden", "reports")


@pytest.mark.core
def test_a_call_at_and_past_its_limits(client, servers):
    session = client.create(image="shell", broker_scopes=["reports"])

    def status(path_bytes, body_bytes):
        url = "$MAYFLY_BROKER_URL" + "/reports/hello?".ljust(path_bytes, "x")
        curl = "curl -X GET -H Content-Type: -so /dev/null -w %{http_code} --data-binary @-"
        return session.shell(f"head -c {body_bytes} /dev/zero | {curl} {url}")

    assert [status(8192, 16 << 20), status(8193, 1)] == ["200", "400"]
    assert status(0, (16 << 20) + 1) == "413"
    assert len(servers.requests[-1].body) == 16 << 20
    assert "Content-Type" not in servers.requests[-1].headers


@pytest.mark.core
def test_a_short_lived_token_is_fetched_once_and_again_when_it_is_refused(api, client, servers):
    # The daemon may hold another test's token, which a new secret outdates.
    store_secret(api, "a-rotated-secret")
    session = client.create(image="shell", broker_scopes=["reports"])

    shown = session.exec(
        command="for p in echo echo expired echo; do mayfly-broker reports $p; done"
    )

    login = servers.requests[0]
    assert login.body == b"grant_type=client_credentials&scope=read%20all"
    assert base64.b64decode(login.headers["Authorization"][6:]) == b"mayfly:a-rotated-secret"
    tokens = [each.headers["Authorization"] for each in servers.requests if each.path != "/token"]
    assert tokens == [f"Bearer short-lived-{n}" for n in (1, 1, 1, 2)]
    assert "short-lived" not in shown["stdout"]


@pytest.mark.core
def test_eight_calls_are_served_at_once_and_the_rest_wait(client, servers):
    session = client.create(image="shell", broker_scopes=["reports"])
    curl = 'curl -sZ --parallel-immediate "$MAYFLY_BROKER_URL/reports/stream?[1-30]"'

    def arrived():
        return sum(each.path != "/token" for each in servers.requests)

    path = session.start(command=curl)
    eventually(lambda: arrived() >= 8, "eight calls")
    time.sleep(1)
    assert arrived() == 8
    servers.may_go_on.set()

    assert session.wait(path)["exit_code"] == 0 and arrived() == 30


@pytest.mark.core
@pytest.mark.soak
def test_a_call_is_ended_after_300_s(client, servers):
    session = client.create(image="shell", broker_scopes=["reports"])

    path = session.start(command="mayfly-broker reports stream", timeout_s=600)

    time.sleep(295)
    assert session.call("GET", path).json["state"] == "running"
    result = session.wait(path)
    assert result["exit_code"] != 0 and result["duration_ms"] < 330_000


@pytest.mark.core
def test_calls_go_on_after_a_restart_and_stop_when_egress_is_cut(own_daemon, servers):
    api = own_daemon(SCOPES)
    store_secret(api, SECRET)
    session = api.tenant(broker_scopes=NAMES).create(broker_scopes=["reports"])

    api.daemon.stop("KILL")
    api.daemon.start()

    assert session.shell("mayfly-broker reports hello") == "hello\n"
    api.call("POST", "/v1/host/egress-cut").expect(204)
    assert "cut all egress" in session.exec(command="mayfly-broker reports hello")["stdout"]


@pytest.mark.core
def test_the_broker_and_the_gateway_share_one_limit(api, client, servers):
    tenant = api.networked_tenant(broker_scopes=NAMES)
    session = tenant.allowing("site.test", broker_scopes=NAMES, limits={"egress_bytes": 100_000})
    send = "head -c 60000 /dev/zero | {} --data-binary @- > /dev/null"
    call = send.format("mayfly-broker tickets.read /open")

    session.shell(call)

    assert session.exec(command=call)["exit_code"] == 22
    assert session.exec(command=send.format("curl -fsS https://site.test/echo"))["exit_code"] != 0
    assert session.usage()["egress_bytes"] <= 100_000
