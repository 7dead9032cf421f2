"""Choosing an isolation, and checking a host."""

import pytest
from harness.host import cpu_can_virtualise
from harness.shell import Failure
from inspection import host_report, status_of

NO_CAPABILITIES = ["0000000000000000"]


def check(daemon, *settings):
    config = daemon.host.scratch / f"{daemon.name}.effective.conf"
    extra = daemon.host.scratch / "check.conf"
    daemon.host.write(extra, "\n".join(settings))
    return daemon.host.attempt(f"{daemon.program} --check -c {config} -c {extra}")


def test_the_core_has_given_up_root(daemon, host):
    status = status_of(host, daemon.pid)

    assert "0" not in status["Uid"] + status["Gid"]
    assert status["CapPrm"] == status["CapEff"] == status["CapBnd"] == NO_CAPABILITIES
    assert host.run(f"stat -c %a {daemon.state_dir}/admin.token") == "600\n"


def test_auto_says_what_it_chose_and_why(own_daemon, host, isolation):
    expected = "kvm" if host.slowness > 1 or cpu_can_virtualise() else "gvisor"
    if expected != isolation:
        pytest.skip(f"this host would choose {expected}")
    api = own_daemon("isolation = auto\n[pool]\nmax = 0\n")

    report = host_report(api)

    assert report["isolation"] == api.create().created["isolation"] == expected
    assert "hardware virtualisation" in report["isolation_reason"]
    assert f"use {expected} isolation, since {report['isolation_reason']}" in api.daemon.log_text()


def test_check_passes_on_a_host_that_works(daemon, isolation):
    status, output = check(daemon)

    topics = {line[9:].partition(":")[0] for line in output.splitlines()}
    assert status == 0, output
    assert f"isolation: {isolation}" in output
    assert topics > {
        "virtualisation",
        "config",
        "cgroups",
        "memory",
        "kernel",
        "kernel.pid_max",
        "SMT",
        "KSM",
        "swap",
        "disk space",
    }


def test_check_gives_every_failure_with_its_fix(daemon):
    status, output = check(
        daemon, "user = ghost", "[jail]", "cgroup = /run/x", "[sessions]", "default_image = cobol"
    )

    failures = [line for line in output.splitlines() if line.startswith("FAILED")]
    assert status == 1 and len(failures) == 3
    assert all(fix in output for fix in ("useradd --system ghost", "Boot with", "default_image"))


@pytest.mark.gvisor
@pytest.mark.skipif(cpu_can_virtualise(), reason="this machine has hardware virtualisation")
def test_kvm_never_falls_back(own_daemon):
    with pytest.raises(Failure, match="no hardware virtualisation.*isolation = gvisor"):
        own_daemon("isolation = kvm")


@pytest.mark.gvisor
def test_a_limit_that_the_host_lacks_must_be_accepted_by_name(own_daemon, host):
    """In its own mount namespace, the daemon sees no loop device."""
    devices = "mknod -m 666 null c 1 3; mknod -m 666 zero c 1 5; mknod -m 666 urandom c 1 9"
    wrapper = f"unshare -m sh -c 'mount -t tmpfs none /dev; cd /dev; {devices}; exec \"$@\"' -"

    with pytest.raises(Failure, match="disk: this host cannot enforce the limit"):
        own_daemon("[jail]\naccept_unenforced = cpu", wrapper=wrapper)
    api = own_daemon("[jail]\naccept_unenforced = Disk", wrapper=wrapper)

    assert "warning: disk: the limit is not enforced" in api.daemon.log_text()
    assert api.create().shell("echo ok > a; cat a") == "ok\n"
