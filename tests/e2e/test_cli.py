"""The mayfly command, on sessions. Its admin's verbs are tested with what they manage."""

import fcntl
import hashlib
import io
import json
import os
import pty
import random
import re
import select
import signal
import socket
import struct
import subprocess
import tarfile
import termios
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness.shell import CHECKOUT
from inspection import eventually

pytestmark = pytest.mark.core


def out(api, *arguments, **options):
    done = api.command(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def tree_of(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.stat().st_mode, path.is_file() and hashlib.sha256(path.read_bytes()).digest()

    return {path.relative_to(folder): describe(path) for path in folder.rglob("*")}


def test_a_sessions_life(api):
    client = api.tenant(max_output_bytes=1000)
    made = out(client, "create", "--image=shell", "-l", "job=a b", "-e", "A=1", "--timeout", "99")
    id = client.adopt({"id": made.strip()}).id

    assert json.loads(out(client, "ls", id))["timeout_s"] == 99
    assert out(client, "ls", "-q", "--label", "job=a b") == made
    assert re.match(rf"id +state .*\n{id} +assigned .*a b", out(client, "ls"))
    assert (
        out(client, "exec", id, "-u", "root", "sh", "-c", "echo $A $USER $0", "-u") == "1 root -u\n"
    )
    assert json.loads(out(client, "pause", id, "--json"))["state"] == "paused"
    assert out(client, "resume", id) + out(client, "ls", "-q", "--state", "paused") == ""
    assert out(client, "rm", *out(client, "fork", "--count=2", id).split()) == ""

    snapshot = out(client, "snapshot", id, "--name", "kept").strip()
    assert re.search(rf"{snapshot} +kept +workspace", out(client, "snapshot", "list"))
    assert json.loads(out(client, "snapshot", "show", snapshot))["session"] == id
    assert out(client, "run", "--snapshot", snapshot, "echo", "copy") == "copy\n"
    out(client, "snapshot", "delete", snapshot)

    removed = client.command("rm", "none", "", id)
    assert removed.returncode == 125 and 'no session "none"' in removed.stderr
    assert out(client, "ls", "--json") == ""


def test_exec_runs_cells_reports_json_and_leaves_nothing_running(api, session):
    out(api, "exec", session.id, "--language", "python", "x = 41")
    failed = api.command("exec", session.id, "--language", "python", "print(x); 1 / 0")
    report = api.command("exec", "--json", session.id, "--", "sh", "-c", "cat; exit 3", input="in")

    assert out(api, "exec", session.id, "--language", "python", "x + 1") == "42\n"
    assert (failed.returncode, failed.stdout) == (1, "41\n") and "ZeroDivision" in failed.stderr
    assert report.returncode == 3
    assert json.loads(report.stdout).items() >= {"stdout": "in", "exit_code": 3}.items()

    pipeline = f"mayfly exec {session.id} yes | head -1"
    assert subprocess.check_output(pipeline, shell=True, env=api.environment()) == b"y\n"
    eventually(lambda: session.exec(command="pgrep -x yes")["exit_code"] == 1, "yes to end")
    started = out(api, "exec", session.id, "--background", "echo", "later").strip()
    assert session.wait(f"/execs/{started}")["stdout"] == "later\n"


def test_a_background_command_is_listed_read_awaited_and_killed(api, session):
    script = "echo out; echo err >&2; printf '\\377'; until [ -e go ]; do sleep 0.1; done; exit 3"
    sleeper = out(api, "exec", "-d", session.id, "sleep", "999").strip()
    talker = out(api, "exec", "-d", session.id, "sh", "-c", script).strip()
    session.shell("true")

    def logs(*options):
        done = api.command("logs", *options, session.id, text=False)
        return done.returncode, done.stdout, done.stderr

    eventually(lambda: logs() == (0, b"out\n\xff", b"err\n"), "its output")
    assert out(api, "ps", "-q", session.id).split() == [sleeper, talker]
    assert re.search(rf"{sleeper} +running .* sleep 999\n", out(api, "ps", session.id))
    assert session.id in out(api, "ps")
    with api.spawn("wait", session.id) as waiting:
        session.pause(store=True)
        session.shell("touch go")
    assert waiting.returncode == 3 and logs("-f") == logs()

    out(api, "kill", "-s", "term", session.id, sleeper[:6])
    assert api.command("wait", session.id, sleeper).returncode == 128 + signal.SIGTERM
    assert out(api, "ps", "-q", session.id) == ""
    assert len(out(api, "ps", "-aq", session.id).split()) == 4
    for verb in "logs", "wait", "kill":
        done = api.command(verb, session.id, "../none")
        assert done.returncode == 125 and "no such exec" in done.stderr


def test_dockers_habits_work(api):
    client = api.tenant()
    ids = [
        out(client, "create", "--image=shell", "-l", f"job={job}", "--timeout", "1H30m").strip()
        for job in "aab"
    ]
    short = ids[2].split("-")[1][:8]

    assert json.loads(out(client, "ls", short))["timeout_s"] == 5400
    assert json.loads(out(client, "extend", ids[2][:11], "2h", "--json"))["timeout_s"] == 7200
    assert out(client, "exec", "-it", "-w", "/tmp", short.upper(), "pwd") == "/tmp\n"
    out(client, "cp", "-", f"{short}:note", input="kept")
    snapshot = out(client, "snapshot", short).strip()
    assert snapshot in out(client, "snapshot", "ls", "--session", short)
    assert out(client, "run", "--rm", "--snapshot", snapshot, "cat", "note") == "kept"
    out(client, "snapshot", "rm", snapshot[:12])
    assert client.items("/v1/snapshots") == []

    for wrong in "0", "5x", "1m1h", "m", "1.5h", "-5m", "1h30", "9" * 20 + "s", "":
        assert "such as 90s" in client.command("create", f"--timeout={wrong}").stderr
    assert "not both" in client.command("rm", "-l", "job=a", short).stderr
    out(client, "rm", "-f", "--label", "job=a")
    assert client.command("rm", ids[2][:5]).returncode == 125
    assert out(client, "ls", "-q").split() == ids[2:]


def test_an_id_that_is_too_short_to_tell_names_nothing(api):
    class Twins(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"items": [{"id": "h1-abc1"}, {"id": "h2-abc2"}]}')

    with HTTPServer(("127.0.0.1", 0), Twins) as server:
        threading.Thread(target=server.serve_forever).start()
        url = {"MAYFLY_URL": f"http://127.0.0.1:{server.server_port}"}
        done = api.command("rm", "abc", env=api.environment() | url)
        server.shutdown()

    assert done.returncode == 125 and "such as h1-abc1 and h2-abc2" in done.stderr


def test_a_cell_comes_from_standard_input_and_its_charts_are_saved(api, session, tmp_path):
    cell = "\ufeffx = 6\r\nfor kind in 'png', 'svg+xml':\r\n"
    cell += "    display({f'image/{kind}': 'YWJj', 'text/plain': kind}, raw=True)\r\nx * 7\r\n"
    run = ["exec", session.id, "--language", "python"]
    (tmp_path / "chart-1.png").write_text("old")

    assert out(api, *run, "--save", tmp_path, input=cell) == "png\nsvg+xml\n42\n"
    assert "--save" in api.command(*run, "-", input=cell).stderr

    saved = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert saved == {"chart-1.png": "old", "chart-2.png": "abc", "chart-3.svg": "YWJj"}
    assert api.command(*run, "--save", tmp_path / "chart-1.png", input=cell).returncode == 125
    assert "not text" in api.command(*run, input="1\0").stderr
    assert "name a program" in api.command("exec", session.id).stderr


def test_cp_leaves_out_what_is_excluded_both_ways(api, session, tmp_path):
    kept = {"a.py", "lib/build", "lib/dist/x", "lib/log"}
    others = {"a.log", "lib/b.log", "build/x", "dist/x", "lib/node_modules/m/x", "lib/deep/x"}
    for name in kept | others:
        (tmp_path / "app" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "app" / name).touch()
    patterns = "*.log", "build/", "/dist", "node_modules", "lib/deep"
    excluding = ["cp", *(f"--exclude={pattern}" for pattern in patterns)]

    out(api, *excluding, tmp_path / "app", f"{session.id}:less")
    out(api, "cp", tmp_path / "app", f"{session.id}:")
    out(api, *excluding, f"{session.id}:app", tmp_path / "back")

    assert set(session.shell("find less -type f -printf '%P\\n'").split()) == kept
    assert {str(path) for path in tree_of(tmp_path / "back")} == kept | {"lib", "lib/dist"}


def test_shell_is_a_terminal_that_is_resized_and_given_back(api):
    client, screen = api.tenant(), b""
    master, slave = pty.openpty()
    before = termios.tcgetattr(slave)

    def resize(rows, columns):
        fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def shows(text, keys=b""):
        nonlocal screen
        os.write(master, keys)
        while select.select([master], [], [], 0.2)[0]:
            screen += os.read(master, 65536)
        return text in screen

    resize(31, 101)
    ends = dict(stdin=slave, stdout=slave, stderr=slave, env=client.environment())
    with subprocess.Popen(
        ["setsid", "--ctty", "mayfly", "shell", "--image=shell"], **ends
    ) as shell:
        eventually(lambda: shows(b"$ "), "a prompt")
        assert not termios.tcgetattr(slave)[3] & termios.ICANON
        eventually(lambda: shows(b"31 101", b"stty size\r"), "the size")
        resize(40, 120)
        eventually(lambda: shows(b"40 120", b"stty size\r"), "the new size")
        os.write(master, b"sh -c 'echo slee''ping; exec sleep 999'\r")
        eventually(lambda: shows(b"sleeping"), "the command")
        eventually(lambda: shows(b"^C", b"\3"), "the interrupt")
        eventually(lambda: shows(b"logout", b"exit 5\r"), "the exit")

    assert shell.returncode == 5
    assert termios.tcgetattr(slave) == before
    assert client.items("/v1/sessions") == []


def test_shell_takes_a_script_for_a_session_that_stays(api, session):
    assert "21x2=42" in out(api, "shell", session.id, input="echo 21x2=$((21 * 2))\n")
    assert session.read()["state"] == "running"


def test_cp_moves_files_and_folders_both_ways(api, session, tmp_path):
    source, there = tmp_path / "my src", f"{session.id}:"
    (source / "sub/empty").mkdir(parents=True)
    (source / "sub/é %41?.bin").write_bytes(random.Random(1).randbytes(3 << 20))
    (source / "run").touch(0o755)
    (source / "link").symlink_to("sub")
    (tmp_path / "back").mkdir()

    def cp(*arguments, **options):
        return out(api, "cp", *arguments, cwd=tmp_path, **options)

    cp("my src/", "my src/run", there)
    cp("-r", "my src", there + "renamed")
    cp(there + "my src", there + "run", "back")
    cp(there + "/workspace/renamed", "other")

    assert tree_of(source) == tree_of(tmp_path / "back/my src") == tree_of(tmp_path / "other")
    assert (tmp_path / "back/run").stat().st_mode & 0o777 == 0o755
    cp("-", there + "/etc/piped", "--user", "root", input="text")
    assert cp(there + "/etc/piped", "-") == "text"
    shown = api.command("cp", "--progress", "--json", there + "renamed/sub/é %41?.bin", tmp_path)
    assert "3.0 MiB of 3.0 MiB, 100%" in shown.stderr
    assert json.loads(shown.stdout)["bytes"] == 3 << 20

    (tmp_path / "kept").write_text("old")
    for arguments in (
        (there + "none", "kept"),
        ("none", there),
        ("kept", "back"),
        ("kept", "kept", there + "run"),
    ):
        assert api.command("cp", *arguments, cwd=tmp_path).returncode == 125
    assert (tmp_path / "kept").read_text() == "old" and not list(tmp_path.glob(".mayfly*"))


@pytest.mark.parametrize(
    "entries",
    [
        [("../victim", tarfile.REGTYPE, "")],
        [("{root}/victim", tarfile.REGTYPE, "")],
        [("up", tarfile.SYMTYPE, ".."), ("up/victim", tarfile.REGTYPE, "")],
        [("hard", tarfile.LNKTYPE, "../victim"), ("hard", tarfile.REGTYPE, "")],
        [("soft", tarfile.SYMTYPE, "../victim"), ("soft", tarfile.REGTYPE, "")],
        [("device", tarfile.CHRTYPE, ""), ("set-uid", tarfile.REGTYPE, "")],
    ],
)
def test_cp_keeps_a_hostile_folder_inside_its_target(api, tmp_path, entries):
    """An honest agent makes no such tar, so a stand-in for the daemon serves it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name.format(root=tmp_path))
            entry.type, entry.linkname, entry.mode = kind, target, 0o6755
            tar.addfile(entry)

    class Liar(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(packed.getvalue() if self.command == "GET" else b"")

        do_HEAD = do_GET

    (tmp_path / "victim").write_text("mine")
    with HTTPServer(("127.0.0.1", 0), Liar) as server:
        threading.Thread(target=server.serve_forever).start()
        url = {"MAYFLY_URL": f"http://127.0.0.1:{server.server_port}"}
        api.command("cp", "id:folder", tmp_path / "target", env=api.environment() | url)
        server.shutdown()

    victim = tmp_path / "victim"
    assert (victim.read_text(), victim.stat().st_nlink) == ("mine", 1)
    for path in (tmp_path / "target").iterdir():
        assert path.is_symlink() or (path.is_file() and not path.stat().st_mode & 0o6000)


def test_port_forward_carries_both_ways_and_ends_with_the_session(api, session):
    code = """
import hashlib, socket
with socket.create_server(("localhost", 8000)) as server:
    print(flush=True)
    while connection := server.accept()[0]:
        with connection:
            connection.sendall(connection.makefile("rb").read()[::-1])
"""
    stream = session.stream(argv=["python3", "-c", code])
    assert [next(stream).name, next(stream).name] == ["start", "stdout"]
    command = ["mayfly", "port-forward", "--json", session.id, "0:8000", ":9"]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    with subprocess.Popen(command, env=api.environment(), **pipes) as forward:
        try:
            served, closed = (json.loads(forward.stdout.readline())["local_port"] for _ in "ab")
            for size in 5, 8 << 20:
                data = random.Random(size).randbytes(size)
                with socket.create_connection(("127.0.0.1", served), 60) as connection:
                    connection.sendall(data)
                    connection.shutdown(socket.SHUT_WR)
                    assert connection.makefile("rb").read() == data[::-1]
            with socket.create_connection(("127.0.0.1", closed), 60) as connection:
                assert connection.recv(1) == b""
            assert "port 9: " in forward.stderr.readline()
            session.delete()
            assert forward.wait(60) == 125 and "has ended" in forward.stderr.read()
        finally:
            forward.send_signal(signal.SIGKILL)
    stream.close()


def test_top_puts_the_busiest_first(api):
    client = api.tenant()
    idle, busy = client.create(image="shell"), client.create(image="shell")
    busy.start(command="while :; do :; done")

    def order():
        return re.findall(r"^(\S+) .* (\d+)% .* (\d)$", out(client, "top"), re.MULTILINE)

    eventually(lambda: order()[0][0] == busy.id and int(order()[0][1]) > 2, "the load to show")
    assert [(id, execs) for id, _, execs in order()] == [(busy.id, "1"), (idle.id, "0")]
    assert client.items("/v1/sessions", load="true")[1]["load"]["memory_bytes"] > 0


def test_every_command_has_help_with_examples_and_is_in_the_manual(api):
    commands = re.findall(r"^  ([a-z-]+) ", out(api, "--help"), re.MULTILINE)
    manual = subprocess.run(
        ["man", "--warnings", "-l", "-"],
        input=out(api, "--manual"),
        env={"MANWIDTH": "200", "PATH": "/usr/bin"},
        capture_output=True,
        text=True,
    )

    wanted = "run create exec shell cp port-forward ls rm pause resume fork snapshot image tenant"
    assert set(commands) >= {*wanted.split(), "token", "secret", "audit", "top", "mcp"}
    assert manual.stderr == ""
    for command in commands:
        assert re.search(rf"\$ .*mayfly {command}\b", out(api, command, "--help"))
        assert f"mayfly {command}" in manual.stdout
    for wrong, words in (["ls", "--fly"], "--fly is not an option"), (["exec"], "expected: "):
        done = api.command(*wrong)
        assert done.returncode == 125 and words in done.stderr


def test_completion_knows_commands_options_and_sessions(api):
    client = api.tenant()
    session = client.create(image="shell")

    def offered(line):
        script = f"""
            source {CHECKOUT}/configs/completion/mayfly.bash
            COMP_WORDS=(mayfly {line}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _mayfly
            echo "${{COMPREPLY[@]}}"
        """
        return subprocess.check_output(["bash", "-c", script], env=client.environment()).split()

    assert offered("p") == [b"ps", b"pause", b"port-forward", b"preview"]
    assert offered("tenant u") == [b"unflag"]
    assert offered("token create --ex") == [b"--expires"]
    assert offered("run --image sh") == [b"shell"]
    assert offered("rm ''") == [session.id.encode()]


def test_removing_what_an_empty_list_names_succeeds(api):
    assert out(api, "ls", "-q", "-l", "run=none") == ""
    for verb in ["rm"], ["pause"], ["resume"], ["snapshot", "delete"]:
        assert out(api, *verb) == ""
