"""Presets of hosts, their mirrors and proxy, and what an exec is told of its refusals."""

import struct

import pytest
from harness import internet
from inspection import eventually, reload
from servers import BANNER, PROXY_PORT

PACKAGES = "[preset.pypi]\nhosts = pypi.site.test, files.site.test, pypi.site.test:7000\n"
PIP = "pip install -q -i https://pypi.site.test/simple greeting"


def refused(result):
    return {each["destination"]: each["reason"] for each in result.get("refused", [])}


@pytest.mark.core
def test_a_preset_stands_for_its_hosts_in_a_policy_and_in_a_session(api):
    client = api.tenant(network={"allow": ["@pypi", "@npm", "@debian", "@github"]})

    session = client.allowing(" @PyPI\r", "pypi.org", "github.com")

    allowed = ["pypi.org", "files.pythonhosted.org", "github.com"]
    assert session.read()["network"]["allow"] == allowed
    assert "deb.debian.org" in client.call("GET", client.path).json["network"]["allow"]
    for rule, status, slug, words in [
        ("@crates", 403, "egress-not-allowed", "crates.io is not within"),
        ("@pip", 400, "invalid-request", "no preset @pip; this host has @alpine"),
    ]:
        wanted = {"network": {"allow": [rule]}}
        client.call("POST", "/v1/sessions", wanted).expect_problem(status, slug, words)


@pytest.mark.core
def test_a_mirror_answers_for_a_preset_and_nothing_gets_past_it(tenant, servers, reconfigure):
    reconfigure(PACKAGES + "mirror = Cache.Corp.Test\n")
    session = tenant.allowing("@pypi", "*", image="python")

    session.shell(PIP)

    assert session.curl("http://files.site.test/hello") == "hello\n"
    assert servers.addresses_reached() == {internet.PRIVATE}
    assert not any(name.endswith("site.test") for name in servers.queries)
    assert "not public" in session.curl("http://cache.corp.test/hello")
    assert "PIP_INDEX_URL" not in session.shell("env")

    reconfigure(PACKAGES + "mirror = missing.test\n")
    assert "does not resolve" in session.curl("http://files.site.test/hello")
    assert servers.addresses_reached() == {internet.PRIVATE}


@pytest.mark.core
def test_presets_go_through_the_proxy_and_other_hosts_do_not(tenant, servers, reconfigure):
    proxy = f"[egress]\npreset_proxy = http://proxy.corp.test:{PROXY_PORT}\n"
    reconfigure(proxy + PACKAGES + "[preset.denied]\nhosts = *.off.test\n")
    session = tenant.allowing("@pypi", "@denied", "site.test", image="python")
    eventually(lambda: session.curl("http://files.site.test/hello") == "hello\n", "the firewall")
    servers.forget()

    session.shell(PIP)

    assert session.shell("head -1 < /dev/tcp/pypi.site.test/7000").encode() == BANNER
    assert session.curl("https://site.test/hello") == "hello\n"
    assert "the proxy answers 403" in session.curl("http://a.off.test/hello")
    assert set(servers.tunnels) == {
        f"CONNECT {each}" for each in ("pypi.site.test:443", "pypi.site.test:7000", "a.off.test:80")
    }
    assert set(servers.queries) <= {"site.test", "proxy.corp.test"}


@pytest.mark.core
@pytest.mark.parametrize(
    "settings, words",
    [
        ("[preset.all]\nhosts = *:443", "[preset.all]: hosts must"),
        ("[preset.empty]\nmirror = a.test", "[preset.empty]: hosts must"),
        ("[preset.npm]\nmirror = https://a.test/npm", "[preset.npm]: mirror is"),
        ("[egress]\npreset_proxy = http://me:hush@a.test:1", "preset_proxy is"),
        ("[egress]\npreset_proxy = https://a.test", "preset_proxy is"),
    ],
)
def test_a_wrong_preset_is_refused(daemon, reconfigure, tmp_path, settings, words):
    (tmp_path / "wrong.conf").write_text(settings)

    said = reload(daemon, tmp_path / "wrong.conf")

    assert words in said and "hush" not in said


def test_a_refusal_is_reported_with_the_exec_that_made_it(tenant):
    session = tenant.allowing("site.test", image="python")
    bystander = session.start(command="curl -s a.off.test; until [ -e go ]; do sleep 0.2; done")
    quiet = session.start(command="until [ -e go ]; do sleep 0.2; done")

    command = session.exec(command="curl -s b.off.test site.test:7000 site.test/hello 203.0.113.66")
    cell = session.exec(code="import socket; socket.getaddrinfo('c.off.test', 80)")
    session.shell("touch go")

    assert refused(command) == {
        "b.off.test": "not-listed",
        "site.test:7000": "port-not-listed",
        "203.0.113.66:80": "not-listed",
    }
    assert refused(cell) == {"c.off.test": "not-listed"}
    assert refused(session.wait(bystander)) == {"a.off.test": "not-listed"}
    assert "refused" not in session.wait(quiet) and "refused" not in session.cell("1")
    told = tenant.command("exec", session.id, "curl", "-s", "d.off.test").stderr
    assert "d.off.test was refused: it is not on this session's allow-list" in told


@pytest.mark.core
def test_apt_is_not_led_to_a_name_under_which_it_would_be_refused(tenant, servers):
    target = struct.pack("!3H", 0, 0, 80) + b"\3cdn\4site\4test\0"
    servers.records["_http._tcp.deb.site.test", 33] = [target]
    session = tenant.allowing("*.site.test")

    session.shell("/usr/lib/apt/apt-helper download-file http://deb.site.test/hello fetched")

    assert session.shell("cat fetched") == "hello\n"
