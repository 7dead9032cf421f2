"""The jail around runsc, as the host's kernel reports them."""

import pytest
from inspection import cgroup_of, init_of, status_of

pytestmark = pytest.mark.gvisor


def uids_in(session, host):
    pids = host.run(f"cat {cgroup_of(session, 'pids')}/cgroup.procs").split()
    return set(host.run(f"ps -o uid= -p {','.join(pids)}").split())


def test_no_process_in_a_jail_is_root_or_has_a_neighbours_uid(api, host):
    mine, theirs = (uids_in(api.create(), host) for _ in range(2))

    assert len(mine) == len(theirs) == 2 and not mine & theirs
    assert min(map(int, mine | theirs)) >= api.daemon.first_uid


def test_a_jail_has_its_own_namespaces_and_no_folder_of_the_hosts(session, host):
    pid = init_of(session)
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]

    paths = [f"/proc/{each}/ns/{kind}" for each in (pid, session.api.daemon.pid) for kind in kinds]
    mounts = [row.split() for row in host.run(f"cat /proc/{pid}/mounts").splitlines()]

    assert len(set(host.run(f"readlink {' '.join(paths)}").split())) == len(paths)
    assert status_of(host, pid)["NoNewPrivs"] == ["1"]
    assert {row[1] for row in mounts if row[3].startswith("rw")} == {
        *("/guest", "/scratch", "/proc", "/whole-proc", "/tmp"),
        *("/dev/null", "/dev/zero", "/dev/urandom"),
    }
    assert {row[1] for row in mounts if row[3].startswith("ro")} == {
        *("/", "/agent", "/runsc", "/gvisor-bin", "/image", "/upper", "/proc/meminfo"),
        *("/memory-events", "/memory-statistics", "/task-events"),
    }
    devices = host.run(f"tail -n +3 /proc/{pid}/net/dev | cut -d: -f1").split()
    assert set(devices) == {"lo", "eth0", "guest"}, "a link with both of its ends"


def test_the_image_keeps_its_owners_and_no_session_can_change_it(api):
    first = api.create()

    assert first.shell("stat -c %U:%G /etc/shadow /workspace") == "root:shadow\nuser:user\n"
    first.shell("rm /usr/bin/git; echo x > /etc/passwd", user="root")
    api.create().shell("git --version; grep -q ^user: /etc/passwd")


def test_a_guest_has_loopback(session):
    code = """if True:
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname())
    """

    assert session.exec(code=code)["error"] is None
