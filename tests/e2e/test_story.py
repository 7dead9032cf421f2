"""The main job, as a newcomer does it: with curl, and with the mayfly command."""

import os
import signal
import subprocess

import pytest
from harness import artifacts, on_demand
from harness.shell import CHECKOUT


@pytest.fixture
def environment(daemon):
    path = f"{daemon.program.parent}:{os.environ['PATH']}"
    return dict(os.environ, MAYFLY_URL=daemon.url, MAYFLY_TOKEN=daemon.token, PATH=path)


def mayfly_run(environment, *arguments, stdin=b""):
    command = ["mayfly", "run", *arguments]
    return subprocess.run(command, env=environment, input=stdin, capture_output=True, timeout=120)


@pytest.mark.heavy
def test_scripts_run_serves_a_curl_story_and_cleans_up(host, isolation, pytestconfig, tmp_path):
    name = pytestconfig.getoption("host")
    flags = ["--emulated"] if name == "amd" else [f"--host={name}"]
    story = f'{CHECKOUT}/docs/examples/csv.sh && echo "$MAYFLY_URL" > url; exit 42'
    runs = host.run_dir / "runs"
    runs.mkdir()

    done = subprocess.run(
        [CHECKOUT / "scripts/run", *flags, "--", "sh", "-c", story],
        cwd=tmp_path,
        env=dict(os.environ, MAYFLY_TMPDIR=str(runs)),
        capture_output=True,
        text=True,
        timeout=600,
    )

    assert done.returncode == 42, done.stderr
    assert f"sessions use {isolation} isolation, since " in done.stderr
    assert done.stdout.startswith("started from: pool\n")
    assert 'event: stdout\ndata: {"text":"2 regions' in done.stdout
    assert "north,17\nsouth,5\n" in done.stdout
    assert done.stdout.endswith("after the delete: 410\n")
    assert subprocess.run(["curl", "-s", (tmp_path / "url").read_text().strip()]).returncode == 7
    assert list(runs.iterdir()) == []


def test_an_image_is_built_when_a_request_first_asks_for_it(own_daemon, host, monkeypatch):
    monkeypatch.setattr(artifacts, "unbuilt_images", lambda: {"node", "python-ds", "r"})
    images = on_demand.Images(host.run_dir / "on-demand", ["shell"])
    daemon = own_daemon(f"[guest]\nimages_dir = {images.folder}\n[pool]\nwarm =\n").daemon
    path = f"{daemon.program.parent}:{os.environ['PATH']}"

    with on_demand.Relay(daemon, images) as relay:
        environment = dict(os.environ, MAYFLY_URL=relay.url, MAYFLY_TOKEN=daemon.token, PATH=path)
        assert mayfly_run(environment, "cat", stdin=b"hi").stdout == b"hi"
        assert images.missing == {"node", "python-ds", "r"}
        done = mayfly_run(environment, "--image=node", "--", "node", "-p", "6 * 7")

    assert (done.stdout, images.missing) == (b"42\n", {"python-ds", "r"})


@pytest.mark.parametrize(
    "data, names",
    [
        (b'{"image": "R@2027-01"}', {"r"}),
        (b'{"templateID":"code-interpreter-v1"}', {"python-ds"}),
        (b"GET /v1/images/python-ds%401 HTTP/1.1", {"python-ds"}),
        (b"GET /v1/images?limit=5 HTTP/1.1", {"python-ds", "r"}),
        (rb'{"image": "python", "code": "open(path, \"r\")", "user": "root"}', set()),
    ],
)
def test_the_images_that_a_request_names(data, names):
    assert on_demand.images_named(data, ["python-ds", "r"]) == names


def test_mayfly_run_passes_on_input_output_and_the_exit_code(environment, api):
    data = bytes(range(256)) * 1000

    done = mayfly_run(
        environment, "--env", "WHO=me", "sh", "-c", "cat; echo $WHO >&2; exit 3", stdin=data
    )

    assert (done.returncode, done.stdout, done.stderr) == (3, data, b"me\n")
    assert api.call("GET", "/v1/sessions").json["items"] == []


def test_mayfly_run_tells_its_own_failures_from_the_commands(environment):
    refused = mayfly_run(environment, "--image", "cobol", "true")
    timed_out = mayfly_run(environment, "--timeout", "1", "sleep", "100")

    assert refused.returncode == 125 and b'has no "cobol"' in refused.stderr
    assert timed_out.returncode == 124


def test_mayfly_run_passes_on_an_interrupt(environment):
    script = "trap 'echo caught; exit 9' INT; sleep 100 & echo ready; wait"
    with subprocess.Popen(
        ["mayfly", "run", "bash", "-c", script],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b"caught\n"
    assert process.returncode == 9
