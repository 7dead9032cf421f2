"""A coding agent's work on a repository, as the guide for callers tells it; and its servers."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from archives import oci_archive
from harness import tools
from harness.shell import CHECKOUT, output_of
from inspection import eventually
from test_guides import CALLERS, REPOSITORY, bash, blocks

PRESETS = "".join(
    f"[preset.{name}]\nhosts = {host}.site.test\n"
    for name, host in dict(github="git", debian="apt", npm="npm", docker="registry").items()
)
OURS = {"github.com/you/app.git": "git.site.test/story.git", "-y tree": "-y greeting"}
POSTGRES = "usr/lib/postgresql/17"
START_POSTGRES = """
    initdb --no-sync --no-locale --auth=trust /dev/shm/data
    echo host all all all trust >> /dev/shm/data/pg_hba.conf
    exec postgres -D /dev/shm/data -h '*' -k /dev/shm -c jit=off
"""


def postgres_image():
    root = tools.guest_servers()
    programs = [root / POSTGRES / "bin" / name for name in ("postgres", "initdb", "pg_isready")]
    files = [*programs, *(root / "usr/share/postgresql/17").rglob("*.*")]
    files += [root / POSTGRES / "lib" / name for name in ("plpgsql.so", "dict_snowball.so")]
    files += [
        root / "usr/share/postgresql/17/timezonesets/Default",
        root / "usr/share/zoneinfo/UTC",
    ]
    libraries = root / "usr/lib/x86_64-linux-gnu"
    loader = libraries / "ld-linux-x86-64.so.2"
    for program in programs:
        listed = output_of([loader, "--library-path", libraries, "--list", program])
        files += map(Path, re.findall(r"=> (\S+)", listed))
    layer = {str(each.relative_to(root)): each.read_bytes() for each in files if each.is_file()}
    layer |= {
        "lib64/ld-linux-x86-64.so.2": loader.read_bytes(),
        "bin/sh": Path("/bin/sh").read_bytes(),
    }
    layer["etc/passwd"] = b"postgres:x:999:999::/:\n"
    command = ["/bin/sh", "-ec", START_POSTGRES]
    return oci_archive(layer, User="postgres", Env=[f"PATH=/{POSTGRES}/bin"], Cmd=command)


def publish_project(servers, folder):
    files = servers.folder / "files"
    shutil.copytree(tools.story_packages(), files, dirs_exist_ok=True)
    shutil.copytree(CHECKOUT / "tests/story", folder)
    (folder / ".npmrc").write_text("registry=https://npm.site.test\n")
    bash(
        f"""
        git init -q && git add . && git -c user.name=tests -c user.email= commit -qm first
        git clone -q --bare . {files}/story.git && git -C {files}/story.git update-server-info
        """,
        folder,
    )


@contextlib.contextmanager
def browser(folder):
    """Gives an order of browser.mjs, and returns the page's heading."""
    (folder / "node_modules").symlink_to(tools.node_modules())
    command = [tools.node(), shutil.copy(CHECKOUT / "tests/sdk/browser.mjs", folder)]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def order(line):
        print(line, file=process.stdin, flush=True)
        return process.stdout.readline().strip()

    with subprocess.Popen(command, **pipes) as process:
        yield order


@pytest.mark.thorough
@pytest.mark.first
def test_working_on_a_repository(api, tenant, servers, reconfigure, isolation, tmp_path):
    reconfigure(PRESETS)
    publish_project(servers, tmp_path / "project")
    build, install, compose, serve, edit, pause, fork, later = blocks(CALLERS)[REPOSITORY]

    def follow(block):
        """Returns what it has printed. Its variables are kept in a file."""
        for printed, ours in {**OURS, "acme": tenant.name}.items():
            block = block.replace(printed, ours)
        kept = 'declare -p id url copies > variables; echo "$id $url $copies" > values'
        script = f"id= url= copies=; [ ! -e variables ] || . ./variables\n{block}\n{kept}"
        return bash(script, tmp_path, tenant.environment(), timeout_s=3600)

    def values():
        return (tmp_path / "values").read_text().split()

    def downloads():
        return sum(each.path.endswith(".tgz") for each in servers.requests)

    follow(build)
    session = tenant.adopt({"id": values()[0]})
    assert session.shell("git config user.name; id -un; pwd") == "agent\nuser\n/workspace\n"
    source = "deb [trusted=yes] https://apt.site.test/apt/ ./"
    session.shell(f"echo '{source}' | sudo tee /etc/apt/sources.list")
    follow(install)
    fetched = downloads()
    assert fetched > 10 and session.shell("cat /usr/share/greeting") == "hello from apt\n"

    if isolation == "kvm":
        servers.publish("postgres", postgres_image())
        follow(compose)
    assert f" pass {2 if isolation == 'kvm' else 1}\n" in follow(serve)
    eventually(lambda: "<h1>" in session.curl("localhost:5173"), "Vite", 600)
    url = values()[1]

    with browser(tmp_path) as order:
        assert order(f"open {url}") == "Hello, world"
        follow(edit)
        assert order("see preview") == "Hello, preview"
    follow(pause)
    assert session.read()["state"] == "paused"

    (tmp_path / "node_modules").unlink()
    with browser(tmp_path) as order:
        assert order(f"open {url}") == "Hello, preview"
        follow(fork)
        for number, copy in enumerate(tenant.adopt({"id": each}) for each in values()[2:]):
            copy.shell(f"sed -i s/preview/copy{number}/ app/main.mjs")
            made = copy.call("POST", "/previews", {"port": 5173}).expect(201).json
            order(f"open {made['url']}")
            assert order(f"see copy{number}") == f"Hello, copy{number}"
            if isolation == "kvm":
                assert "rows: 2" in copy.shell("cd app; npm test", timeout_s=600)
    assert number == 2

    assert re.search(r"added \d\d packages", follow(later)) and downloads() == fetched


@pytest.mark.thorough
def test_redis_and_chromium_run_in_a_guest(api, host, tmp_path):
    client, root = api.tenant(), tools.guest_servers()
    output_of(["mksquashfs", root / "usr", tmp_path / "usr", "-comp", "lz4", "-all-root"])
    assert client.command("volume", "put", client.name, "usr", tmp_path / "usr").returncode == 0
    session = client.create(size="medium", volumes=[{"name": "usr", "path": "/opt/usr"}])
    theirs = {
        "LD_LIBRARY_PATH": "/opt/usr/lib/x86_64-linux-gnu:/opt/usr/lib/x86_64-linux-gnu/pulseaudio"
    }
    patient = {"env": theirs, "timeout_s": 60 * host.slowness}

    session.start(command="/opt/usr/bin/redis-server", env=theirs)
    counted = "until /opt/usr/bin/redis-cli incrby n 42; do sleep 1; done"
    assert session.shell(counted, **patient) == "42\n"

    session.file("PUT", "page.html", b"<script>document.write(6 * 7)</script>").expect(201)
    chromium = "/opt/usr/lib/chromium/chromium-headless-shell --dump-dom file://$PWD/page.html"
    assert "<body>42</body>" in session.shell(chromium, **patient)
