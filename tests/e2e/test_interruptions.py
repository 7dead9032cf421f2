"""Requests that a pause or a restart cuts: each says whether it began, and nothing runs twice."""

import collections
import time

import pytest
from client import output_of
from inspection import eventually
from load_invariants import attempt, new_key

# It notes each run, and then waits for the test.
GATED = "echo ran >> runs; echo one; until [ -e go ]; do sleep 0.1; done; echo two"
AS_JSON = {"Accept": "application/json"}


def await_start(session):
    eventually(lambda: session.file("GET", "runs").status == 200, "the command")


def send_gated(session, headers=None):
    waiting = session.api.send(
        "POST", f"{session.path}/exec", {"command": GATED}, AS_JSON | (headers or {})
    )
    await_start(session)
    return waiting


def finish(session, exec_id):
    session.file("PUT", "go", b"").expect(201)
    result = session.wait(f"/execs/{exec_id}")
    assert (result["stdout"], session.file("GET", "runs").body) == ("one\ntwo\n", b"ran\n")
    return result


@pytest.mark.parametrize("store", [False, True])
def test_an_exec_that_a_pause_cuts_says_how_to_pick_it_up(api, store):
    session = api.create(image="shell")
    began = time.monotonic()
    waiting = send_gated(session)

    assert session.pause(store=store)["paused_by"] == "caller"
    paused = time.monotonic()
    problem = api.receive(waiting).expect_problem(409, "interrupted", "do not send it again")
    time.sleep(3)
    pause_s = time.monotonic() - paused

    assert (problem["began"], problem["cause"], problem["stored"]) == (True, "caller", store)
    result = finish(session, problem["exec_id"])
    assert result["duration_ms"] / 1000 < time.monotonic() - began - pause_s + 1


def test_an_exec_that_a_timeout_cuts_says_so(api):
    session = api.create(image="shell", on_timeout="pause")
    waiting = send_gated(session)

    session.call("PATCH", body={"timeout_s": 1}).expect(200)
    problem = api.receive(waiting).expect_problem(409, "interrupted")
    session.call("PATCH", body={"timeout_s": 600}).expect(200)

    assert (problem["began"], problem["cause"]) == (True, "timeout")
    finish(session, problem["exec_id"])


@pytest.mark.core
def test_an_exec_that_a_restart_cuts_says_so(own_daemon):
    api = own_daemon()
    session = api.create()
    waiting = send_gated(session)

    api.daemon.stop()
    problem = api.receive(waiting).expect_problem(409, "interrupted")
    api.daemon.start()

    assert (problem["began"], problem["cause"]) == (True, "restart")
    finish(session, problem["exec_id"])


def test_a_stream_is_told_of_a_pause_and_an_upload_that_it_may_be_sent_again(api):
    session = api.create(image="shell")
    stream = session.stream(command=GATED)
    events = [next(stream), next(stream)]
    upload = api.send("PUT", f"{session.path}/files/half", b"12", {"Content-Length": "4"})
    eventually(lambda: ".mayfly" in session.shell("ls -A"), "its draft")

    session.pause()
    upload.send(b"34")

    assert api.receive(upload).expect_problem(409, "interrupted")["began"] is False
    paused = next(stream)
    assert (paused.name, paused.data, paused.id) == ("paused", {"cause": "caller"}, events[-1].id)
    session.file("PUT", "go", b"").expect(201)
    assert output_of([*events, *stream]) == b"one\ntwo\n"
    session.file("GET", "half").expect(404)


@pytest.mark.core
def test_among_pauses_each_exec_runs_once_or_says_that_it_did_not(api, repeats):
    session, expected = api.create(image="shell"), []

    for turn in range(repeats(50)):
        sent = [
            (word, api.send("POST", f"{session.path}/exec", {"command": command}, AS_JSON))
            for word in (f"{turn}.{each}" for each in range(4))
            for command in [f"echo {word} >> log; sleep 0.0{turn % 10}"]
        ]
        session.pause(store=turn % 5 == 4)
        for word, waiting in sent:
            reply = api.receive(waiting)
            began = reply.status == 200 or reply.expect_problem(409, "interrupted")["began"]
            if began is None:
                began = session.call("GET", f"/execs/{reply.json['exec_id']}").status == 200
            if began:
                session.wait(f"/execs/{reply.json['exec_id']}")
                expected.append(word)

    assert sorted(session.shell("cat log").split()) == sorted(expected)


@pytest.mark.core
@pytest.mark.parametrize("cut", ["memory", "store", "timeout", "TERM", "KILL"])
def test_the_command_picks_its_exec_up_by_itself(own_daemon, cut):
    api = own_daemon()
    session = api.create(on_timeout="pause")
    with api.spawn("exec", session.id, "--", "bash", "-c", GATED) as running:
        assert running.stdout.readline() == "one\n"

        if cut == "timeout":
            session.call("PATCH", body={"timeout_s": 2}).expect(200)
            eventually(lambda: session.audit(kind="session.resumed"), "the command to resume it")
            session.call("PATCH", body={"timeout_s": 600}).expect(200)
        elif cut.isupper():
            api.daemon.stop(cut)
            api.daemon.start()
        else:
            session.pause(store=cut == "store")
        session.file("PUT", "go", b"").expect(201)

        assert (running.stdout.read(), running.wait()) == ("two\n", 0)
    assert session.file("GET", "runs").body == b"ran\n"


def test_after_the_daemons_death_each_thing_is_on_record_once(own_daemon):
    api, key = own_daemon(), new_key()
    session = api.create()
    waiting = send_gated(session, key)
    upload = api.send("PUT", f"{session.path}/files/half", b"12", {"Content-Length": "4"})
    eventually(lambda: session.audit(kind="file.upload"), "the upload's record")

    api.daemon.stop("KILL")
    assert not attempt(lambda: api.receive(waiting)) and not attempt(lambda: api.receive(upload))
    api.daemon.start()
    session.file("PUT", "go", b"").expect(201)
    for _ in range(2):
        assert session.try_exec(key, command=GATED).expect(200).json["stdout"] == "one\ntwo\n"
    assert session.file("GET", "runs").body == b"ran\n"
    session.delete()

    eventually(lambda: session.audit(kind="session.ended"), "its end")
    kinds = collections.Counter(each["kind"] for each in session.audit())
    results = session.audit(kind="file.result")
    assert kinds["exec.started"] == kinds["exec.exited"] == 1
    assert kinds["file.upload"] + kinds["file.download"] == len(results)
    assert [each["outcome"] for each in results if each["path"].endswith("half")] == ["unknown"]
