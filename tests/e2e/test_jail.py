"""The jail around a VMM, as the host's kernel reports them."""

import pytest
from inspection import status_of, init_of

pytestmark = [pytest.mark.kvm, pytest.mark.amd_too]

NO_CAPABILITIES = ["0000000000000000"]
CAPABILITY_SETS = ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"]
NAMESPACES = ["mnt", "pid", "net", "ipc", "uts", "cgroup"]


def test_a_vmm_has_its_own_uid_and_namespaces_and_nothing_else(api, host):
    pids = [init_of(api.create()) for _ in range(2)]
    statuses = [status_of(host, pid) for pid in pids]

    for pid, status in zip(pids, statuses):
        (uid,) = set(status["Uid"] + status["Gid"])
        assert int(uid) >= api.daemon.first_uid and status["Groups"] == []
        assert [status[name] for name in CAPABILITY_SETS] == [NO_CAPABILITIES] * 5
        assert (status["NoNewPrivs"], status["NSpid"][-1]) == (["1"], "1")
        assert set(host.run(f"grep -h Seccomp: /proc/{pid}/task/*/status").split()) == {
            "Seccomp:",
            "2",
        }
        assert host.run(f"ls -A /proc/{pid}/root/") == ""
        (mount,) = host.run(f"cat /proc/{pid}/mounts").splitlines()
        assert " / tmpfs ro," in mount
        assert host.run(f"tail -n +3 /proc/{pid}/net/dev | cut -d: -f1").split() == ["lo"]
    assert statuses[0]["Uid"] != statuses[1]["Uid"]
    paths = [f"/proc/{pid}/ns/{kind}" for pid in (*pids, api.daemon.pid) for kind in NAMESPACES]
    assert len(set(host.run(f"readlink {' '.join(paths)}").split())) == len(paths)


def test_a_vmm_holds_no_dev_kvm_and_can_write_only_its_own_files(session, host):
    pid = init_of(session)

    held = host.run(f"find /proc/{pid}/fd -lname '/*' ! -lname /dev/null -printf '%M %l\\n'")
    shared = host.run(f"grep -E '/bases/|working-set|root.erofs' /proc/{pid}/maps").splitlines()

    own = f"{session.api.daemon.state_dir}/sandboxes/{session.id}"
    others = [row.split()[:2] for row in held.splitlines() if own not in row]
    assert {rights for rights, _ in others} == {"lr-x------"}
    names = sorted(path.rpartition("/")[2] for _, path in others)
    assert names in (["disk", "root.erofs"], ["disk", "memfd:working-set", "root.erofs"])
    assert sorted(held.splitlines())[len(others) :] == [
        f"lrwx------ {own}/{name}" for name in ("console", "disk")
    ]
    assert shared and all(row.split()[1] == "rw-p" for row in shared)
    assert f"{5 << 30} " in host.run(f"grep 'file size' /proc/{pid}/limits")


def test_guard_pages_lie_around_a_guests_memory(api, host):
    pid = init_of(api.create(size="tiny"))
    rows = [row.split() for row in host.run(f"cat /proc/{pid}/maps").splitlines()]
    areas = [(*(int(end, 16) for end in row[0].split("-")), row[1]) for row in rows]
    guards = [
        (start, end) for start, end, rights in areas if rights == "---p" and end - start >= 2 << 20
    ]

    assert any(above - below == 512 << 20 for _, below in guards for above, _ in guards)
    assert not any("wx" in rights for _, _, rights in areas)


def test_the_filter_allows_fewer_than_35_system_calls(built, host):
    allowed = host.run(f"{built.build}/tools/count-allowed-calls")

    assert 0 < int(allowed) < 35


def test_a_guest_cannot_call_the_host(session):
    code = "import socket\nsocket.socket(socket.AF_VSOCK).connect((2, 5000))"

    assert session.exec(code=code)["error"]["name"] == "ConnectionResetError"
