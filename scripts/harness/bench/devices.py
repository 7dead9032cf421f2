"""The throughput of our virtio devices beside the peers', with the same guest and client."""

import json

from harness.bench import firecracker, peers
from harness.bench.findings import Findings, Row, Table, ratio, row_of
from harness.bench.rig import Rig
from harness.shell import say

MIB, ROUNDS = 64, 3
# With two vCPUs on an emulated host's one CPU, much of the time would go on spinning for locks.
UNLIMITED = "max = 0\n[size.small]\nvcpus = 1\ndisk_rate = 1000GiB\ndisk_ops = 1000000"
GUEST_MAC = "02:6d:66:00:00:02"
FIRECRACKER: dict[str, object] = {
    "machine-config": {"vcpu_count": 1, "mem_size_mib": 1024},
    "network-interfaces": [{"iface_id": "net", "host_dev_name": "bench", "guest_mac": GUEST_MAC}],
}
QEMU_NETWORK = (
    f"-netdev tap,id=net,fd=20,vhost=on -device virtio-net-device,netdev=net,mac={GUEST_MAC}"
)


def time_transfers(rig: Rig, target: str, start: str = "") -> Table:
    output = rig.run(f"{start} unshare --net time-devices {MIB} {rig.rounds(ROUNDS)} {target}")
    return {name: row_of(samples) for name, samples in json.loads(output.splitlines()[-1]).items()}


def time_ours(rig: Rig) -> Table:
    say("timing mayfly's devices")
    with rig.daemon(UNLIMITED) as daemon:
        rig.run("crowd add 1", daemon)
        daemon.stop()
        return time_transfers(rig, f"{daemon.state_dir}/sandboxes/*")


def time_qemus(rig: Rig) -> Table:
    say("timing QEMU's devices")
    command = peers.qemu_command(rig, QEMU_NETWORK, vcpus=1)
    return time_transfers(rig, command, peers.qemu_folder(rig))


def time_firecrackers(rig: Rig, peer: firecracker.Firecracker) -> Table:
    say("timing Firecracker's devices")
    peer.configure(FIRECRACKER)
    with peer.cleaning_up():
        return time_transfers(rig, "firecracker", f"cd {peer.folder};")


def with_rate(row: Row) -> Row:
    counts = {name: count for name, count in row.items() if not name.endswith("_ms")}
    return {"mib_per_s": round(1000 * MIB / row["median_ms"]), **counts}


def measure() -> Findings:
    with Rig(peers=peers.QEMU) as rig:
        ours, others = time_ours(rig), {"QEMU": time_qemus(rig)}
        if peer := firecracker.set_up(rig):
            others["Firecracker"] = time_firecrackers(rig, peer)
    rows: Table = {}
    summary: Row = {}
    for name in ours:
        title = name.replace("_", " ")
        rows[title.capitalize()] = with_rate(ours[name])
        for other, theirs in others.items():
            rows[f"  {other}, {title}"] = with_rate(theirs[name])
            key = f"{name.partition('_')[0]}_vs_{other.lower()}"
            speed = ratio(theirs[name], ours[name])
            summary[key] = min(summary.get(key, speed), speed)
    return Findings({f"Transfers of {MIB} MiB, in {rig.clock}": rows}, summary)
