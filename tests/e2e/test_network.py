"""What a session can reach, and what it is told of the rest."""

import hashlib
import ipaddress
import json
import random
import struct

import pytest
from harness import internet
from inspection import (
    await_resource_counts,
    resource_counts,
    eventually,
    eventually_ended,
    gateway_of,
)
from servers import BANNER

MIB = 1 << 20
GATEWAY_REPAIRS_MAX = 5
PIP = "pip install -q --disable-pip-version-check -i https://pypi.site.test/simple greeting"
GIT = "git clone -q https://git.site.test/project.git"


def hold_connection(session, host="site.test"):
    """The exec ends when its connection does."""
    path = session.start(command=f"cat < /dev/tcp/{host}/7000")
    eventually(lambda: session.call("GET", path).json["stdout"], "the connection")
    return path


@pytest.mark.main
@pytest.mark.heavy
def test_pip_git_and_curl_work_with_no_settings(tenant, servers):
    session = tenant.allowing("*.site.test", image="python")

    session.shell(f"{PIP} && {GIT}", timeout_s=170)

    assert session.shell("python3 -c 'import greeting; print(greeting.TEXT)'; cat project/*") == (
        "hello from a wheel\ncloned\n"
    )
    assert session.curl("http://Www.Site.Test./hello https://a.site.test/hello") == "hello\n" * 2
    assert set(servers.queries) == {f"{name}.site.test" for name in ("pypi", "git", "www", "a")}


@pytest.mark.core
def test_pip_and_git_are_refused_without_waiting(tenant, servers):
    session = tenant.allowing("other.site.test", image="python")
    # Any wait for a retry, or for an answer that never comes, would be a sleep or a timeout.
    pip, git = session.exec(command=PIP), session.exec(command=GIT)

    assert pip["exit_code"] == 1 and "Name or service not known" in pip["stderr"]
    assert git["exit_code"] == 128 and "Could not resolve host: git.site.test" in git["stderr"]
    assert pip["stderr"].count("Retrying") == 1
    assert session.refusals() == {"pypi.site.test": ["not-listed"], "git.site.test": ["not-listed"]}
    assert (servers.queries, servers.arrivals) == ([], [])
    assert "other.site.test" in session.shell("cat /etc/resolv.conf")


def test_a_session_without_network_is_told_so_at_once(session, servers):
    direct = session.exec(command=f"echo > /dev/tcp/{internet.SITE}/80")

    assert "unreachable" in direct["stderr"] or "No route" in direct["stderr"]
    assert "Could not resolve host" in session.curl("http://site.test/hello")
    assert (servers.queries, servers.arrivals) == ([], [])


def test_any_tcp_protocol_passes_whole_and_is_counted(tenant):
    session = tenant.allowing("site.test:7000", "site.test")
    data = random.Random(5).randbytes(3 * MIB)
    session.file("PUT", "data", data).expect(201)
    size = len(BANNER) + len(data)

    echoed = session.shell(
        f"exec 3<> /dev/tcp/site.test/7000; cat data >&3 & head -c {size} <&3 | md5sum"
    )
    downloaded = session.curl(f"https://site.test/zeros?size={8 * MIB} | md5sum")

    assert echoed.split()[0] == hashlib.md5(BANNER + data).hexdigest()
    assert downloaded.split()[0] == hashlib.md5(bytes(8 * MIB)).hexdigest()
    session.delete()
    eventually_ended(session)
    usage = session.usage()
    echo, tls = usage["destinations"]
    assert echo == {
        "destination": "site.test:7000",
        "host": "site.test",
        "address": internet.SITE,
        "connections": 1,
        "egress_bytes": len(data),
        "download_bytes": size,
        "refusals": {},
    }
    assert usage["download_bytes"] == size + tls["download_bytes"] > 11 * MIB
    records = tenant.audit(destination="site.test:7000")
    assert records[0]["kind"] == "egress.allowed" and records[0]["session"] == session.id
    assert sum(record.get("download_bytes", 0) for record in records) == size
    assert len(tenant.audit(destination="site.test", kind="egress.allowed")) == 2


@pytest.mark.slow
def test_300_connections_in_a_row_all_work(tenant, servers, scaled):
    session, count = tenant.allowing("site.test"), scaled(300)

    urls = f"'http://site.test/hello?[1-{count}]'"
    answers = session.curl(f"-H 'Connection: close' {urls}", timeout_s=2 * count)

    assert answers == "hello\n" * count
    assert len(servers.arrivals) == session.usage()["destinations"][0]["connections"] == count
    assert len(session.audit()) < 200


@pytest.mark.core
def test_a_refusal_says_why(tenant, servers):
    session = tenant.allowing("site.test:443", "nowhere.test", "site.test:7000")

    assert "has the host, but not that port" in session.curl("http://site.test/")
    assert "its name does not resolve" in session.curl("http://nowhere.test/")
    assert "not on this session's allow-list" in session.curl(f"http://{internet.SITE}/")
    assert "access denied" in session.curl(f"https://{internet.SITE}/")
    assert "403" in session.curl("-I http://site.test/")
    assert servers.arrivals == []
    eventually(lambda: len(session.audit(kind="egress.denied")) >= 4, "the records")


@pytest.mark.core
def test_a_list_is_understood_as_people_write_it_and_lies_within_the_tenants(api):
    tenant = api.tenant(network={"allow": ["*.Site.test", "b.test:7000", "c.test"]})

    def refusal(*rules):
        return tenant.call("POST", "/v1/sessions", {"network": {"allow": list(rules)}})

    session = tenant.allowing("A.site.TEST.", "https://me@x.site.test/a?b", "b.test:7000", "c.test")

    assert session.created["network"] == {
        "mode": "allow_list",
        "allow": ["a.site.test", "x.site.test:443", "b.test:7000", "c.test"],
    }
    for rule in "site.test", "b.test", "*", "*.test", "c.test:8080":
        refusal(rule).expect_problem(403, "egress-not-allowed", rule)
    for rule in "", "a b", "a.*.test", "c.test:99999":
        refusal(rule).expect_problem(400, "invalid-request", "network.allow")
    api.tenant().call("POST", "/v1/sessions", {"network": {"allow": ["c.test"]}}).expect(403)


@pytest.mark.core
def test_gvisor_can_have_a_stricter_ceiling(api):
    tenant = api.tenant(network={"allow": ["*"], "gvisor_allow": ["site.test"]})

    tenant.allowing("site.test")
    reply = tenant.call("POST", "/v1/sessions", {"network": {"allow": ["off.test"]}})

    reply.expect_problem(403, "egress-not-allowed", "gvisor_allow")


def test_a_patch_gives_a_network_and_closes_what_it_takes_away(tenant):
    session = tenant.create(image="shell")

    def allow(*rules):
        session.call("PATCH", body={"network": {"allow": list(rules)}}).expect(200)

    allow("site.test:7000", "kept.site.test:7000")
    lost, kept = hold_connection(session), hold_connection(session, "kept.site.test")
    allow("kept.site.test:7000", "new.site.test")

    assert "reset" in session.wait(lost)["stderr"]
    assert session.curl("http://new.site.test/hello") == "hello\n"
    assert session.call("GET", kept).json["state"] == "running"
    allow()
    session.wait(kept)
    assert "Could not resolve" in session.curl("http://new.site.test/hello")


@pytest.mark.core
def test_narrowing_a_tenant_narrows_its_live_sessions(api, tenant):
    session = tenant.allowing("site.test:7000")
    held = hold_connection(session)

    api.call("PUT", tenant.path, {}).expect(200)

    assert session.wait(held)["exit_code"] == 1
    assert session.exec(command="cat < /dev/tcp/site.test/7000")["stdout"] == ""


@pytest.mark.core
def test_past_a_byte_limit_connections_are_refused_and_the_session_lives(tenant, servers):
    sender = tenant.allowing("site.test", limits={"egress_bytes": 100_000})
    receiver = tenant.allowing("site.test", limits={"download_bytes": 100_000})

    sender.exec(command="head -c 1M /dev/zero | curl -T - https://site.test/hello")
    received = receiver.shell(f"curl -s https://site.test/zeros?size={MIB} | wc -c")

    assert int(received) < receiver.usage()["download_bytes"] == 100_000
    assert sender.usage()["egress_bytes"] == 100_000
    assert "limits.egress_bytes" in sender.curl("http://site.test/hello")
    assert "limits.download_bytes" in receiver.curl("http://site.test/hello")


@pytest.mark.core
def test_past_the_rate_connections_wait(tenant):
    session = tenant.allowing("site.test", limits={"connections_per_s": 5})

    result = session.exec(command="curl -H 'Connection: close' 'http://site.test/hello?[1-15]'")

    assert result["stdout"] == "hello\n" * 15 and result["duration_ms"] > 1700


@pytest.mark.core
def test_an_admin_can_block_a_host_or_cut_all_egress_at_once(own_daemon, servers):
    api = own_daemon()
    session = api.networked_tenant().allowing("*", "*:7000")
    fetch = "http://www.site.test/hello"

    for do, undo, told in [
        (["cut-egress"], ["restore-egress"], "has cut all egress"),
        (["block", "Site.Test"], ["unblock", "site.test"], "Could not resolve"),
        (["block", "203.0.113.8/29"], ["unblock", "203.0.113.8/29"], "or is blocked"),
    ]:
        held = hold_connection(session)
        assert api.command("host", *do).returncode == 0
        session.wait(held)
        api.daemon.stop()
        api.daemon.start()
        servers.forget()
        assert told in session.curl(fetch) and servers.arrivals == []
        assert api.command("host", *undo).returncode == 0
        assert session.curl(fetch) == "hello\n"


@pytest.mark.heavy
@pytest.mark.slow
def test_with_the_daemon_dead_nothing_new_gets_out(own_daemon, servers, host):
    api = own_daemon("[pool]\nmax = 1\n")
    before, tenant = resource_counts(api, 1), api.networked_tenant()
    session, offline = tenant.allowing("site.test", "site.test:7000"), api.create()
    # The server's banner sets it off, which comes only once the daemon has gone.
    attempt = "until curl -s http://site.test/hello | grep daemon; do sleep 0.1; done"
    path = session.start(command=attempt)
    held = hold_connection(session)
    eventually(lambda: servers.requests, "the first request")

    api.daemon.stop("KILL")
    reached = len(servers.arrivals)
    host.run(f"sleep {host.slowness}")
    assert len(servers.arrivals) <= reached + 1
    session.api.daemon.start()

    assert session.call("GET", held).json["state"] == "running"
    session.call("POST", f"{path}/signal", {"signal": "KILL"})
    assert session.curl("http://site.test/hello") == "hello\n"
    counts = [each["connections"] for each in session.usage()["destinations"]]
    assert len(servers.arrivals) - 2 <= sum(counts) <= len(servers.arrivals)

    # One that dies again and again is not replaced for ever, and then nothing gets out.
    for lost in range(1, GATEWAY_REPAIRS_MAX + 2):
        fetch = "curl -sm 20 http://site.test/hello"
        eventually(lambda: session.try_exec(command=fetch).json.get("stdout"), "the network")
        host.run(f"kill -KILL {gateway_of(session)}")
        eventually(lambda: len(session.audit(kind="egress.lost")) == lost, "its loss")
    servers.forget()
    assert "curl: (" in session.curl("http://site.test/hello") and servers.arrivals == []
    assert offline.shell("echo fine") == "fine\n"
    session.delete(), offline.delete()
    # Under gVisor it has been through the store, which keeps its tenant's key and folders.
    eventually(lambda: api.call("GET", tenant.path).json["stored_bytes"] == 0, "the collection")
    in_store = int(host.run(f"find {api.daemon.state_dir}/snapshots -mindepth 1 | wc -l"))
    await_resource_counts(api, 1, [before[0] + 1, *before[1:4], before[4] + in_store, before[5]])


@pytest.mark.core
@pytest.mark.slow
def test_the_operator_can_exempt_a_mirror_and_guests_then_use_it(tenant, reconfigure, servers):
    reconfigure(
        "[egress]\nexempt = Mirror.corp.test\npip_index = https://mirror.corp.test/simple\n"
        "npm_registry = https://mirror.corp.test/npm\napt_mirror = http://mirror.corp.test/debian\n"
    )
    session, wide = tenant.allowing("*.corp.test", image="python"), tenant.allowing("*")

    session.shell("pip install -q --disable-pip-version-check greeting")

    assert session.shell("echo $NPM_CONFIG_REGISTRY") == "https://mirror.corp.test/npm\n"
    session.exec(command="apt-get update", user="root")
    assert any(request.path.startswith("/debian/dists/") for request in servers.requests)
    servers.forget()
    assert "is not public" in session.curl("http://other.corp.test/hello")
    assert "allow-list" in wide.curl("http://mirror.corp.test/hello")
    assert servers.arrivals == []


@pytest.mark.core
def test_mayfly_run_can_allow_a_host(tenant):
    done = tenant.command("run", "--allow", "site.test", "curl", "-s", "https://site.test/hello")

    assert (done.returncode, done.stdout) == (0, "hello\n")


def address_of(session, name):
    return session.shell(f"getent ahostsv4 {name}").split()[0]


def test_an_address_that_a_guest_has_cached_keeps_its_host(tenant, servers):
    session = tenant.allowing("*.site.test")
    cached = {name: address_of(session, name) for name in ("a.site.test", "b.site.test")}
    (child,) = session.fork(1)
    session.pause(store=True)

    for copy in session, child:
        assert address_of(copy, "c.site.test") not in cached.values()
        for name, address in reversed(cached.items()):
            assert copy.curl(f"--resolve {name}:443:{address} https://{name}/hello") == "hello\n"
    # Libraries that guard against request forgery refuse any other.
    assert all(ipaddress.ip_address(each).is_global for each in cached.values())


@pytest.mark.core
def test_srv_and_txt_records_of_an_allowed_host_are_found(tenant, servers):
    target = b"\x02db\x04site\x04test\x00"
    servers.records["_mongodb._tcp.cluster.site.test", 33] = [struct.pack("!3H", 1, 2, 7) + target]
    servers.records["cluster.site.test", 16] = [b"\x04a=bc\x01d"]
    servers.records["off.test", 16] = [b"\x06hidden"]
    session = tenant.allowing("cluster.site.test", image="node")

    def look_up(call):
        code = f"require('dns').promises.{call}.catch(e => e.code).then(JSON.stringify)"
        return json.loads(session.exec(argv=["node", "-e", f"{code}.then(console.log)"])["stdout"])

    (found,) = look_up("resolveSrv('_mongodb._tcp.cluster.site.test')")
    assert found.items() >= {"name": "db.site.test", "port": 7, "priority": 1, "weight": 2}.items()
    assert look_up("resolveTxt('cluster.site.test')") == [["a=bc", "d"]]
    assert look_up("resolveSrv('cluster.site.test')") == "ENODATA"
    assert look_up("resolveTxt('off.test')") == "ENOTFOUND" and "off.test" not in servers.queries
    over_tcp = session.shell("RES_OPTIONS=use-vc getent ahostsv4 cluster.site.test")
    assert over_tcp.split()[0] == address_of(session, "cluster.site.test")


@pytest.mark.core
def test_records_tell_nothing_of_an_internal_name(tenant, servers):
    servers.records["inner.corp.test", 16] = [b"\x06hidden"]
    session = tenant.allowing("*", image="node")

    told = session.exec(argv=["node", "-e", "dns.resolveTxt('inner.corp.test', console.log)"])

    assert "hidden" not in told["stdout"] and "queryTxt" in told["stdout"]


@pytest.mark.core
def test_the_apt_mirror_takes_the_place_of_deb822_sources(tenant, reconfigure, servers):
    reconfigure("[egress]\napt_mirror = http://mirror.site.test/debian\n")
    session = tenant.create(image="shell")
    sources = "Types: deb\nURIs: http://deb.debian.org/debian\nSuites: own\nComponents: main\n"
    write = "rm /etc/apt/sources.list; cat > /etc/apt/sources.list.d/debian.sources"
    session.shell(write, user="root", stdin=sources)

    session.call("PATCH", body={"network": {"allow": ["mirror.site.test"]}}).expect(200)

    session.exec(command="apt-get update", user="root")
    assert "/debian/dists/own/InRelease" in [request.path for request in servers.requests]


def test_a_session_whose_gateway_dies_gets_another(tenant, host):
    session = tenant.allowing("site.test")
    session.cell("kept=1", "bash")

    for paused in False, True:
        gateway = gateway_of(session)
        if paused:
            session.pause()
        host.run(f"kill -KILL {gateway}")

        eventually(lambda: session.audit(kind="egress.lost") or paused, "its loss")
        fetch = "curl -sm 20 http://site.test/hello"
        eventually(lambda: session.try_exec(command=fetch).json.get("stdout"), "the network")
    assert session.cell("echo $kept", "bash")["stdout"] == "1\n"
