"""What the host itself shows of a daemon and its sandboxes."""

import contextlib
import operator
import re
import uuid

from harness.shell import wait_until


def eventually(condition, what, timeout_s=90):
    wait_until(condition, timeout_s, what, period_s=0.1)


def eventually_ended(session, timeout_s=90):
    """The audit's record of its end. Asking does not keep the session from being idle."""
    eventually(lambda: session.audit(kind="session.ended"), "its end", timeout_s)
    return session.audit(kind="session.ended")[0]


def reload(daemon, *overlays):
    """Returns what the daemon says of it."""
    seen = len(daemon.log_text())
    daemon.configure(*daemon.overlays, *overlays)
    daemon.write_config()
    daemon.host.run(f"kill -HUP {daemon.pid}")

    def outcome():
        return re.search(r"the config (is reloaded|stays.*)", daemon.log_text()[seen:])

    eventually(outcome, "the reload")
    return outcome()[0]


def start_as_after_a_reboot(daemon):
    host = daemon.host
    host.write(host.scratch / "boot-id", f"{uuid.uuid4()}\n")
    another_boot = f"mount --bind {host.scratch}/boot-id /proc/sys/kernel/random/boot_id"
    daemon.launch(f"unshare -m sh -c '{another_boot}; exec \"$@\"' -")
    daemon.wait_until_serving()


@contextlib.contextmanager
def small_disk(host, folder, mib):
    host.run(f"mount --mkdir -t tmpfs -o size={mib}M small {folder}")
    try:
        yield
    finally:
        host.run(f"umount --lazy {folder}")


def sandbox_cgroups(daemon):
    """Under cgroups v1, those of the pids controller."""
    return f"/sys/fs/cgroup/{{,pids/}}{daemon.name}/sandbox-*"


def jail_inits(daemon):
    """The pid of each VMM or keeper."""
    found = daemon.host.run(
        f"""
        for pid in $(cat {sandbox_cgroups(daemon)}/cgroup.procs 2>/dev/null); do
            read -r name < /proc/$pid/comm || continue
            if [[ $name =~ mayfly-(vmm|keeper) ]]; then echo $pid; fi
        done 2>/dev/null
        """
    )
    return [int(pid) for pid in found.split()]


def storage_of(daemon):
    return int(daemon.host.run(f"pgrep -P {daemon.pid} mayfly-storage"))


def init_of(session):
    """The VMM or keeper that has the session's console open."""
    daemon = session.api.daemon
    found = daemon.host.run(
        f"""
        for pid in {' '.join(map(str, jail_inits(daemon)))}; do
            for fd in /proc/$pid/fd/*; do
                if [ $fd -ef {daemon.state_dir}/sandboxes/{session.id}/console ]; then echo $pid; fi
            done
        done
        """
    )
    return int(found)


def cgroup_of(session, controller):
    rows = session.api.daemon.host.run(f"cat /proc/{init_of(session)}/cgroup").split()
    paths = {names: path for _, names, path in (row.split(":") for row in rows)}
    for names, path in paths.items():
        if controller in names.split(","):
            return f"/sys/fs/cgroup/{controller}{path}"
    return f"/sys/fs/cgroup{paths['']}"


def resource_counts(api, sandboxes):
    """Counts of descriptors, processes, cgroups and files, once only that many sandboxes exist.

    A base keeps its working set, and a slot its empty network namespace, so those are left out.
    """
    daemon = api.daemon
    daemon.wait_for_pools()
    eventually(lambda: host_report(api)["capacity"]["sandboxes"] == sandboxes, "the clean-up")
    counts = daemon.host.run(
        f"""
        launcher=$(pgrep -P {daemon.pid} mayfly-launcher)
        storage=$(pgrep -P {daemon.pid} mayfly-storage)
        ls -l /proc/{daemon.pid}/fd | grep -vc memfd:working-set
        ls -l /proc/$launcher/fd /proc/$storage/{{fd,task}} | grep -vc ' net:'
        pgrep -P $launcher | wc -l
        find {daemon.own_cgroups} -type d 2>/dev/null | wc -l
        find {daemon.state_dir} | wc -l
        grep -ls {daemon.state_dir} /sys/block/loop*/loop/backing_file | wc -l
        """
    )
    return [int(count) for count in counts.split()]


def await_resource_counts(api, sandboxes, before):
    """The connection that asked about the pool may still be closing."""
    eventually(
        lambda: all(map(operator.le, resource_counts(api, sandboxes), before)), f"at most {before}"
    )


def status_of(host, pid):
    rows = (row.partition(":") for row in host.run(f"cat /proc/{pid}/status").splitlines())
    return {name: value.split() for name, _, value in rows}


def peak_memory_kib(daemon):
    return int(status_of(daemon.host, daemon.pid)["VmHWM"][0])


def reset_peak_memory(daemon):
    daemon.host.run(f"echo 5 > /proc/{daemon.pid}/clear_refs")
    return peak_memory_kib(daemon)


def host_report(api):
    return api.call("GET", "/v1/host").expect(200).json


def gateway_of(session):
    pids = session.api.daemon.host.run(f"cat {cgroup_of(session, 'pids')}/cgroup.procs").split()
    return int(
        session.api.daemon.host.run(
            f"ps -o pid=,comm= -p {','.join(pids)} | awk '$2 == \"mayfly-gateway\" {{print $1}}'"
        )
    )


def clones_differ(api, clones, image, language, code, count):
    """The code prints that many values, each of which must be another in every clone."""
    rows = []
    for _ in range(clones):
        session = api.create(image=image, size="tiny")
        rows.append(session.cell(code, language)["stdout"].split())
        session.delete()
    assert [len(set(column)) for column in zip(*rows)] == [clones] * count, rows


def traces_of(daemon):
    """Its sandboxes' folders, disks, cgroups and loop devices."""
    return daemon.host.run(
        f"""
        cd {daemon.state_dir}
        ls -d sandboxes/* consoles/* disk-* {sandbox_cgroups(daemon)} 2>/dev/null || true
        grep -ls {daemon.state_dir} /sys/block/loop*/loop/backing_file || true
        """
    ).split()
