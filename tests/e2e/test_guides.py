"""Every command in the README and the two guides, as it is printed there."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from archives import oci_archive, programs
from harness import artifacts, tools
from harness.daemon import Daemon
from harness.host import cpu_can_virtualise
from harness.qemu import QemuHost
from harness.shell import CHECKOUT, output_of
from inspection import eventually

README, CALLERS, OPERATORS = "README.md", "docs/using/callers.md", "docs/operating/operators.md"
BACKUP = "docs/operating/backup.md"
REPOSITORY = "Working on a repository"
WITH_A_LIVE_SESSION = [
    "Give a team its own tenant",
    "Read the log",
    "Serve other machines",
    "Upgrade",
]
LEFT_BEHIND = """
    find / /sys/fs/cgroup /run -xdev -iname '*mayfly*' -not -path '/var/tmp/*'
    grep -h mayfly /etc/passwd /etc/group /var/lib/dpkg/status
    pgrep -a 'mayfly|runsc'
    nft list tables
    losetup
    systemctl list-unit-files --no-legend 'mayfly*'
"""
# Debian's own etcd and HAProxy. The one daemon is put on the roll by hand, since it has no store.
START_A_BALANCER = """
    cp /usr/share/doc/mayfly/examples/haproxy.cfg /etc/haproxy
    echo MAYFLY_CONNECTIONS=100 >> /etc/default/haproxy
    cp /etc/mayfly/mayfly.conf alone.conf
    sed -i 's|^etcd =.*|etcd = http://127.0.0.1:2379|' /etc/mayfly/mayfly.conf
    systemctl start etcd haproxy
    systemctl enable --now mayfly-steer
    jq -n '{key: "mayfly/mayfly/members/roll/h" | @base64,
            value: {url: "http://127.0.0.1:7411"} | @base64}' |
        curl -fsS -d @- 127.0.0.1:2379/v3/kv/put
"""
STOP_THE_BALANCER = (
    "systemctl stop mayfly-steer etcd haproxy; cp alone.conf /etc/mayfly/mayfly.conf"
)


def blocks(page):
    """By heading."""
    sections = (each.partition("\n") for each in (CHECKOUT / page).read_text().split("\n## "))
    found = {title: re.findall(r"```sh\n(.*?)```", text, re.DOTALL) for title, _, text in sections}
    return {title: scripts for title, scripts in found.items() if scripts}


def script(page, title):
    return "".join(blocks(page)[title])


def bash(text, folder, environment=None, timeout_s=1500):
    """The tests are root already."""
    command = ["bash", "-eo", "pipefail", "-c", f'sudo() {{ "$@"; }}\n{text}']
    streams = dict(stdin=subprocess.DEVNULL, capture_output=True, text=True)
    done = subprocess.run(command, cwd=folder, env=environment, timeout=timeout_s, **streams)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def clone_into(folder):
    """With what is not yet committed laid over it."""
    git = ["git", "-c", "safe.directory=*"]
    output_of([*git, "clone", "--quiet", CHECKOUT, folder])
    changed = output_of([*git, "-C", CHECKOUT, "diff", "-z", "--name-only", "--no-renames", "HEAD"])
    new = output_of([*git, "-C", CHECKOUT, "ls-files", "-z", "--others", "--exclude-standard"])
    for name in filter(None, (changed + new).split("\0")):
        (folder / name).unlink(missing_ok=True)
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    return folder


@pytest.mark.core
def test_no_section_with_commands_is_left_out():
    assert list(blocks(README)) == ["Try it", "Install it", "With curl", "From E2B"]
    others = ["Without KVM", "Remove it", "Without the packages"]
    assert list(blocks(OPERATORS)) == ["Check the host", *WITH_A_LIVE_SESSION, *others]


@pytest.mark.core
@pytest.mark.slow
def test_the_two_commands(host):
    run, test = (line.split("#")[0].strip() for line in script(README, "Try it").splitlines())
    assert test in (CHECKOUT / ".ci/run").read_text(), "the second is what runs this test"
    if cpu_can_virtualise():
        artifacts.build_for("kvm")

    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL)
    with subprocess.Popen([run], cwd=CHECKOUT, text=True, **pipes) as serving:
        try:
            last = "Ctrl-C stops it and removes its state.\n"
            said = "".join(iter(lambda: next(serving.stdout), last))
            pasted = bash("\n".join(re.findall(r"^  (.*)", said, re.MULTILINE)), "/")
        finally:
            serving.send_signal(signal.SIGTERM)
    assert "Hello from Python" in said and '{"text":"42' in pasted


@pytest.mark.core
def test_the_switch_from_e2b(api, tmp_path):
    (tmp_path / "node_modules").symlink_to(tools.node_modules())
    ours = {name: value for name, value in api.environment().items() if "E2B" not in name}

    assert bash(script(README, "From E2B"), tmp_path, ours) == "42\n"


@pytest.mark.core
def test_the_callers_guide(api, tmp_path):
    client = api.tenant()
    tour = "".join(script(CALLERS, title) for title in blocks(CALLERS) if title != REPOSITORY)

    printed = bash(tour, tmp_path, client.environment())

    assert printed.startswith("apple\npear\n42\n") and "main.py" in printed
    assert printed.count("hello\n") == 2 and (tmp_path / "out.txt").read_text() == "hello\n"
    assert "session.paused" in printed and client.items("/v1/sessions") == []


@pytest.mark.kvm
@pytest.mark.heavy
@pytest.mark.first
def test_an_installed_build_needs_no_checkout(host, built):
    prefix, clone = host.run_dir / "prefix", clone_into(host.run_dir / "clone")
    bash(script(OPERATORS, "Without the packages"), clone, os.environ | {"PREFIX": str(prefix)})
    shutil.rmtree(clone)

    config = output_of([prefix / "bin/mayflyd", "--print-config"])
    kernel, images = prefix / "share/mayfly/vmlinux", prefix / "share/mayfly/images"
    assert f"kernel = {kernel}\n" in config and f"images_dir = {images}\n" in config
    assert f"={prefix}/bin/mayflyd\n" in (prefix / "lib/systemd/system/mayfly.service").read_text()
    assert not [path for path in images.glob("*/*") if path.is_symlink()]
    (prefix / "pool.conf").write_text("[pool]\nwarm = python\nmin = 1\n")
    installed = artifacts.Artifacts(built.isolation, prefix, kernel, None, images)
    with Daemon(host, installed, prefix / "pool.conf") as daemon:
        environment = {"MAYFLY_URL": daemon.url, "MAYFLY_TOKEN": daemon.token, "PATH": "/usr/bin"}
        story = bash(f"{prefix}/share/doc/mayfly/examples/csv.sh", prefix, environment)
    shutil.rmtree(prefix)

    assert "north,17\nsouth,5\n" in story


@pytest.mark.kvm
@pytest.mark.heavy
@pytest.mark.own_hosts
@pytest.mark.first
def test_the_packages_on_a_host_with_systemd(host):
    clone = clone_into(host.run_dir / "package-clone")
    build, install = blocks(README)["Install it"]
    bash(build, clone)
    bash("lintian --allow-root --fail-on error,warning dist/*.deb", clone)

    with QemuHost(system=artifacts.build_system()) as system:
        shutil.move(clone / "dist", system.run_dir)
        shutil.rmtree(clone)

        def run(text):
            return system.run(f"set -o pipefail; cd {system.run_dir}\n{text}")

        eventually(lambda: system.attempt("systemctl is-active multi-user.target")[0] == 0, "boot")
        assert run(install).endswith("\n42\n")
        assert run("mayfly run -- python3 -c 'print(1)'") == "1\n"
        assert '"text/plain":"22"' in run(script(README, "With curl"))
        records = run("journalctl --unit mayfly MAYFLY_KIND=exec.exited --output json")
        assert len([json.loads(line)["MAYFLY_SESSION"] for line in records.splitlines()]) == 3
        checked = run(script(OPERATORS, "Check the host"))
        assert '"isolation": "kvm"' in checked and "This host is ready" in checked

        assert "/console" in run("mayfly console")
        run("curl -fsS -o /dev/null 127.0.0.1:7411/console/console.js")
        stored = run("mayfly create --timeout 3600").strip()
        run(f"mayfly exec {stored} --language python 'kept = 8'; mayfly pause {stored} --store")
        run(script(BACKUP, "# Backup") + script(BACKUP, "Restoring"))
        run(f"rm -r /srv/mayfly.tar.zst /var/lib/mayfly.old; mayfly resume {stored}")
        assert run(f"mayfly exec {stored} --language python kept") == "8\n"
        run(f"mayfly rm {stored}")
        assert "default" in run("mayfly usage")

        assert system.attempt("systemctl is-active mayfly-steer")[1] == "inactive\n"
        run(START_A_BALANCER)
        eventually(lambda: system.attempt("curl -f 127.0.0.1:7410/healthz")[0] == 0, "HAProxy", 120)
        assert run("MAYFLY_URL=http://127.0.0.1:7410 mayfly run -- echo steered") == "steered\n"
        run(STOP_THE_BALANCER)

        live = run("mayfly create --timeout 3600").strip()
        run(f"mayfly exec {live} --language python 'kept = 7'")
        run(f"mayfly exec {live} --background sleep 9999")
        daemons = set()
        for title in WITH_A_LIVE_SESSION:
            run(script(OPERATORS, title))
            daemons.add(run("systemctl show mayfly --property MainPID"))
        assert len(daemons) == 3
        assert (
            run(f"mayfly exec {live} --language python kept; mayfly exec {live} pgrep -c sleep")
            == "7\n1\n"
        )
        networked = "mayfly run --tenant acme --allow pypi.org -- getent hosts pypi.org"
        assert "pypi.org" in run(networked)
        (system.run_dir / "own.tar").write_bytes(oci_archive(programs("id")))
        assert run("mayfly image import own@1 own.tar").startswith("own@1 sha256:")

        run(f"mayfly rm {live}")
        assert run(script(OPERATORS, "Without KVM")).endswith("on gVisor\n")
        run("mayfly create --tenant acme --allow pypi.org; rm /etc/mayfly/tls.*")
        run(script(OPERATORS, "Remove it"))
        assert system.attempt(LEFT_BEHIND)[1] == ""

        printed = run(f"rm /dev/kvm\n{install}")
        assert "sessions will use gVisor, since there is no /dev/kvm" in printed
        assert printed.endswith("\n42\n")
        assert "ok       isolation: gvisor" in run("mayflyd --check")
