"""What code could do if it had taken over one of mayfly's processes, and how hard that is made."""

import re
import subprocess

import pytest
from inspection import eventually, gateway_of, init_of, status_of, storage_of

CLOSE, EPERM, ENOENT, EBADF = 3, -1, -2, -9
KILLED = "killed by SIGSYS\n"
PTRACE_SEIZE, KVM_CREATE_VCPU, CLONE_NEWUSER, AF_PACKET = 0x4206, 0xAE41, 0x10000000, 17
# Each is a number and three arguments, where None stands for a neighbour's pid.
CALLS = {
    "open": (257, 0, 0, 0),
    "socket": (41, 2, 1, 0),
    "signal": (62, None, 0, 0),
    "trace": (101, PTRACE_SEIZE, None, 0),
    "executable memory": (9, 0, 4096, 7),
    "another ioctl": (16, 0, KVM_CREATE_VCPU, 0),
}
CORE_CALLS = {
    **{name: CALLS[name] for name in CALLS if name not in ("open", "socket")},
    "raw socket": (41, AF_PACKET, 3, 0),
    "namespace": (272, CLONE_NEWUSER, 0, 0),
    "read memory": (310, None, 0, 0),
    "io_uring": (425, 1, 0, 0),
    "bpf": (321, 0, 0, 0),
    "run": (59, 0, 0, 0),
    "run at": (322, 0, 0, 0),
    "fork": (57, 0, 0, 0),
}


@pytest.fixture
def inject(host, built):
    def call(pid, numbers, neighbour=None):
        words = " ".join(str(neighbour if each is None else each) for each in numbers)
        return host.run(f"{built.build}/tools/inject-system-call {pid} {words}")

    return call


@pytest.mark.kvm
@pytest.mark.amd_too
def test_a_forbidden_system_call_kills_the_vmm(api, session, inject):
    neighbour = init_of(session)
    assert inject(neighbour, (CLOSE, 999, 0, 0)) == f"returned {EBADF}\n"

    for name, numbers in CALLS.items():
        victim = api.create(image="shell")
        assert inject(init_of(victim), numbers, neighbour) == KILLED, name
        eventually(lambda: victim.read().get("reason") == "crashed", "the session to end")

    assert session.shell("echo alive") == "alive\n"


@pytest.mark.core
def test_a_forbidden_system_call_kills_the_gateway(tenant, inject):
    neighbour = tenant.allowing("site.test")

    for name, numbers in {**CALLS, "connect": (42, 0, 0, 0)}.items():
        victim = tenant.allowing("site.test")
        outcome = inject(gateway_of(victim), numbers, gateway_of(neighbour))
        assert outcome == (f"returned {ENOENT}\n" if name == "open" else KILLED), name
        victim.delete()

    assert neighbour.curl("http://site.test/hello") == "hello\n"


@pytest.mark.amd_too
def test_the_core_and_the_storage_service_are_refused_what_they_do_not_need(
    session, daemon, host, inject
):
    for pid in daemon.pid, storage_of(daemon):
        threads = host.run(f"grep -h Seccomp: /proc/{pid}/task/*/status").split()

        assert set(threads) == {"Seccomp:", "2"}
        for name, numbers in CORE_CALLS.items():
            assert inject(pid, numbers, daemon.pid) == f"returned {EPERM}\n", name
    assert session.shell("echo alive") == "alive\n"


@pytest.mark.heavy
@pytest.mark.amd_too
def test_without_its_filter_a_jail_still_holds(tenant, daemon, host, built):
    own, other = (tenant.allowing("site.test") for _ in range(2))
    folder = f"{daemon.state_dir}/sandboxes/{other.id}"

    def probe(pid, neighbour):
        places = f"{folder}/console {folder}/agent.sock {daemon.port}"
        return host.run(f"{built.build}/tools/probe-jail {pid} {neighbour} {places}").split()

    for find in init_of, gateway_of:
        assert status_of(host, find(own))["Uid"] != status_of(host, find(other))["Uid"]
        assert probe(find(own), find(other)) == []
    unjailed = set(probe("$$", init_of(other)))
    assert unjailed >= {"read", "call", "connect", "signal", "trace", "peek"}


@pytest.mark.core
def test_every_program_is_hardened(built):
    programs = [
        built.build / "bin/mayfly",
        built.build / "bin/mayflyd",
        *built.build.glob("libexec/mayfly/mayfly-*"),
    ]
    assert len(programs) == 15

    for program in programs:
        elf = subprocess.check_output(["readelf", "--wide", "--all", program], text=True)
        assert re.search(r"Flags:.* NOW.* PIE", elf) and "GNU_RELRO" in elf, program
        assert re.search(r"GNU_STACK.* RW ", elf) and not re.search(r"LOAD.* RWE ", elf), program

    # A static program has the C library's own canaries and checks, so ours are looked for apart.
    for name in "agent", "core-session", "jailed-gateway", "jailed-vmm", "services-storage":
        library = built.build / f"lib{name}.a"
        needed = subprocess.check_output(["nm", "--undefined-only", library], text=True)
        assert "__stack_chk_fail" in needed and re.search(r"__\w+_chk$", needed, re.M), library
