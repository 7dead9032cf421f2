"""What the gateway costs: in download speed, in memory, and in the time that a refusal takes."""

import socket
import ssl
import statistics
import threading

from harness import internet
from harness.bench.findings import Findings, Row
from harness.bench.rig import Rig, gvisor_daemon
from harness.daemon import Daemon
from harness.host import Host, LocalHost
from harness.internet import Internet
from harness.shell import Failure, say

DOWNLOAD_MIB = 1024
ROUNDS = 9
REFUSED = {
    "pip": "pip install -q --disable-pip-version-check -i https://refused.test/simple any",
    "git": "git clone -q https://refused.test/any",
}
OPEN_POLICY = """echo '{"network": {"allow": ["*"]}}' | mayfly tenant put default - > /dev/null"""


def time_refusals(daemon: Daemon) -> Row:
    """Seconds, by the guest's clock, for each tool's second run: the first reads its files in."""
    script = "; ".join(f"time {command} 2> /dev/null" for command in [*REFUSED.values()] * 2)
    output = daemon.as_admin(
        f"{OPEN_POLICY}; mayfly run --allow a.test bash -c 'TIMEFORMAT=%R; {script}; true'"
    )
    # The command also says which hosts were refused.
    times = [line for line in output.splitlines() if not line.startswith("mayfly:")]
    return dict(zip(REFUSED, map(float, times[len(REFUSED) :]), strict=True))


def serve(listener: socket.socket, tls: ssl.SSLContext) -> None:
    mebibyte = bytes(1 << 20)
    while True:
        with tls.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(4096)
            connection.sendall(
                b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (DOWNLOAD_MIB << 20)
            )
            for _ in range(DOWNLOAD_MIB):
                connection.sendall(mebibyte)


def start_server(host: Host, network: Internet) -> None:
    key = host.run_dir / "server.pem"
    host.run(f"openssl req -x509 -nodes -newkey ed25519 -subj /CN=bench -keyout {key} -out {key}")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(key)
    listener = network.within(lambda: socket.create_server((internet.SITE, 443)))
    threading.Thread(target=serve, args=(listener, tls), daemon=True).start()


def compare_downloads(daemon: Daemon) -> tuple[Row, Row]:
    """The guest's end of the link is taken from it, so that a native client stands in its place."""
    fetch = f"curl -fksS -o /dev/null -w '%{{speed_download}} ' https://{internet.SITE}"
    session = f'{{"network": {{"allow": ["{internet.SITE}"]}}}}'
    private_kib, *speeds = daemon.as_admin(
        f"""
        {OPEN_POLICY}
        curl -fsS -o /dev/null -H "Authorization: Bearer $MAYFLY_TOKEN" -d '{session}' \
            $MAYFLY_URL/v1/sessions
        cd /sys/fs/cgroup
        inmates=$(cat {{,pids/}}{daemon.name}/sandbox-*/cgroup.procs 2> /dev/null | xargs)
        pid_of() {{ ps -o pid=,comm= -p "$inmates" | awk -v name=$1 '$2 == name {{print $1}}'; }}
        awk '/^Pss_Anon:/ {{print $2}}' /proc/$(pid_of mayfly-gateway)/smaps_rollup
        unshare --net sleep infinity &
        trap "kill $!" EXIT
        until ! [ /proc/$!/ns/net -ef /proc/self/ns/net ]; do sleep 0.01; done
        nsenter -n -t $(pid_of mayfly-keeper) ip link set eth0 netns $!
        nsenter -n -t $! sh -ec 'ip address add 198.19.255.2/30 dev eth0; ip link set eth0 up
                                 ip route add default via 198.19.255.1'
        for round in $(seq {ROUNDS}); do {fetch}; nsenter -n -t $! {fetch}; done
        """
    ).split()
    if len(speeds) != 2 * ROUNDS:
        raise Failure(f"not every download gave its speed: {speeds}")
    direct, passed = (statistics.median(map(float, speeds[side::2])) / 2**20 for side in (0, 1))
    idle = round(int(private_kib) / 2**10, 2)
    return {"mib_per_s": round(direct)}, {"mib_per_s": round(passed), "idle_private_mib": idle}


def measure_refusals() -> Findings:
    say("timing refusals")
    with gvisor_daemon("max = 0") as daemon:
        rows = {"gVisor, in real time": time_refusals(daemon)}
    with Rig() as rig, rig.daemon("max = 0") as daemon:
        rows[f"KVM, in {rig.clock}"] = time_refusals(daemon)
    return Findings({"Seconds until a tool gives up on a host that is not allowed": rows})


def measure_gateway() -> Findings:
    say("timing downloads through a gateway")
    internet.seal()
    with LocalHost() as host, Internet(host) as network:
        start_server(host, network)
        with gvisor_daemon("max = 0") as daemon:
            direct, passed = compare_downloads(daemon)
    rows = {"Through a gateway": passed, "  Directly": direct}
    return Findings(
        {f"A TLS download of {DOWNLOAD_MIB} MiB by a native client, in real time": rows},
        {"gateway_vs_direct": round(passed["mib_per_s"] / direct["mib_per_s"], 3)},
    )
