"""Terminals, tunnels, artifacts, and watching a folder."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor

from client import EventStream
from inspection import eventually

MIB = 1 << 20
SERVER = """
import socket
with socket.create_server(("localhost", 8000)) as server:
    print(flush=True)
    while connection := server.accept()[0]:
        with connection:
            connection.sendall(b"welcome\\n")
            size = 0
            while data := connection.recv(65536):
                size += len(data)
                connection.sendall(data)
            connection.sendall(b"%d" % size)
"""


class Terminal:
    def __init__(self, session, **fields):
        self.session = session
        self.events = session.stream(pty={"rows": 30, "cols": 100}, timeout_s=60, **fields)
        self.path = f"/execs/{next(self.events).data['exec_id']}"
        self.unread = ""

    def expect(self, text):
        while text not in self.unread:
            event = next(self.events)
            assert event.name == "stdout", (self.unread, event)
            self.unread += event.data["text"]
        self.unread = self.unread.partition(text)[2]

    def type(self, keys):
        self.session.call("POST", f"{self.path}/stdin", keys.encode()).expect(204)


def test_a_python_repl_is_driven_through_a_terminal(session):
    terminal = Terminal(session, argv=["python3", "-q"], env={"PYTHON_BASIC_REPL": "1"})
    size = "import os; tuple(os.get_terminal_size())\r"

    terminal.expect(">>> ")
    terminal.type(size)
    terminal.expect("(100, 30)\r\n>>> ")
    session.call("POST", f"{terminal.path}/resize", {"rows": 50, "cols": 132}).expect(204)
    terminal.type(size)
    terminal.expect("(132, 50)")
    terminal.type("exec('print(6 * 7)\\nwhile True: pass')\r")
    terminal.expect("42")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    terminal.expect(">>> ")
    terminal.type("6 * 9\r")
    terminal.expect("54\r\n>>> ")
    terminal.type("\x04")

    assert list(terminal.events)[-1].data["exit_code"] == 0
    session.call("POST", f"{terminal.path}/resize", {"rows": 1, "cols": 1}).expect(409)


def test_a_shell_on_a_terminal_has_job_control_and_hears_of_a_resize(api):
    session = api.create(image="shell")
    terminal = Terminal(session, argv=["bash", "--norc"], env={"PS1": "ready>"})

    terminal.expect("ready>")
    terminal.type("sh -c 'trap \"echo re$1\" WINCH; echo w$1; while sleep 0.1; do :; done' - 42\r")
    terminal.expect("w42")
    session.call("POST", f"{terminal.path}/resize", {"rows": 9, "cols": 200}).expect(204)
    terminal.expect("re42")
    terminal.type("\x03")
    terminal.expect("ready>")
    terminal.type("echo $TERM; exit 3\r")

    terminal.expect("xterm-256color")
    assert list(terminal.events)[-1].data["exit_code"] == 3


def test_a_terminals_output_is_whole_and_its_input_can_end(api):
    session = api.create(image="shell")

    result = session.exec(command="seq 20000", pty={}, timeout_s=60)

    assert (result["stdout"] == "".join(f"{n}\r\n" for n in range(1, 20001))) is True
    for is_open in True, False:
        closing = "exec <&- >&- 2>&-; sleep 0.5; exit 7"
        assert session.exec(command=closing, pty={}, stdin_open=is_open)["exit_code"] == 7
    assert session.shell("wc -c", pty={}, stdin="abc", stdin_open=False) == "abc3\r\n"


def test_100_terminals_leave_no_zombie_and_no_descriptor(api, repeats):
    session = api.create(image="shell")

    def inventory():
        counts = "ls /proc/1/fd /dev/pts | wc -l; ps -eo stat | grep -c Z"
        return session.exec(command=counts, user="root")["stdout"]

    before = inventory()
    for number in range(repeats(100)):
        if number % 10:
            assert session.exec(argv=["tty"], pty={})["stdout"].startswith("/dev/pts/")
        else:
            path = session.start(command="cat & cat", pty={})
            session.call("POST", f"{path}/signal", {"signal": "KILL"}).expect(204)

    eventually(lambda: inventory() == before, "a tidy guest")


def open_tunnel(session, port, early=b""):
    daemon = session.api.daemon
    tunnel = socket.create_connection(("127.0.0.1", daemon.port), 120)
    request = f"GET {session.path}/ports/{port} HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\n"
    request += f"Upgrade: tcp\r\nAuthorization: Bearer {session.api.token or daemon.token}\r\n\r\n"
    tunnel.sendall(request.encode() + early)
    reader = tunnel.makefile("rb")
    assert reader.readline().startswith(b"HTTP/1.1 101")
    while reader.readline().strip():
        pass
    return tunnel, reader


def test_a_tunnel_reaches_a_server_in_a_guest_that_has_no_network(api):
    tenant = api.tenant()
    session, data = tenant.create(), random.Random(6).randbytes(4 * MIB)
    upgrade = {"Connection": "Upgrade", "Upgrade": "tcp"}
    session.call("GET", "/ports/8000", None, upgrade).expect_problem(409, "invalid-state", "8000")
    session.call("GET", "/ports/8000").expect_problem(400, "invalid-request", "Upgrade")
    path = session.start(argv=["python3", "-c", SERVER])
    eventually(lambda: session.call("GET", path).json["stdout"], "the server")

    tunnel, reader = open_tunnel(session, 8000, b"early")
    with tunnel, reader, ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (tunnel.sendall(data), tunnel.shutdown(socket.SHUT_WR)))
        assert (reader.read() == b"welcome\nearly%s%d" % (data, len(data) + 5)) is True

    for end in lambda: api.call("DELETE", f"/v1/tokens/{tenant.token_id}"), session.delete:
        tunnel, reader = open_tunnel(session, 8000)
        with tunnel, reader:
            assert reader.readline() == b"welcome\n"
            end()
            assert reader.read() == b""
        tenant.token = None
    assert len(session.audit(kind="port.opened")) == 4


def test_artifacts_are_the_files_that_an_exec_made_or_changed(api):
    session = api.create(image="shell")
    session.shell("echo 1 | tee same changed gone")

    result = session.exec(
        command="cat same; echo 2 >> changed; rm gone; mkdir -p a/empty; ln -s same link;"
        " printf abc > a/雪; touch -d 2001-01-01 a/雪; touch /tmp/elsewhere",
        artifacts=True,
    )
    many = session.exec(command="mkdir m; cd m; seq 1001 | xargs touch", artifacts=True)

    assert result["artifacts"] == [{"path": "a/雪", "size": 3}, {"path": "changed", "size": 4}]
    assert len(many["artifacts"]) <= 1000 and many["artifacts_truncated"]
    assert "artifacts" not in session.exec(command="touch b")


def test_a_watch_tells_of_changes_and_ends_with_its_client(api):
    session = api.create(image="shell", timeout_s=60)
    session.shell("mkdir -p w/old")
    session.call("GET", "/watch/none").expect_problem(404, "not-found")
    watch = EventStream(api.send("GET", f"{session.path}/watch/w?recursive=true"))
    assert next(watch).name == "start"

    session.shell("cd w; echo 1 > old/a; mkdir -p new/deep; touch new/deep/b; mv old/a c; >end")

    changes = set()
    while not {("created", "end"), ("created", "new/deep/b")} <= changes:
        change = next(watch).data
        changes.add((change["type"], change["path"]))
    assert changes > {("modified", "old/a"), ("deleted", "old/a"), ("created", "c")}
    watch.close()
    eventually(lambda: session.shell("pgrep -c -P 1; true") == "1\n", "the watcher to go")


def test_a_watch_keeps_no_other_execs_input_open(api):
    session = api.create(image="shell")
    reader = session.start(command="cat", stdin_open=True, timeout_s=60)
    watch = EventStream(api.send("GET", f"{session.path}/watch"))

    session.call("POST", f"{reader}/stdin?close=true", b"").expect(204)

    assert session.wait(reader)["exit_code"] == 0
    watch.close()


def test_gits_log_on_a_terminal_ends_by_itself(api):
    session = api.create(image="shell")
    session.shell("git init -q; git -c user.name=a -c user.email=b commit -q --allow-empty -m one")

    result = session.exec(command="git log --oneline", pty={"rows": 24, "cols": 80})

    assert result["exit_code"] == 0 and " one" in result["stdout"]
