"""One host serves the tests of a process: this machine if it can run KVM, or an emulated one."""

import contextlib

import pytest
from client import Api
from harness import artifacts
from harness.daemon import Daemon
from harness.emulated import EmulatedHost
from harness.host import LocalHost, cpu_can_virtualise


@pytest.fixture(scope="session")
def built():
    return artifacts.build_all()


@pytest.fixture(scope="session")
def host(built):
    with LocalHost() if cpu_can_virtualise() else EmulatedHost() as started:
        yield started


@pytest.fixture(scope="session")
def daemon(host, built):
    with Daemon(host, built) as started:
        yield started


@pytest.fixture
def api(daemon):
    client = Api(daemon)
    yield client
    client.delete_sessions()


@pytest.fixture
def session(api):
    return api.create()


@pytest.fixture
def own_daemon(host, built, tmp_path):
    """Starts a daemon for this test alone, with one warm pool and the given settings on top."""

    def start(settings="", wait=True):
        base, overlay = tmp_path / "base.conf", tmp_path / "overlay.conf"
        base.write_text(
            "[sessions]\ndefault_image = shell\ndefault_size = tiny\n[pool]\nwarm =\nmin = 1\n"
        )
        overlay.write_text(settings)
        started = Daemon(host, built, base, overlay)
        stack.callback(started.close)
        started.launch()
        started.wait_for_pools() if wait else started.wait_until_serving()
        return Api(started)

    with contextlib.ExitStack() as stack:
        yield start
