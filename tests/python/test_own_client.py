"""Our own client, as it is installed."""

import contextlib
import html
import io
import os
import random
import signal
import socket
import subprocess
import sys
import tarfile
import threading
from urllib.parse import urlsplit

import httpx
import mayfly
import pytest
from mayfly import _archives, errors
from support import CHECKOUT, eventually, lines_under

COUNT = "echo >> runs; for i in $(seq 20); do echo $i; sleep 0.05; done"
COUNTED = "".join(f"{each}\n" for each in range(1, 21))


@pytest.fixture(scope="module")
def Session(pick):
    return pick(mayfly, "Session")


@pytest.fixture(scope="module")
def session(Session):
    with Session.create(timeout_s=3000) as made:
        yield made


class Relay:
    """Between a client and the daemon. It cuts its first connections, after so many bytes."""

    def __init__(self, *cuts):
        self.cuts, self.count = list(cuts), 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while near := self.listener.accept()[0]:
            far = socket.create_connection(("127.0.0.1", urlsplit(os.environ["MAYFLY_URL"]).port))
            self.count += 1
            for way in (near, far, 1 << 60), (
                far,
                near,
                self.cuts.pop(0) if self.cuts else 1 << 60,
            ):
                threading.Thread(target=self.carry, args=way, daemon=True).start()

    @staticmethod
    def carry(source, target, room):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and target.sendall(data[:room]) is None:
                if (room := room - len(data)) < 0:
                    break
            target.shutdown(socket.SHUT_RDWR)


def test_the_main_story(Session):
    with Session.create(labels={"job": "a=b"}) as session:
        session.files.write("sales.txt", "12\n30\n")
        session.run_code("total = sum(map(int, open('sales.txt')))").check()
        assert [child.run_code("total").text for child in session.fork(2)] == ["42", "42"]
        assert len(session.client.sessions({"job": "a=b"})) == 3
    assert session.client.sessions({"job": "a=b"}) == []


def test_the_readme(tmp_path):
    (tmp_path / "sales.csv").write_text("amount\n" + "3\n" * 200)
    # The system's own Python is the oldest that the client takes.
    paths = os.pathsep.join([os.environ["PYTHONPATH"], os.path.dirname(httpx.__path__[0])])
    command = ["/usr/bin/python3", "-Bc", lines_under("README.md", "From Python")]

    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths})

    assert printed.count(b"3.0") == 8


def test_the_guide(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    (tmp_path / "project/build.sh").write_text("mkdir out; echo built | tee out/log")

    exec(lines_under("docs/using/clients.md", "Python"), {})

    assert (tmp_path / "out/log").read_text() == "built\n" and "built" in capsys.readouterr().out


def test_commands_and_cells(session):
    names = []
    result = session.run(
        r"printf '\xff\u2028'; echo no >&2; exit 3", lambda each: names.append(each.name)
    )

    assert (result.stdout_bytes, result.stderr) == (b"\xff\xe2\x80\xa8", "no\n")
    assert (names[0], names[-1]) == ("start", "exit")
    with pytest.raises(errors.ExecFailedError, match="exited with 3\nno"):
        result.check()
    assert session.run(["printf", "%s", "a\u2028$b"]).stdout == "a\u2028$b"
    assert session.run("sleep 9", timeout_s=0.2).timed_out
    assert session.run_code("1 / 0").error["name"] == "ZeroDivisionError"

    reader = session.start("cat", stdin_open=True)
    reader.send("typed", close=True)
    assert session.process(reader.id).wait().stdout == "typed"
    with pytest.raises(ZeroDivisionError):
        session.run("sleep 999", lambda event: 1 / 0)
    eventually(lambda: session.run("pgrep sleep").exit_code == 1)


def test_each_problem_has_a_class(Session, session, pick):
    for kind, call in [
        (errors.ImageNotApprovedError, lambda: Session.create(image="cobol")),
        (errors.InvalidRequestError, lambda: session.run("true", cwd="/missing")),
        (errors.NotFoundError, lambda: session.files.read("missing")),
        (errors.EgressNotAllowedError, lambda: session.update(network={"allow": ["a.test:1"]})),
        (errors.UnauthorizedError, pick(mayfly, "Client")(token="wrong").sessions),
        (errors.ConnectionFailedError, pick(mayfly, "Client")("http://127.0.0.1:1").sessions),
    ]:
        with pytest.raises(kind):
            call()
    table = (CHECKOUT / "src/core/http/server/problem.c").read_text()
    kinds = errors.ApiError.__subclasses__()
    typescript = (CHECKOUT / "clients/typescript/src/errors.ts").read_text()
    assert len(kinds) == table.count("] = {4") + table.count("] = {5")
    assert all(
        f'"{each.slug}"' in table and f"['{each.slug}', {each.__name__}]" in typescript
        for each in kinds
    )


def test_cut_connections_lose_nothing_and_repeat_nothing(Session, pick):
    relay = Relay(0, 1500, 0, 330, 400, 450)

    with Session.create(pick(mayfly, "Client")(relay.url), labels={"job": "cut"}) as session:
        assert session.run(COUNT).stdout == COUNTED
        assert relay.cuts == [] and len(session.client.sessions({"job": "cut"})) == 1
        before = relay.count
        assert session.files.read("runs") == b"\n" and session.usage() and session.refresh()
        assert relay.count <= before + 1


def test_a_command_waits_out_a_pause(session):
    def pause_for_a_while():
        other = mayfly.Session.connect(session.id)
        other.pause(store=True)
        threading.Event().wait(1.5)
        states.append(other.refresh()["state"])
        other.resume()

    states, pauser = [], threading.Thread(target=pause_for_a_while)

    result = session.run(COUNT, lambda event: event.name == "start" and pauser.start())

    pauser.join()
    assert (result.stdout, states) == (COUNTED, ["paused"])


def test_a_create_waits_for_its_turn(Session, pick):
    client = pick(mayfly, "Client")(token=os.environ["NARROW_TOKEN"])
    first = Session.create(client, timeout_s=1)

    with pytest.raises(errors.TenantConcurrencyExceededError):
        Session.create(pick(mayfly, "Client")(token=os.environ["NARROW_TOKEN"], patience_s=0))
    with Session.create(client):
        assert first.refresh()["reason"] == "timeout"


def test_folders_go_both_ways(session, tmp_path):
    (tmp_path / "app/deep/node_modules").mkdir(parents=True)
    (tmp_path / "app/deep/é #?%.json").write_text("{}")
    (tmp_path / "app/run").write_text("#!/bin/sh\necho ran")
    (tmp_path / "app/run").chmod(0o755)

    session.files.upload(tmp_path / "app", exclude=["node_modules"])
    session.files.upload(tmp_path / "app/run", "~/bin/run")
    assert session.run("~/bin/run; chmod u+s app/run; ln -s /etc app/link").stdout == "ran\n"
    session.files.download("app", tmp_path / "back")
    session.files.download("~/bin/run", tmp_path / "one")

    assert [each["name"] for each in session.files.list("app/deep")] == ["é #?%.json"]
    assert session.files.read_text("app/deep/é #?%.json") == "{}"
    assert (tmp_path / "back/deep/é #?%.json").read_text() == "{}"
    assert {(tmp_path / each).stat().st_mode & 0o7777 for each in ("back/run", "one")} == {0o755}
    assert os.readlink(tmp_path / "back/link") == "/etc"
    with pytest.raises(errors.UnsafeArchiveError):
        session.files.download("app", tmp_path / "small", max_bytes=10)
    with pytest.raises(IsADirectoryError):
        session.files.read("app")
    session.files.delete("app", recursive=True)
    assert sorted(os.listdir(tmp_path)) == ["app", "back", "one"]


def test_no_archive_writes_outside_its_folder(tmp_path):
    chance, outside = random.Random(1), tmp_path / "outside"
    outside.mkdir()
    (outside / "a").write_text("kept")
    names = [
        "a",
        "b",
        "a/a",
        "b/a",
        "b/b/a",
        "..",
        "../outside",
        "../outside/a",
        str(outside / "a"),
    ]
    refused = 0
    for number in range(500):
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w") as tar:
            for _ in range(4):
                entry = tarfile.TarInfo(chance.choice(names[: chance.choice([5, 9])]))
                entry.type, entry.linkname = bytes([chance.choice(b"01225")]), chance.choice(names)
                tar.addfile(entry)
        try:
            _archives.unpack(file, tmp_path / str(number), 100)
        except (errors.UnsafeArchiveError, OSError):
            refused += 1
    assert 0 < refused < 500 and len(os.listdir(tmp_path)) == 501
    assert os.listdir(outside) == ["a"] and (outside / "a").read_text() == "kept"


def test_secrets_previews_snapshots_and_the_audit(Session, session):
    client, tenant = session.client, session.info["tenant"]
    client.put_secret(tenant, "KEY", value="7f3a9c0e51d84b26", hosts=["site.test"])
    session.update(network={"allow": ["site.test"]}, secrets={"KEY": {}})

    result = session.run('curl -s https://site.test/echo -H "Authorization: $KEY" off.test')

    assert "ph_sec_" in result.stdout and result.refused[0]["destination"] == "off.test"
    assert session.audit(kind="egress.allowed")[0]["destination"] == "site.test:443"
    assert f"8000-{session.id}" in session.preview(8000, ttl_s=60)
    snapshot = session.snapshot(name="named")
    assert client.snapshots("named") == [snapshot]
    client.delete_snapshot(snapshot["id"])
    client.delete_secret(tenant, "KEY")


def test_a_notebook_shows_tables_and_charts_and_runs_no_script():
    with mayfly.Session.create(image="python-ds") as session:
        table = session.run_code("import pandas; print('<b>'); pandas.DataFrame({'a': [42]})")
        chart = session.run_code("pandas.Series([1, 2]).plot();")

    shown = table._repr_html_()
    assert shown.startswith("<pre>&lt;b&gt;\n</pre><iframe sandbox ") and shown.count("<") == 4
    assert "<td>42</td>" in html.unescape(shown)
    assert chart._repr_html_().startswith('<img src="data:image/png;base64,iVBOR')
    assert chart.charts[0].startswith(b"\x89PNG")


def test_the_run_of_many_tasks():
    command = [sys.executable, CHECKOUT / "docs/examples/many_tasks.py", "--at-once=3"]
    client, count = mayfly.Client(), int(os.environ["TASKS"])
    before = client.sessions()

    printed = subprocess.check_output([*command, f"--tasks={count}"], text=True)
    assert printed.startswith(f"{count} of {count} succeeded")

    with subprocess.Popen(command) as run:
        eventually(lambda: sum("snapshot" in each for each in client.sessions()) == 3)
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    assert len(client.sessions()) == len(before) and client.snapshots() == []
