"""Phantom tokens: the guest holds a placeholder, and the gateway the secret."""

import base64
import html
import json
import secrets
from urllib.parse import quote, unquote

import pytest
from client import output_of
from inspection import cgroup_of, eventually, gateway_of

BEARER = '-H "Authorization: Bearer $KEY"'
API = "https://api.site.test"


@pytest.fixture
def value():
    return f"real-{secrets.token_hex(16)}"


def holding(tenant, value, **rules):
    secret = {"value": value, "hosts": ["api.site.test"], **rules}
    return tenant.allowing("*.site.test", "untrusted.test", secrets={"KEY": secret})


def last_credential(servers, header="Authorization"):
    return servers.requests[-1].headers[header]


def test_the_server_gets_the_secret_and_the_guest_never_does(tenant, servers, host, built, value):
    session = holding(tenant, value)
    placeholder = session.shell("printf %s $KEY")

    echoed = session.curl(f"-i {BEARER} --compressed -d body {API}/echo | tee kept; sync")
    seen = servers.requests[-1].headers
    basic = session.curl(f"-u me:$KEY {API}/echo")

    assert placeholder.startswith("ph_sec_") and seen["Authorization"] == f"Bearer {value}"
    assert seen["Accept-Encoding"] == "identity"
    assert echoed.count(f"Bearer {placeholder}") == 2 and echoed.endswith("body")
    pair = base64.b64encode(f"me:{value}".encode()).decode()
    assert last_credential(servers) == f"Basic {pair}"
    assert base64.b64encode(f"me:{placeholder}".encode()).decode() in basic

    # The placeholder shows that the search sees what the guest has held.
    daemon, search = (
        tenant.daemon,
        f"{built.build}/tools/search-memory {placeholder},{value},{pair}",
    )
    inmates = set(host.run(f"cat {cgroup_of(session, 'pids')}/cgroup.procs").split())
    inmates.remove(str(gateway_of(session)))
    assert set(host.run(f"{search} {' '.join(inmates)}").split()) == {placeholder}
    files = f"$(find {daemon.state_dir}/{{sandboxes/{session.id},disk-*}} -type f 2>/dev/null)"
    assert set(host.run(f"{search} {files}").split()) == {placeholder}
    assert host.attempt(f"grep -ls {value} {daemon.state_dir}/mayfly.db*")[1] == ""
    assert value not in f"{session.read()}{session.audit()}{daemon.log_text()}"


@pytest.mark.core
def test_it_is_swapped_only_where_its_rules_say(tenant, servers, value):
    rules = {"header": "X-Key", "methods": ["get"], "paths": ["/echo/v1"]}
    session = holding(tenant, value, **rules)
    placeholder, key = session.shell("printf %s $KEY"), '-H "X-Key: $KEY"'

    session.curl(f"{key} {API}/echo/v1/a?b=c")
    assert last_credential(servers, "X-Key") == value
    servers.forget()
    for arguments in [
        f"{key} -X DELETE {API}/echo/v1",
        f"{key} {API}/echo/v10",
        f"{key} --path-as-is {API}/echo/v1/../v2",
        f"{key} {API}/echo/v1/%2e%2e/v2",
        f"{BEARER} {API}/echo/v1",
    ]:
        assert "Mayfly-Secret-Withheld" in session.curl(f"-i {arguments}")
    session.curl(f"{key} http://api.site.test/echo/v1 https://other.site.test/echo/v1")
    session.curl(f"-X GET -d $KEY {API}/echo/v1?$KEY")

    assert len(servers.requests) == 8
    for request in servers.requests:
        sent = f"{request.path}{request.headers}{request.body}"
        assert placeholder in sent and value not in sent


@pytest.mark.core
def test_it_crosses_no_redirect_and_goes_to_no_unverified_server(tenant, servers, value):
    servers.names["untrusted.test"] = "203.0.113.10"
    session = holding(tenant, value, hosts=["api.site.test", "untrusted.test"])

    session.curl(f"{BEARER} --location-trusted {API}/redirect?to=https://other.site.test/hello")

    assert [value in request.headers["Authorization"] for request in servers.requests] == [
        True,
        False,
    ]
    assert "cannot be verified" in session.curl(f"{BEARER} https://untrusted.test/hello")
    assert len(servers.requests) == 2
    assert "cannot be masked" in session.curl(f"{BEARER} {API}/packed")


@pytest.mark.core
def test_a_streamed_reply_stays_streamed_and_masked(tenant, servers, value):
    session = holding(tenant, value)
    stream = session.stream(command=f"curl -sN {BEARER} {API}/stream")

    early = output_of([next(stream), next(stream)])
    servers.may_go_on.set()

    assert early == b"first\nBearer "
    assert output_of(stream).decode() == session.shell("echo $KEY")


@pytest.mark.core
@pytest.mark.slow
def test_big_bodies_pass_through_a_masked_connection(tenant, value):
    session = holding(tenant, value)

    sums = session.shell(
        f"head -c 5M /dev/urandom | tee a | md5sum;"
        f" curl -sS {BEARER} -T - {API}/echo < a | tail -c 5M | md5sum;"
        f" curl -sS {BEARER} --data-binary @a {API}/echo | tail -c 5M | md5sum"
    )

    assert len(set(sums.splitlines())) == 1


@pytest.mark.core
def test_each_session_has_an_authority_of_its_own(tenant, value):
    mine, theirs = holding(tenant, value), holding(tenant, value)
    roots = theirs.shell("cat /usr/local/share/ca-certificates/mayfly.crt")

    assert "PRIVATE KEY" not in roots
    assert "curl: (60)" in mine.curl(f"--cacert <(cat) --capath /tmp {API}/hello", stdin=roots)
    assert mine.shell("echo $KEY") != theirs.shell("echo $KEY")


@pytest.mark.core
def test_a_rotation_keeps_the_placeholder_and_survives_a_restart(own_daemon, servers, value):
    api = own_daemon()
    tenant = api.networked_tenant()
    put = ["secret", "put", tenant.name, "SHARED", "--host", "api.site.test"]
    assert tenant.command(*put, input="\ufefffirst-shared\r\n").returncode == 0
    own = {"value": "first-own", "hosts": ["api.site.test"]}
    session = tenant.allowing("api.site.test", secrets={"KEY": own, "SHARED": {}})

    def sent():
        session.curl(f'-H "Authorization: $KEY $SHARED" {API}/hello')
        return last_credential(servers).split()

    assert sent() == ["first-own", "first-shared"]
    placeholders = session.shell("echo $KEY $SHARED").split()
    session.call("PATCH", body={"secrets": {"KEY": {"value": value}}}).expect(200)
    assert tenant.command(*put, input="second-shared").returncode == 0
    assert sent() == [value, "second-shared"]
    api.daemon.stop("KILL")
    api.daemon.start()
    assert sent() == [value, "second-shared"]

    assert tenant.items(f"{tenant.path}/secrets") == [
        {"name": "SHARED", "hosts": ["api.site.test"], "header": "Authorization"}
    ]
    tenant.call("DELETE", f"{tenant.path}/secrets/SHARED").expect(204)
    assert sent() == [value, placeholders[1]]
    eventually(lambda: session.audit(kind="secret.used"), "the record of its use")


@pytest.mark.core
def test_a_secret_follows_a_file_that_a_vault_keeps_fresh(api, tenant, reconfigure, servers, host):
    folder = host.scratch / "vault"
    host.run(f"mkdir -p {folder}; echo first > {folder}/key")
    reconfigure(f"[egress]\nsecrets_dir = {folder}\n")
    path, secret = f"{tenant.path}/secrets/KEY", {"file": "key", "hosts": ["api.site.test"]}
    tenant.call("PUT", path, secret).expect_problem(403, "forbidden", "admin")
    api.call("PUT", path, {**secret, "file": "../key"}).expect_problem(400, "invalid-request")
    api.call("PUT", path, secret).expect(204)
    session = tenant.allowing("api.site.test", secrets={"KEY": {}})

    def sent():
        session.curl(f"{BEARER} {API}/hello")
        return last_credential(servers)

    assert sent() == "Bearer first"
    host.run(f"echo second > {folder}/new; mv {folder}/new {folder}/key")
    eventually(lambda: sent() == "Bearer second", "the new value")
    api.call("DELETE", path).expect(204)


@pytest.mark.core
def test_bad_secrets(tenant):
    good = {"value": "hush-1", "hosts": ["a.test"]}
    for wanted, mentions in [
        ({"KEY": {}}, "has no secret KEY"),
        ({"1 KEY": good}, "name"),
        ({"KEY": "hush-1"}, "must be an object"),
        ({"KEY": {"value": "hush-1"}}, '"hosts"'),
        ({"KEY": {**good, "value": "hush-1\r\nX: y"}}, "one line"),
        ({"KEY": {**good, "header": "A: b"}}, '"header"'),
        ({"KEY": {**good, "paths": ["relative"]}}, "the paths"),
        ({"KEY": {**good, "host": "a"}}, "secrets.KEY.host"),
    ]:
        reply = tenant.call("POST", "/v1/sessions", {"secrets": wanted})
        assert "hush-1" not in reply.expect_problem(400, "invalid-request", mentions)["detail"]


@pytest.mark.core
def test_a_secret_that_comes_back_escaped_is_masked(tenant):
    value = 'real/"key"+<a&b>=???~~~0123456789'
    session = holding(tenant, value)
    sent = "Bearer " + session.shell("printf %s $KEY")

    in_json, twice, in_url, in_html, in_base64 = session.curl(f"{BEARER} {API}/encoded").split("\n")

    assert json.loads(in_json) == json.loads(json.loads(twice)) == sent
    assert unquote(in_url) == html.unescape(in_html) == sent
    assert b"0123456" not in base64.urlsafe_b64decode(in_base64 + "==")


@pytest.mark.core
def test_a_range_is_served_and_gives_no_part_of_a_secret(tenant, value):
    session = holding(tenant, value)
    page = "<" * 5000 + "Bearer " + "x" * len(value) + ">" * 5000

    for wanted, part in [
        ("0-9", page[:10]),
        ("4998-5011", page[4998:5012]),
        ("5020-5022", page[5020:5023]),
        ("5030-", page[5030:]),
        ("-5003", page[-5003:]),
    ]:
        assert session.curl(f"{BEARER} -w %{{http_code}} -r {wanted} {API}/part") == f"{part}206"
    told = session.curl(f"-i {BEARER} -r 20-29 {API}/part")
    assert f"bytes 20-29/{len(page)}" in told and "Content-Length: 10\r" in told
    assert "one range of bytes" in session.curl(f"{BEARER} -r 0-1,5-6 {API}/part")


@pytest.mark.core
def test_a_placeholder_in_a_query_is_swapped_where_a_key_belongs(tenant, servers):
    value = "real/key+0123456789"
    usual, named = holding(tenant, value), holding(tenant, value, query="code")

    def sent(session, query):
        told = session.curl(f'-i "{API}/echo?{query}"')
        assert ("Withheld" in told) != (quote(value, safe="") in servers.requests[-1].path)
        return "Withheld" not in told

    assert sent(usual, "a=1&api_key=$KEY&b") and servers.requests[-1].path.endswith("789&b")
    assert sent(named, "code=$KEY")
    assert not sent(usual, "q=$KEY") and not sent(usual, "key=x$KEY")
    assert not sent(named, "api_key=$KEY")


@pytest.mark.core
def test_a_new_value_keeps_the_rules_of_a_tenants_secret(tenant):
    path, hosts = f"{tenant.path}/secrets", {"hosts": ["api.site.test"]}
    rules = {"header": "X-Key", "methods": ["GET"], "paths": ["/v1"], **hosts}
    tenant.call("PUT", f"{path}/KEY", {"value": "first", **rules}).expect(204)

    tenant.call("PUT", f"{path}/KEY", {"value": "second", **hosts}).expect(204)

    assert tenant.items(path) == [{"name": "KEY", **rules}]


@pytest.mark.core
@pytest.mark.parametrize("bundle", ["/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem", None])
def test_a_secret_leaves_an_image_its_own_roots_wherever_they_are(tenant, servers, value, bundle):
    image = tenant.create(image="shell")
    root = (servers.folder / "root.pem").read_text()
    roots = image.shell("cat /etc/ssl/certs/ca-certificates.crt; rm -r /etc/ssl", user="root")
    if bundle:
        image.shell(f"install -D /dev/stdin {bundle}", user="root", stdin=roots)
    secret = {"KEY": {"value": value, "hosts": ["api.site.test"]}}

    session = tenant.allowing("*.site.test", secrets=secret, snapshot=image.snapshot()["id"])

    trusted = session.shell("cat $SSL_CERT_FILE")
    assert trusted.count("BEGIN CERTIFICATE") > 100 and root in trusted
    assert not bundle or session.shell("printf %s $SSL_CERT_FILE") == bundle
    both = f"--cacert $SSL_CERT_FILE {API}/hello https://other.site.test/hello"
    assert session.curl(both) == "hello\n" * 2
    assert session.shell("cat $DENO_CERT") in trusted
    store = session.shell("od -An -tx1 -N4 ${JAVA_TOOL_OPTIONS#*trustStore=}")
    assert store == " fe ed fe ed\n"
