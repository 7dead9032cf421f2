"""What the host itself shows of a daemon and its sandboxes."""

from harness.shell import wait_until


def eventually(condition, what, timeout_s=90):
    wait_until(condition, timeout_s, what, period_s=0.25)


def sandbox_pids(daemon):
    return [
        int(pid)
        for pid in daemon.host.run(f"cat {daemon.cgroup}/*/cgroup.procs /dev/null || true").split()
        if pid.isdigit()
    ]


def vmm_of(session):
    """The VMM that has the session's console open."""
    daemon = session.api.daemon
    found = daemon.host.run(
        f"""
        for pid in $(cat {daemon.cgroup}/*/cgroup.procs 2>/dev/null); do
            for fd in /proc/$pid/fd/*; do
                if [ $fd -ef {daemon.state_dir}/sandboxes/{session.id}/console ]; then echo $pid; fi
            done
        done
        """
    )
    return int(found)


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
