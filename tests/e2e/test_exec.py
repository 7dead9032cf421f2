"""Running commands and code."""

import base64
import hashlib
import random
import time
import uuid

import pytest
from client import output_of
from inspection import eventually, peak_memory_kib, reset_peak_memory

MIB = 1 << 20


def numbers_to(last):
    return "".join(f"{n}\n" for n in range(1, last + 1))


def test_events_come_in_order_as_they_happen(session):
    stream = session.stream(command="echo one; read; echo two >&2; exit 5", stdin_open=True)
    start, first = next(stream), next(stream)
    assert (start.name, first.name, first.data) == ("start", "stdout", {"text": "one\n"})
    assert stream.response.headers["X-Accel-Buffering"] == "no"

    session.call("POST", f"/execs/{start.data['exec_id']}/stdin", b"\n").expect(204)
    rest = list(stream)

    assert [(event.id, event.name) for event in rest] == [(3, "stderr"), (4, "exit")]
    assert rest[-1].data.keys() == {
        *("exit_code", "signal", "timed_out", "oom_killed", "truncated", "duration_ms", "cpu_ms")
    }
    assert rest[-1].data["exit_code"] == 5


def test_argv_runs_with_no_shell(session):
    assert session.exec(argv=["echo", "$HOME", "a  b", ""])["stdout"] == "$HOME a  b \n"
    missing = session.exec(argv=["no-such-program"])
    assert missing["exit_code"] == 127 and "no-such-program" in missing["stderr"]


def test_a_character_written_slowly_arrives_whole(session):
    events = list(session.stream(command=r"for b in e2 82 ac; do printf \\x$b; sleep 0.3; done"))

    assert [event.data for event in events if event.name == "stdout"] == [{"text": "€"}]


@pytest.mark.parametrize("text", ["end", "\n\n\na\n\n", "a\rb\r\n", "nul\0byte"])
def test_output_is_byte_for_byte(session, text):
    assert session.shell("cat", stdin=text) == text
    assert output_of(session.stream(command="cat", stdin=text)) == text.encode()


def test_bytes_that_are_not_text_survive(session):
    command = r"printf 'a\xffb\xe2\x82'"
    result = session.exec(command=command)

    assert result["stdout"] == "a\ufffdb\ufffd" and "stderr_base64" not in result
    assert base64.b64decode(result["stdout_base64"]) == b"a\xffb\xe2\x82"
    assert output_of(session.stream(command=command)) == b"a\xffb\xe2\x82"


def test_all_output_comes_before_the_exit_code(session):
    result = session.exec(command="seq 200000; exit 7")
    events = list(session.stream(command="seq 200000; exit 7"))

    assert (result["stdout"], result["exit_code"]) == (numbers_to(200000), 7)
    assert (output_of(events).decode(), events[-1].data["exit_code"]) == (numbers_to(200000), 7)


@pytest.mark.slow
def test_64_mib_of_output_arrive_whole_in_flat_memory(session, scaled):
    line, size = "a€" * 63 + "abc\n", scaled(64) * MIB
    fields = {"command": f"yes {line.strip()} | head -c {size}", "max_output_bytes": size}
    expected = line * (size // len(line.encode()))
    before = reset_peak_memory(session.api.daemon)

    result = session.exec(**fields)

    assert (result["stdout"] == expected, result["truncated"]) == (True, False)
    assert (output_of(session.stream(**fields)) == expected.encode()) is True
    assert peak_memory_kib(session.api.daemon) - before < 8 * 1024


def test_output_past_the_limit_keeps_its_start_and_its_end(session):
    whole = numbers_to(100000).encode()

    events = list(session.stream(command="seq 100000; exit 3", max_output_bytes=1000))

    gap = [event.name for event in events].index("gap")
    assert (output_of(events[:gap]), output_of(events[gap:])) == (whole[:1000], whole[-1000:])
    assert events[gap].data == {"reason": "limit", "bytes": len(whole) - 2000}
    assert (events[-1].data["truncated"], events[-1].data["exit_code"]) == (True, 3)


def test_an_exec_ends_with_its_own_process_and_its_children_live_on(session):
    child = "until [ -e go ]; do sleep 0.1; done; echo late; exec sleep 600"

    assert session.shell(f"({child}) & echo ok") == "ok\n"
    session.shell("touch go")

    eventually(lambda: session.exec(command="pgrep -fx 'sleep 600'")["exit_code"] == 0, "the child")


def test_a_timeout_kills_the_whole_tree(session):
    result = session.exec(command="setsid sleep 100 & sleep 100 | cat", timeout_s=2)

    assert (result["timed_out"], result["exit_code"], result["signal"]) == (True, 137, "KILL")
    assert 2000 <= result["duration_ms"] < 100_000
    assert session.exec(command="pgrep -x 'sleep|cat'")["exit_code"] == 1


def test_exit_124_is_no_timeout(session):
    result = session.exec(command="exit 124")

    assert (result["exit_code"], result["timed_out"], result["signal"]) == (124, False, None)


def test_input_ends_unless_it_is_left_open(session):
    assert session.shell("cat") == ""
    assert session.shell("echo done", stdin="never read", stdin_open=True) == "done\n"


def test_48_mib_go_into_standard_input(session, scaled):
    data = random.Random(1).randbytes(scaled(48) * MIB)
    path = session.start(command="md5sum", stdin_open=True)

    session.call("POST", f"{path}/stdin?close=true", data).expect(204)

    assert session.wait(path)["stdout"].split()[0] == hashlib.md5(data).hexdigest()
    session.call("POST", f"{path}/stdin", b"late").expect_problem(409, "invalid-state")


@pytest.mark.core
def test_48_mib_fit_the_stdin_field(session):
    text = random.Random(2).randbytes(24 * MIB).hex()

    assert session.shell("md5sum", stdin=text).split()[0] == hashlib.md5(text.encode()).hexdigest()


def test_a_working_folder_may_have_a_space_and_must_exist(session):
    session.shell("mkdir 'my folder'")

    assert session.shell("pwd", cwd="my folder") == "/workspace/my folder\n"
    session.try_exec(command="true", cwd="/no/where").expect_problem(
        400, "invalid-request", "/no/where"
    )
    session.try_exec(command="true", user="ghost").expect_problem(400, "invalid-request", "ghost")


def test_a_shell_has_what_scripts_expect(session):
    result = session.exec(
        command="echo a > /dev/stderr; cat <(echo b); shopt -q login_shell", login=True
    )

    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("b\n", "a\n", 0)
    assert session.shell(f"wc -c <<'END'\n{'x' * 300_000}\nEND") == "300001\n"


def test_a_background_exec_can_be_listed_read_and_signalled(session):
    path = session.start(command="trap 'echo bye; exit 6' TERM; echo up; sleep 100 & wait")
    eventually(lambda: session.call("GET", path).json["stdout"] == "up\n", "its first line")

    assert session.call("GET", f"{path}?wait_s=0.2").json["state"] == "running"
    (listed,) = session.call("GET", "/execs").json["items"]
    assert (f"/execs/{listed['exec_id']}", listed["state"]) == (path, "running")

    session.call("POST", f"{path}/signal", {"signal": "sigterm"}).expect(204)
    result = session.wait(path)
    assert (result["stdout"], result["exit_code"]) == ("up\nbye\n", 6)
    session.call("POST", f"{path}/signal", {"signal": "INT"}).expect_problem(409, "invalid-state")
    for unknown in "a" * 20, "a" * 19 + "%C3%A9":
        session.call("GET", f"/execs/{unknown}").expect_problem(404, "not-found")


def test_a_dropped_client_kills_nothing_and_resumes_with_nothing_repeated(session):
    stream = session.stream(command="echo one; read; echo two", stdin_open=True)
    path = f"/execs/{next(stream).data['exec_id']}"
    first = next(stream)
    stream.close()
    session.call("POST", f"{path}/stdin", b"\n").expect(204)

    assert output_of(session.attach(path, after=first.id)) == b"two\n"
    assert output_of(session.attach(path)) == b"one\ntwo\n"


@pytest.mark.first
@pytest.mark.heavy
@pytest.mark.slow
def test_a_stream_goes_on_after_two_silent_minutes(session):
    stream = session.stream(command="read; echo $REPLY", stdin_open=True, timeout_s=500)
    start = next(stream)
    path = f"/execs/{start.data['exec_id']}"

    time.sleep(120)
    again = session.attach(path, after=start.id)
    session.call("POST", f"{path}/stdin", b"still here\n").expect(204)

    assert output_of(again) == output_of(stream) == b"still here\n"
    assert stream.comments > 0


@pytest.mark.core
def test_a_slow_reader_slows_the_command_and_loses_nothing(session):
    stream = session.stream(command="seq 4000000; touch finished", max_output_bytes=64 * MIB)
    time.sleep(3 * session.api.daemon.host.slowness)

    session.file("GET", "finished").expect(404)
    assert (output_of(stream).decode() == numbers_to(4000000)) is True


def test_without_a_reader_the_last_mebibyte_is_kept(session):
    path = session.start(command="seq 500000; touch finished")
    eventually(lambda: session.file("GET", "finished").status == 200, "the end")

    events = list(session.attach(path))

    assert [event.name for event in events[:2]] == ["start", "gap"]
    kept = output_of(events).decode()
    assert MIB <= len(kept) < 2 * MIB and numbers_to(500000).endswith(kept)
    assert session.wait(path)["truncated"]


def test_a_repeated_exec_attaches_to_the_first(session):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    fields = {"command": "echo ran | tee -a runs", "cwd": "later"}
    session.try_exec(key, **fields).expect(400)
    session.shell("mkdir later")

    first, second = (session.try_exec(key, **fields).expect(200).json for _ in range(2))

    assert first == second and first["stdout"] == "ran\n"
    assert session.shell("cat later/runs") == "ran\n"
    session.try_exec(key, command="true").expect_problem(409, "idempotency-conflict")


@pytest.mark.slow
def test_many_execs_leave_nothing_behind_in_the_guest(session):
    inventory = "ls /proc/1/fd | wc -l; ls /sys/fs/cgroup/* | grep -c exec; ps -eo stat | grep -c Z"
    before = session.exec(command=inventory, user="root")["stdout"]

    for path in [session.start(argv=["sleep", "0.5"]) for _ in range(30)]:
        session.wait(path)

    eventually(
        lambda: session.exec(command=inventory, user="root")["stdout"] == before, "a tidy guest"
    )


def test_a_client_that_stops_waiting_is_noticed(session):
    path = session.start(command="sleep 600")
    waiting = session.api.send("GET", f"{session.path}{path}?wait_s=600")
    session.shell("true")

    waiting.close()

    ending = f"GET /v1/sessions/{{id}}/execs/{{exec_id}} on {session.id}"
    eventually(lambda: ending in session.api.daemon.log_text(), "the request to end")
    assert session.call("GET", path).json["state"] == "running"


def test_cpu_time_counts_a_child_that_nobody_waits_for_and_no_other_exec(session):
    burn = "from time import process_time as now\nend = now() + 0.5\nwhile now() < end: pass"

    orphan = session.exec(command=f"(python3 -c '{burn}' &) | cat")
    cell = session.cell(burn)
    rest = session.cell("import time; time.sleep(1)")

    assert orphan["cpu_ms"] >= 400 and cell["cpu_ms"] >= 400 and rest["cpu_ms"] < cell["cpu_ms"]


@pytest.mark.amd_too
def test_a_command_inherits_nothing_from_the_one_before(session):
    busy = session.exec(command="until ((SECONDS > 1)); do :; done")
    after = session.exec(argv=["true"])
    survivor = session.shell("sleep 600 >/dev/null 2>&1 & echo $!")
    killed = session.exec(command="sleep 600", timeout_s=1)

    assert after["cpu_ms"] < busy["cpu_ms"] and killed["timed_out"]
    assert session.shell(f"ps -o stat= -p {survivor}").startswith("S")


def test_a_login_shell_keeps_the_sessions_path(api):
    session = api.create(image="shell", env={"PATH": "/workspace/bin:/usr/bin"})
    session.file("PUT", "bin/own", b"#!/bin/sh\necho found\n", "mode=755").expect(201)

    assert session.shell("own", login=True) == session.shell("bash -lc own") == "found\n"


def test_the_sessions_folder_is_made(api):
    for cwd, made in ("/workspace/a/b",) * 2, ("/srv/app",) * 2, ("~/c", "/home/user/c"):
        session = api.create(image="shell", cwd=cwd)

        assert session.shell("touch a; rm a; pwd; rmdir $PWD || true") == f"{made}\n"
        assert session.shell("pwd") == f"{made}\n"
    wrong = api.call("POST", "/v1/sessions", {"image": "shell", "cwd": "/etc/passwd"})
    wrong.expect_problem(400, "invalid-request", "cwd")


def test_a_program_that_cannot_start_in_the_background_is_an_error(api):
    session = api.create(image="shell")

    missing = api.command("exec", "-d", session.id, "--", "nosuchprog")

    assert missing.returncode != 0 and "nosuchprog: command not found" in missing.stderr
    assert api.command("exec", "-d", session.id, "--", "sleep", "9").returncode == 0
