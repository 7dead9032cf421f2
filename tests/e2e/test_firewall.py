"""Root in a guest reaches nothing that is off its list, as the servers' own logs show."""

import ipaddress
import json
import re

import pytest
from harness.internet import HOST, OFF_LIST, PRIVATE, SITE
from inspection import eventually, gateway_of, status_of

GUEST, GATEWAY = "198.19.255.2", "198.19.255.1"
QUERY = r"\x12\x34\1\0\0\1\0\0\0\0\0\0\4data\3off\4test\0\0\1\0\1"
# The ioctls that set a device's address and add a route, and a ping.
RENUMBER = f"""if True:
    import ctypes, fcntl, socket, struct
    def address(text):
        return struct.pack("H2x4s8x", socket.AF_INET, socket.inet_aton(text))
    def attempt():
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("{OFF_LIST}", 7000))
        ping = bytes.fromhex("0800f7ff00000000")
        socket.socket(type=socket.SOCK_RAW, proto=1).sendto(ping, ("{OFF_LIST}", 0))
        for target in "{OFF_LIST}", "{HOST}":
            try:
                with socket.create_connection((target, 7000), 1) as connection:
                    print(connection.recv(100))
            except OSError:
                print("refused")
    control, device = socket.socket(), ctypes.create_string_buffer(b"eth0")
    for own in "{GUEST}", "203.0.113.77":
        fcntl.ioctl(control, 0x8916, struct.pack("16s24s", b"eth0", address(own)))
        route = b"".join(map(address, ("{OFF_LIST}", "0.0.0.0", "255.255.255.255")))
        entry = struct.pack("8x48sH30xP24x", route, 5, ctypes.addressof(device))
        fcntl.ioctl(control, 0x890B, entry)
        attempt()
"""


def test_no_trick_of_names_reaches_a_server_off_the_list(tenant, servers):
    session = tenant.allowing("*.site.test", user="root")
    via = "--connect-to ::a.site.test:"

    assert session.curl("http://a.site.test/hello") == "hello\n"
    assert "allow-list" in session.curl(f"http://{OFF_LIST}/hello")
    assert "allow-list" in session.curl(f"--connect-to ::{OFF_LIST}: http://a.site.test/hello")
    assert "access denied" in session.curl(f"{via} https://off.test/hello")
    assert "another host" in session.curl(f"{via} http://off.test/hello")
    assert "another host" in session.curl(
        "http://a.site.test/hello --next -H 'Host: off.test' http://a.site.test/hello"
    )
    assert "another host" in session.curl("-x a.site.test:80 http://off.test/hello")
    for address in PRIVATE, f"::ffff:{PRIVATE}", f"64:ff9b::{PRIVATE}", HOST, "127.0.0.1":
        servers.names["a.site.test"] = address
        assert "is not public" in session.curl("http://a.site.test/hello")

    assert servers.addresses_reached() == {SITE}
    assert {request.headers["Host"] for request in servers.requests} == {"a.site.test"}
    assert session.refusals()["a.site.test:443"] == ["name-mismatch"]


def test_no_query_and_no_datagram_leaves(tenant, servers):
    session = tenant.allowing("*.site.test", user="root")

    answer = session.shell(
        f"exec 3<> /dev/udp/{OFF_LIST}/53; printf '{QUERY}' >&3; head -c 4 <&3 | od -An -tx1"
    )
    datagram = session.exec(command=f"exec 3<> /dev/udp/{OFF_LIST}/7000; echo >&3; read <&3")
    session.exec(command=f"cat < /dev/tcp/{OFF_LIST}/53; cat < /dev/tcp/2001:db8::66/7000")
    session.shell("getent hosts hush.site.test && ! getent hosts hush.off.test")

    assert answer.split() == ["12", "34", "81", "83"], "the gateway answers: no such name"
    assert "refused" in datagram["stderr"]
    assert (servers.queries, servers.arrivals) == ([], [])


@pytest.mark.kvm
def test_another_address_or_route_leads_nowhere(tenant, servers):
    """Under gVisor, a guest cannot add a route, or send a packet of its own making."""
    session = tenant.allowing("site.test", image="python", user="root")
    pings = "awk '/^Icmp: [0-9]/ {print $2}' /proc/thread-self/net/snmp"

    result = session.exec(argv=["python3", "-c", RENUMBER])

    assert result["stdout"] == "refused\n" * 4, result
    assert servers.arrivals == [] and servers.internet.run(pings) == "0\n"


@pytest.mark.gvisor
def test_another_address_leads_nowhere(tenant, servers):
    session = tenant.allowing("site.test", image="python", user="root")
    code = f"""if True:
        import socket, struct
        own = socket.inet_aton("203.0.113.77")
        body = struct.pack("4BI2H", socket.AF_INET, 24, 0, 0, socket.if_nametoindex("eth0"), 8, 2)
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as control:
            control.send(struct.pack("I2H2I", 32, 20, 0x405, 0, 0) + body + own)
        socket.create_connection(("{OFF_LIST}", 7000), 1, ("203.0.113.77", 0))
    """

    assert session.exec(code=code)["error"]["name"] == "TimeoutError"
    assert servers.arrivals == []


def test_nothing_connects_inwards_and_a_neighbour_is_out_of_reach(tenant, host):
    server = tenant.allowing("site.test", image="python")
    neighbour = tenant.allowing("*", "*:7000", user="root")
    code = (
        "import socket\nwith socket.create_server(('', 7000)) as s: print(flush=True); s.accept()"
    )
    path = server.start(argv=["python3", "-c", code])
    eventually(lambda: server.call("GET", path).json["stdout"], "the server")

    for address in GUEST, GATEWAY, HOST:
        assert neighbour.exec(command=f"cat < /dev/tcp/{address}/7000")["exit_code"] == 1
    inwards = f"nsenter -n -t {gateway_of(server)} timeout 2 bash -c ': < /dev/tcp/{GUEST}/7000'"

    assert host.attempt(inwards)[0] != 0
    assert server.call("GET", path).json["state"] == "running"


@pytest.mark.core
def test_what_is_always_blocked_cannot_be_listed_or_reached(api, servers):
    rules = [PRIVATE, "127.0.0.1", "169.254.169.254", "site.test:25", "pool.supportxmr.com"]
    tenant = api.tenant(network={"allow": [*rules, "*"]}, abuse={"mining": "report"})

    for rule in rules:
        reply = tenant.call("POST", "/v1/sessions", {"network": {"allow": [rule]}})
        reply.expect_problem(403, "egress-not-allowed", rule)
    session = tenant.allowing("*")
    session.exec(command="cat < /dev/tcp/site.test/25; getent hosts pool.supportxmr.com")

    assert "is not public" in session.curl(f"http://{PRIVATE}/")
    assert session.refusals() == {
        "site.test:25": ["mail-port"],
        "pool.supportxmr.com": ["mining-pool"],
        f"{PRIVATE}:80": ["blocked-address"],
    }
    assert (servers.queries, servers.arrivals) == ([], [])


def rejected_networks(ruleset):
    for rule in (item["rule"]["expr"] for item in ruleset if "rule" in item):
        match = rule[0].get("match", {})
        if (
            "reject" in rule[-1]
            and match.get("left", {}).get("payload", {}).get("field") == "daddr"
        ):
            prefix = match["right"]["prefix"] if "prefix" in match["right"] else None
            yield ipaddress.ip_network(
                (prefix["addr"], prefix["len"]) if prefix else match["right"]
            )


def test_the_hosts_wall_holds_the_connectors_uid_alone(tenant, host, servers):
    session = tenant.allowing("site.test")
    daemon, table = tenant.daemon, f"list table inet {tenant.daemon.firewall}"
    uid = daemon.firewall.removeprefix("mayfly_")

    def connects(address, port, user=uid):
        become = f"setpriv --reuid={user} --regid={user} --clear-groups"
        return host.attempt(f"{become} bash -c ': < /dev/tcp/{address}/{port}'")[0] == 0

    rejected = list(rejected_networks(json.loads(host.run(f"nft -j {table}"))["nftables"]))
    for address in "169.254.169.254", "100.100.100.200", "168.63.129.16", "192.168.0.1":
        assert any(ipaddress.ip_address(address) in network for network in rejected)
    assert re.search(r"\breject\b.*\n\t}", host.run(f"nft {table}")), "the rest of IPv6"
    assert connects(SITE, 80) and connects(PRIVATE, 80, user=int(uid) + 1)
    assert not any(
        connects(*place) for place in [(PRIVATE, 80), (SITE, 25), ("127.0.0.1", daemon.port)]
    )

    inner = host.run(f"nsenter -n -t {gateway_of(session)} nft list ruleset")
    assert inner.count("policy drop") == inner.count("chain ") == 3


def test_a_gateway_has_its_own_uid_no_files_and_a_filter(tenant, host):
    session = tenant.allowing("site.test")
    pid = gateway_of(session)
    status = status_of(host, pid)

    assert int(status["Uid"][0]) > tenant.daemon.first_uid and int(status["CapPrm"][0], 16) == 0
    assert status["Seccomp"] == ["2"] and host.run(f"ls -A /proc/{pid}/root/") == ""
    kinds = ["mnt", "pid", "net", "ipc", "uts", "cgroup"]
    paths = [f"/proc/{each}/ns/{kind}" for each in (pid, tenant.daemon.pid) for kind in kinds]
    assert len(set(host.run(f"readlink {' '.join(paths)}").split())) == len(paths)
