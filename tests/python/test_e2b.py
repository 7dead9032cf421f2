"""Each call of E2B's Python SDKs, unmodified."""

import importlib.metadata
import io
import os
import ssl
import uuid

import e2b
import e2b_code_interpreter
import httpx
import pytest
from e2b import CommandExitException, FileType, NotFoundException, SandboxQuery, SandboxState
from support import PATIENT, eventually

IS_NEWEST = importlib.metadata.version("e2b") != "2.31.0"
newest = pytest.mark.skipif(not IS_NEWEST, reason="this release lacks the call")
by_name = pytest.mark.skipif(bool(os.environ["E2B_SANDBOX_URL"]), reason="it needs a domain")


@pytest.fixture(scope="module")
def Sandbox(pick):
    return pick(e2b, "Sandbox")


@pytest.fixture(scope="module")
def box(Sandbox):
    with Sandbox.create("shell", timeout=3000, envs={"GIVEN": "é"}, **PATIENT) as made:
        yield made


def said(sandbox, command, **options):
    return sandbox.commands.run(command, **options).stdout


def test_the_main_story(Sandbox):
    with Sandbox.create("shell", metadata={"job": "a&b"}, **PATIENT) as sandbox:
        assert sandbox.files.write("a/b.txt", "text").path == "/home/user/a/b.txt"
        assert said(sandbox, "cat a/b.txt") == "text"
        sleeper = sandbox.commands.run("sleep 999", background=True, timeout=0)
        sandbox.pause(**PATIENT)
        query = SandboxQuery(metadata={"job": "a&b"}, state=[SandboxState.PAUSED])
        assert [each.sandbox_id for each in Sandbox.list(query).next_items()] == [
            sandbox.sandbox_id
        ]
        again = Sandbox.connect(sandbox.sandbox_id, **PATIENT)
        assert [each.pid for each in again.commands.list()] == [sleeper.pid]
    assert not sandbox.is_running() and not sandbox.kill()
    with pytest.raises(NotFoundException):
        Sandbox.connect(sandbox.sandbox_id)
    with pytest.raises(e2b.SandboxNotRunningException if IS_NEWEST else e2b.TimeoutException):
        sandbox.commands.run("true")


def test_a_sandbox_is_described_and_changed(box, Sandbox):
    box.set_timeout(3500)
    box.update_network({"allow_out": ["site.test"], "deny_out": [e2b.ALL_TRAFFIC]})

    info = box.get_info()
    assert 3400 < (info.end_at - info.started_at).total_seconds() < 4000
    assert info.network["allow_out"] == ["site.test"] and info.name == "shell"
    assert said(box, "curl -s https://site.test/hello") == "hello\n"
    assert eventually(box.get_metrics)[0].cpu_count == info.cpu_count
    with pytest.raises(e2b.AuthenticationException):
        Sandbox.create(api_key="e2b_" + "00" * 20)
    with pytest.raises(e2b.SandboxException, match="404.*cobol"):
        Sandbox.create("cobol")


def test_commands(box):
    pieces = []
    assert (
        said(
            box,
            "echo $GIVEN $A $PWD $USER",
            envs={"A": "1"},
            cwd="/tmp",
            user="root",
            on_stdout=pieces.append,
        )
        == "".join(pieces)
        == "é 1 /tmp root\n"
    )
    with pytest.raises(CommandExitException) as failed:
        box.commands.run("echo no >&2; exit 3")
    assert (failed.value.exit_code, failed.value.stderr) == (3, "no\n")
    with pytest.raises(e2b.TimeoutException):
        box.commands.run("sleep 99", timeout=1)
    with pytest.raises(e2b.InvalidArgumentException):
        box.commands.run("true", cwd="/missing")

    reader = box.commands.run("read a; echo $a $a", background=True, stdin=True)
    reader.disconnect()
    again = box.commands.connect(reader.pid)
    box.commands.send_stdin(reader.pid, "twice\n")
    assert again.wait().stdout == "twice twice\n"
    counter = box.commands.run("wc -c", background=True, stdin=True)
    counter.send_stdin("four")
    counter.close_stdin()
    assert counter.wait().stdout == "4\n"
    sleeper = box.commands.run("sleep 99", background=True)
    assert sleeper.kill() and not box.commands.kill(999_999)
    with pytest.raises(CommandExitException):
        sleeper.wait()


@newest
def test_input_as_a_stream(box, flavour):
    counter = box.commands.run("wc -c", background=True, stdin=True, shell=["/bin/sh", "-c"])

    def stream(pid, pieces):
        if flavour == "sync":
            return box.commands.stream_input(pid, pieces)
        with box.commands.stream_input(pid) as opened:
            for piece in pieces:
                opened.send(piece)

    stream(counter.pid, [b"x" * 1_000_000, "é", b"", *[b"y"] * 100])
    box.commands.close_stdin(counter.pid)

    assert counter.wait().stdout == "1000102\n"
    with pytest.raises(NotFoundException):
        stream(999_999, [b"x"])


def test_terminals(box, flavour):
    shown = bytearray()
    early, late = (
        ({"on_data": shown.extend}, {}) if flavour == "async" else ({}, {"on_pty": shown.extend})
    )
    first = box.pty.create(e2b.PtySize(24, 80), **early)
    first.disconnect()
    terminal = box.pty.connect(first.pid, **early)

    box.pty.resize(terminal.pid, e2b.PtySize(rows=30, cols=100))
    box.pty.send_stdin(terminal.pid, b"stty size; exit\n")

    assert terminal.wait(**late).exit_code == 0 and b"30 100" in shown
    assert box.pty.kill(box.pty.create(e2b.PtySize(24, 80), **early).pid)


def test_files(box):
    files, noise = box.files, os.urandom(300_000)

    written = files.write_files(
        [{"path": 'f/ä "b".txt', "data": "é"}, {"path": "f/c", "data": noise}]
    )
    files.write("f/d/packed", io.BytesIO(noise), gzip=True, metadata={"kind": "noise"})
    files.write("/new/folder/own", "mine")
    said(box, "ln -s c f/link")

    assert [each.name for each in written] == ['ä "b".txt', "c"]
    assert files.read('f/ä "b".txt') == "é"
    assert (
        files.read("f/c", format="bytes")
        == files.read("f/d/packed", format="bytes", gzip=True)
        == noise
    )
    assert files.get_info("f/d/packed").metadata == {"kind": "noise"}
    assert said(box, "stat -c %U /new /new/folder/own") == "user\nuser\n"
    assert files.get_info("f/link").symlink_target == "/home/user/f/c"
    assert {"c": FileType.FILE, "d": FileType.DIR, "packed": FileType.FILE}.items() <= {
        each.name: each.type for each in files.list("f", depth=2)
    }.items()
    assert files.make_dir("f/e") and not files.make_dir("f/e")
    assert files.rename("f/c", "f/e/moved").size == len(noise)
    files.remove("f")
    assert not files.exists("f")
    with pytest.raises(e2b.FileNotFoundException):
        files.read("f/c")
    with pytest.raises(e2b.SandboxException, match="denied"):
        files.write("/etc/passwd", "")


def test_a_watch(box, flavour):
    box.files.make_dir("watched/deep")
    events = []
    watch = box.files.watch_dir(
        "watched", recursive=True, **{"on_event": events.append} if flavour == "async" else {}
    )

    said(box, "echo > watched/deep/a; rm watched/deep/a")
    if flavour == "sync":
        box.pause(**PATIENT)
        events += watch.get_new_events()
        assert watch.get_new_events() == []
    eventually(lambda: len(events) == 3)
    watch.stop()

    assert [(each.name, each.type.value) for each in events] == [
        ("deep/a", kind) for kind in ("create", "write", "remove")
    ]
    eventually(lambda: said(box, "pgrep -c mayfly-agent; true") in ("0\n", "1\n"))
    with pytest.raises(NotFoundException):
        box.files.watch_dir("missing", **{"on_event": print} if flavour == "async" else {})


def test_git(box):
    box.update_network({"allow_out": ["git.site.test"]})
    box.git.clone("https://git.site.test/project.git", "project")
    box.files.write("project/new", "text")

    box.git.add("project")
    box.git.commit("project", "second", author_name="tests", author_email="tests@site.test")

    assert box.git.status("project").ahead == 1


def test_snapshots(box, Sandbox):
    box.files.write("kept", "text")

    snapshot = box.create_snapshot(**PATIENT)

    with Sandbox.create(snapshot.snapshot_id, **PATIENT) as copy:
        assert copy.files.read("kept") == "text"
    assert [each.snapshot_id for each in box.list_snapshots().next_items()] == [
        snapshot.snapshot_id
    ]
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)


@newest
def test_sizes_retention_forks_and_pauses_without_memory(Sandbox):
    wanted = dict(cpu_count=1, memory_mb=384, idempotency_key=str(uuid.uuid4()))
    lifecycle = {"on_timeout": {"action": "pause", "mode": "filesystem"}, "paused_retention": 900}
    with Sandbox.create("shell", lifecycle=lifecycle, **wanted) as sandbox:
        assert (
            Sandbox.create("shell", lifecycle=lifecycle, **wanted).sandbox_id == sandbox.sandbox_id
        )
        info = sandbox.get_info()
        assert (info.cpu_count, info.memory_mb, info.lifecycle["paused_retention"]) == (1, 384, 900)

        def sleepers(of=sandbox):
            return int(said(of, "pgrep -c sleep; true"))

        said(sandbox, "echo kept > file; sleep 999 &> /dev/null &")
        with sandbox.fork()[0] as child:
            assert sleepers(child) == 1
        with Sandbox.create(sandbox.create_snapshot(mode="filesystem").snapshot_id) as copy:
            assert sleepers(copy) == 0 and copy.files.read("file") == "kept\n"

        assert sandbox.pause(mode="filesystem", strict=True) and not sandbox.pause()
        before = sandbox.get_info().paused_expires_at
        sandbox.set_paused_retention(1000)
        assert round((sandbox.get_info().paused_expires_at - before).total_seconds()) == 100
        sandbox.set_paused_retention(None)
        assert sleepers(sandbox.connect()) == 0

        said(sandbox, "sleep 999 &> /dev/null &")
        sandbox.pause()
        with pytest.raises(e2b.SandboxException, match="keeps its size"):
            sandbox.connect(on_resume={"action": "reboot", "cpu_count": 2})
        assert sleepers(sandbox.connect(on_resume="reboot")) == 0

        said(sandbox, "sleep 999 &> /dev/null &")
        sandbox.set_timeout(1)
        eventually(lambda: sandbox.get_info().state == SandboxState.PAUSED)
        assert sleepers(sandbox.connect(300)) == 0 and sandbox.files.read("file") == "kept\n"


@by_name
def test_hosts_and_signed_urls(Sandbox):
    with Sandbox.create("python") as sandbox, httpx.Client(
        verify=ssl.create_default_context()
    ) as web:
        sandbox.commands.run("python3 -m http.server 8000", background=True)

        web.post(sandbox.upload_url("sent"), files={"file": b"text"}).raise_for_status()

        assert web.get(sandbox.download_url("sent", use_signature_expiration=60)).text == "text"
        eventually(lambda: web.get(f"https://{sandbox.get_host(8000)}/sent").text == "text")


def test_volumes(pick, Sandbox):
    Volume = pick(e2b, "Volume")
    volume = Volume.create("notes")

    volume.make_dir("/a")
    volume.write_file("/a/b", "text")
    assert volume.update_metadata("/a/b", mode=0o640).mode == 0o640
    with Sandbox.create("shell", volume_mounts={"/mnt/notes": "notes"}, **PATIENT) as sandbox:
        said(sandbox, "cat /mnt/notes/a/b /mnt/notes/a/b > /mnt/notes/c")

    again = Volume.connect(volume.volume_id)
    assert again.read_file("/c") == "texttext" and again.get_info("/c").size == 8
    again.remove("/c")
    assert [each.name for each in again.list("/")] == ["a"] and not again.exists("/c")
    assert [each.name for each in Volume.list()] == ["notes"]
    assert Volume.destroy(volume.volume_id)


@newest
def test_secrets(pick, Sandbox):
    Secret = pick(e2b, "Secret")
    Secret.create("key", "first-7f3a9c0e51d8")
    rules = {"site.test": [{"transform": {"headers": {"X-Key": Secret.fill("key")}}}]}

    with Sandbox.create("shell", network={"allow_out": ["site.test"], "rules": rules}) as sandbox:
        echoed = said(sandbox, "curl -s https://site.test/echo")

    assert "X-Key: " in echoed and "7f3a" not in echoed
    assert Secret.update("key", "second").version == Secret.get_info("key").version == 2
    assert [each.name for each in Secret.list().next_items()] == ["key"]
    assert Secret.destroy("key") and not Secret.exists("key")


def test_templates(pick, Sandbox, flavour, tmp_path):
    Template, name, lines = pick(e2b, "Template"), f"made-{flavour}", []
    (tmp_path / "given").write_text("copied")
    steps = (
        e2b.Template(file_context_path=tmp_path)
        .from_image(os.environ["BASE"])
        .copy("given", "/given")
    )

    built = Template.build(steps, f"{name}:v1", memory_mb=384, on_build_logs=lines.append)

    assert any("COPY" in each.message for each in lines)
    assert Template.exists(name) and not Template.exists("cobol")
    assert Template.get_build_status(built).status.value == "ready"
    assert Template.assign_tags(f"{name}:v1", "default").build_id == built.build_id
    Template.remove_tags(name, "v1")
    assert [each.tag for each in Template.get_tags(built.template_id)] == ["default"]
    with Sandbox.create(f"{name}:{built.build_id}") as sandbox:
        assert sandbox.files.read("/given") == "copied"
    if not IS_NEWEST:
        return
    assert Template.get_info(built.template_id).default_build.memory_mb == 384
    assert [each.names for each in Template.list().next_items()] == [[name]]
    assert Template.list_builds(name, tags=["default"]).next_items()[0].build_id == built.build_id
    assert Template.list_builds(name, statuses=[e2b.TemplateBuildStatus.ERROR]).next_items() == []
    assert Template.delete(name) and not Template.delete(name)
    with pytest.raises(e2b.TemplateNotFoundException):
        Template.get_info(name)


@newest
def test_an_mcp_gateway_is_the_tenants_own_image(tmp_path):
    (tmp_path / "gateway").write_text('#!/bin/sh\necho "$GATEWAY_ACCESS_TOKEN $2" > /told')
    steps = e2b.Template(file_context_path=tmp_path).from_image(os.environ["BASE"])
    with pytest.raises(e2b.SandboxException, match="an image named mcp-gateway"):
        e2b.Sandbox.create(mcp={"time": {}})

    e2b.Template.build(steps.copy("gateway", "/usr/bin/mcp-gateway", mode=0o755), "mcp-gateway")

    with e2b.Sandbox.create(mcp={"time": {}}) as sandbox:
        assert sandbox.files.read("/told") == sandbox.get_mcp_token() + ' {"time": {}}\n'
        assert sandbox.get_mcp_url() == f"https://{sandbox.get_host(50005)}/mcp"
    e2b.Template.delete("mcp-gateway")


@pytest.mark.skipif(
    not IS_NEWEST and bool(os.environ["E2B_SANDBOX_URL"]), reason="it needs a domain"
)
def test_the_interpreter(pick):
    with pick(e2b_code_interpreter, "Sandbox").create(**PATIENT) as sandbox:
        printed = []
        sandbox.run_code("import pandas as pd; x = 6; print(x)", on_stdout=printed.append)
        assert [each.line for each in printed] == ["6\n"]
        assert sandbox.run_code("import os; x * int(os.environ['Y'])", envs={"Y": "7"}).text == "42"
        assert sandbox.run_code("pd.DataFrame({'a': [1]})").results[0].data == {"a": [1]}
        (chart,) = sandbox.run_code(
            "import matplotlib.pyplot as plt; plt.bar(['a'], [2]); plt.show()"
        ).results
        assert chart.png and chart.chart.elements[0].value == 2
        error = sandbox.run_code("raise ValueError('é' * 100_000)").error
        assert (error.name, error.value) == ("ValueError", "é" * 100_000)
        with pytest.raises(e2b.TimeoutException):
            sandbox.run_code("while True: pass", timeout=0.5)

        context = sandbox.create_code_context(cwd="/tmp", language="bash")
        assert sandbox.run_code("a=1; pwd", context=context).logs.stdout == ["/tmp\n"]
        sandbox.restart_code_context(context)
        assert sandbox.run_code("echo $a", context=context).logs.stdout == ["\n"]
        sandbox.remove_code_context(context)
        assert [each.language for each in sandbox.list_code_contexts()] == ["python"]
