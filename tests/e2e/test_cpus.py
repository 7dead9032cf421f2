"""The CPU that a guest sees, and the hosts that it can go on to."""

import contextlib
import shutil
from datetime import datetime

import pytest
from client import Api
from harness.bochs import ICE_LAKE, BochsHost
from harness.daemon import Daemon
from harness.qemu import QemuHost
from inspection import host_report
from vectors import HeldVectors

pytestmark = pytest.mark.kvm

SMALL = "[sessions]\ndefault_image = shell\ndefault_size = tiny\n[size.tiny]\nmemory = 128MiB\n"
SMALL += "[pool]\nmax = 0\nbase_snapshots = off\n"
FLAGS = "grep -m1 ^flags /proc/cpuinfo"


def carry(source, target):
    """Moves all that one daemon has stored to another, and starts that one."""
    archive = source.host.run_dir / "state.tar"
    source.stop()
    target.close()
    source.host.run(f"tar -C {source.state_dir} -cf {archive} --exclude={{imported,bases}} .")
    shutil.move(archive, target.host.run_dir / "carried.tar")
    target.host.run(
        f"""
        mkdir -m 700 {target.state_dir}
        tar -C {target.state_dir} -xf {target.host.run_dir}/carried.tar
        chown -R {target.first_uid - 1} {target.state_dir}
        """
    )
    target.start()
    return Api(target)


@pytest.fixture
def daemon_on(built, tmp_path):
    """One that has not started, with the given settings."""

    def make(host, settings=""):
        (tmp_path / "other.conf").write_text(SMALL + settings)
        return stack.enter_context(contextlib.closing(Daemon(host, built, tmp_path / "other.conf")))

    with contextlib.ExitStack() as stack:
        make.stack = stack
        yield make


def clock_lead(session):
    guest = float(session.shell("echo $EPOCHREALTIME"))
    return guest - datetime.fromisoformat(host_report(session.api)["time"]).timestamp()


def test_the_vcpus_are_cores_of_one_socket_with_no_feature_that_is_not_listed(own_daemon):
    session = own_daemon(f"{SMALL}[size.tiny]\nvcpus = 3\n", wait=False).create()

    places = session.shell(
        "cd /sys/devices/system/cpu; cat cpu?/topology/{physical_package_id,thread_siblings_list}"
    )

    assert places.split() == "0 0 0 0 1 2".split()
    hidden = "svm vmx arch_perfmon perfctr_core waitpkg amx_tile la57 mpx rtm monitor".split()
    assert not set(session.shell(FLAGS).split()) & set(hidden)


def test_a_template_gives_its_features_and_no_more(own_daemon):
    session = own_daemon(f"{SMALL}[guest]\ncpu = X86-64-v2\n", wait=False).create()

    flags = set(session.shell(FLAGS).split())

    assert {"sse4_2", "popcnt", "aes"} <= flags and not {"xsave", "avx", "bmi1", "smep"} & flags


@pytest.mark.heavy
@pytest.mark.own_hosts
def test_a_host_that_lacks_a_feature_names_it_unless_a_template_left_it_out(daemon_on):
    rich = daemon_on.stack.enter_context(QemuHost())
    poor = daemon_on.stack.enter_context(QemuHost(cpu="max,avx2=off,stepping=7"))
    first = daemon_on(rich)
    first.start()
    demanding = Api(first).create()
    demanding.pause(store=True)
    first.stop()
    first.config = first.config.replace("cpu = host", "cpu = x86-64-v2")
    first.start()
    modest = Api(first).create()
    modest.cell("kept=7", "bash")
    modest.pause(store=True)

    api = carry(first, daemon_on(poor))

    refused = api.call("POST", f"{demanding.path}/resume")
    refused.expect_problem(409, "snapshot-incompatible", "this host's CPU lacks avx2")
    assert api.adopt(demanding.created).read()["stored"]
    assert api.adopt(modest.created).cell("echo $kept", "bash")["stdout"] == "7\n"


@pytest.mark.intel
def test_a_session_from_a_skylake_resumes_on_an_ice_lake_with_a_faster_clock(
    own_daemon, daemon_on, built
):
    session = own_daemon(SMALL, wait=False).create(timeout_s=3600)
    session.cell("kept=7", "bash")
    flags, vectors = session.shell(FLAGS), HeldVectors(session, built)
    session.pause(store=True)
    richer = daemon_on.stack.enter_context(BochsHost(model=ICE_LAKE, tsc_mhz=750))

    moved = carry(session.api.daemon, daemon_on(richer)).adopt(session.created)

    assert moved.cell("echo $kept", "bash")["stdout"] == "7\n"
    vectors.check(moved)
    assert vectors.kind == "AVX-512" and "avx512vbmi" in richer.run(FLAGS)
    assert "avx512vbmi" not in flags
    moved.shell(f"kill {vectors.pid}", user="root")
    # The guest's clock has the host's pace: it would be half as fast again by the new TSC.
    before = clock_lead(moved)
    moved.shell("sleep 6")
    assert abs(clock_lead(moved) - before) < 1
