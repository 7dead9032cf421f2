"""One suite for every host of the matrix; a run takes one, by --host.

One host serves the tests of a process: this machine, or an emulated one.
The process is sealed in a network namespace, from which only its own servers can be reached.
"""

import contextlib
import dataclasses
import secrets
from types import SimpleNamespace

import pytest
import s3_fault_proxy
from client import Api
from fleet_fixture import FleetFixture
from harness import artifacts, clients, fleet, matrix, packages, tools
from harness.daemon import Daemon
from harness.internet import Internet, seal
from harness.qemu import QemuHost
from harness.s3 import S3
from inspection import reload
from provider import Provider
from servers import Servers


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true")
    parser.addoption("--full-counts", action="store_true")
    parser.addoption("--quick", action="store_true")
    parser.addoption("--soak", action="store_true")
    parser.addoption("--daemon", default="mayflyd")
    parser.addoption("--host", choices=matrix.MACHINES, default=matrix.GVISOR)


def skips_heavy(config):
    return matrix.MACHINES[config.getoption("host")].emulator and not config.getoption("thorough")


def pytest_collection_modifyitems(config, items):
    """Leaves out what is about other hosts alone, and starts the longest wait first."""
    machine = matrix.MACHINES[config.getoption("host")]
    others = {"gvisor": ["kvm"], "kvm": ["gvisor", "core"]}[machine.isolation]
    others += [] if config.getoption("host") == "intel" else ["intel"]
    others += [] if config.getoption("host") in (matrix.AMD, matrix.NATIVE) else ["own_hosts"]
    others += [] if config.getoption("soak") else ["soak"]
    items[:] = [item for item in items if not any(map(item.get_closest_marker, others))]
    for item in items:
        is_kept = item.get_closest_marker("amd_too") and config.getoption("host") == matrix.AMD
        if skips_heavy(config) and item.get_closest_marker("heavy") and not is_kept:
            item.add_marker(pytest.mark.skip(reason="it is slow to emulate, and needs --thorough"))
        if item.get_closest_marker("thorough") and not config.getoption("thorough"):
            item.add_marker(pytest.mark.skip(reason="it is slow anywhere, and needs --thorough"))
        if config.getoption("quick") and item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.skip(reason="it is slow, and this run is --quick"))
    items.sort(key=lambda item: not item.get_closest_marker("first"))


@pytest.fixture(scope="session")
def machine(pytestconfig):
    return matrix.MACHINES[pytestconfig.getoption("host")]


@pytest.fixture(scope="session")
def isolation(machine):
    return machine.isolation


@pytest.fixture(scope="session")
def built(isolation, pytestconfig):
    return dataclasses.replace(
        artifacts.build_for(isolation), daemon=pytestconfig.getoption("daemon")
    )


@pytest.fixture(scope="session")
def host(machine, built, pytestconfig):
    artifacts.build_runsc()
    machine.fetch()
    packages.unpacked("docker-registry")
    tools.promtool()
    packages.unpacked("runsc")
    fleet.fetch()
    tools.node_modules()
    tools.node_modules("tests/sdk/older")
    clients.python_client()
    clients.typescript_client()
    clients.python_with("openai")
    if built.isolation == "gvisor":
        tools.vault()
    if built.isolation == "gvisor" or pytestconfig.getoption("thorough"):
        packages.install(["chromium"])
    if pytestconfig.getoption("thorough"):
        clients.python_with("frameworks")
        tools.story_packages()
        tools.guest_servers()
    if built.isolation == "kvm" and not skips_heavy(pytestconfig):
        QemuHost.fetch()
        packages.install(packages.PACKAGING)
        artifacts.build_system()
    seal()
    with machine.host(has_uplink=True) as started:
        yield started
        for log in started.run_dir.glob("mayfly-*.log"):
            before, found, after = log.read_text(errors="replace").partition("Sanitizer: ")
            assert not found, before[-500:] + found + after[:8000]


@pytest.fixture(scope="session")
def full_counts(pytestconfig):
    return pytestconfig.getoption("full_counts")


@pytest.fixture(scope="session")
def scaled(host, full_counts):
    """For a count or a size: an emulated host gets a fifth of it, short of full counts."""
    is_whole = host.slowness == 1 or full_counts
    return lambda amount: amount if is_whole else amount // 5


@pytest.fixture(scope="session")
def repeats(full_counts):
    """For a costly step: any host takes a fifth as many, short of full counts."""
    return lambda count: count if full_counts else count // 5


@pytest.fixture(scope="session")
def all_servers(host):
    with Internet(host) as internet, Servers(internet) as started:
        yield started


@pytest.fixture
def servers(all_servers):
    all_servers.forget()
    return all_servers


@pytest.fixture(scope="session")
def daemon(host, built, all_servers):
    with Daemon(host, built, all_servers.config) as started:
        yield started


@pytest.fixture
def api(daemon):
    """The next test finds no session on the shared daemon, however this one made its own."""
    client = Api(daemon)
    yield client
    try:
        client.delete_sessions()
        for each in client.items("/v1/sessions"):
            client.adopt(each)
        client.delete_sessions()
    except ConnectionRefusedError:
        pytest.fail(f"mayflyd has gone:\n{daemon.log_text()[-8000:]}", pytrace=False)


@pytest.fixture
def session(api):
    return api.create()


@pytest.fixture
def tenant(api, servers):
    """One whose sessions may be allowed any host and port of the tests' internet."""
    return api.networked_tenant()


@pytest.fixture
def reconfigure(daemon, tmp_path):
    """Lays settings over the shared daemon's, until the test ends."""

    def apply(settings):
        (tmp_path / "reloaded.conf").write_text(settings)
        assert reload(daemon, tmp_path / "reloaded.conf") == "the config is reloaded"

    yield apply
    apply("")


@pytest.fixture
def own_daemon(host, built, all_servers, tmp_path):
    """Starts a daemon for this test alone, with one warm pool and the given settings on top.

    Unless it is to be `fresh`, it gets the base snapshots that an earlier one has built.
    """
    spare = host.scratch / "spare"

    def keep_bases(daemon):
        folder = daemon.state_dir
        host.attempt(f"ls {folder}/bases/*/seal && mkdir {spare} && cp -r {folder}/bases* {spare}")

    def start(settings="", wait=True, wrapper="", fresh=False, sanitized=True):
        base, overlay = tmp_path / "base.conf", tmp_path / "overlay.conf"
        base.write_text(
            "[sessions]\ndefault_image = shell\ndefault_size = tiny\n[pool]\nwarm =\nmin = 1\n"
            + ("[size.tiny]\nmemory = 128MiB\n" if host.slowness > 1 else "")
        )
        overlay.write_text(settings)
        programs = built if sanitized else dataclasses.replace(built, daemon="mayflyd")
        started = Daemon(host, programs, all_servers.config, base, overlay)
        stack.callback(started.close)
        if built.isolation == "kvm" and not fresh:
            folder, uid = started.state_dir, started.first_uid - 1
            host.attempt(f"cp -rT {spare} {folder} && chown -R {uid} {folder}")
            stack.callback(keep_bases, started)
        started.launch(wrapper)
        started.wait_for_pools() if wait else started.wait_until_serving()
        return Api(started)

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def s3(all_servers):
    with S3(all_servers.internet) as started:
        started.proxy = started.network.within(lambda: s3_fault_proxy.FaultProxy(started))
        yield started


@pytest.fixture
def own_fleet(s3, built, all_servers):
    """Starts a fleet with no hosts yet, for this test alone."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(FleetFixture(s3, built, all_servers, **options))


@pytest.fixture
def open_folder(host):
    """For files that a daemon reads after it has left root."""
    folder = host.run_dir / f"open-{secrets.token_hex(4)}"
    folder.mkdir()
    return folder


@pytest.fixture
def provider(open_folder):
    with Provider(open_folder) as started:
        yield started


@pytest.fixture
def clock(host, built):
    """The time of day, as a daemon that has this wrapper sees it."""
    file = host.scratch / f"shift-{secrets.token_hex(4)}"
    return SimpleNamespace(
        wrapper=f"env CLOCK_SHIFT_FILE={file} LD_PRELOAD={built.build}/libshift-clock.so",
        shift=lambda seconds: host.write(file, str(seconds)),
    )
