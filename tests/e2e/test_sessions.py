"""Creating, reading, listing and ending sessions."""

import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from inspection import eventually

GIB = 1 << 30


def test_a_session_echoes_its_settings_but_not_its_environment(api, isolation):
    session = api.create(image="Shell", timeout_s=300, labels={"job": "7"}, env={"KEY": "hush"})
    shown = session.read()

    assert shown == session.created
    assert re.fullmatch(r"h1-[a-z0-9]{26}", session.id)
    assert shown["image"].startswith("shell@")
    assert (shown["tenant"], shown["size"], shown["state"]) == ("default", "small", "assigned")
    assert (shown["isolation"], shown["labels"]) == (isolation, {"job": "7"})
    assert shown["limits"] == {
        "disk_bytes": 5 * GIB,
        "processes": 512,
        "disk_bytes_per_s": 400 << 20,
        "disk_ops_per_s": 20000,
        "egress_bytes": 100_000_000,
        "download_bytes": 10 * GIB,
        "connections_per_s": 20,
    }
    lifetime = datetime.fromisoformat(shown["expires_at"]) - datetime.fromisoformat(
        shown["created_at"]
    )
    assert lifetime.total_seconds() == 300
    assert session.shell("echo $KEY") == "hush\n"
    assert session.read()["state"] == "running"
    assert "hush" not in str(shown) + api.daemon.log_text()


def test_a_deleted_session_can_be_read_but_not_used(api, session):
    session.delete()
    session.delete()

    shown = session.read()
    assert (shown["state"], shown["reason"]) == ("terminated", "deleted")
    assert shown["ended_at"] >= shown["created_at"]
    for reply in session.try_exec(command="true"), session.file("PUT", "a", b"x"):
        assert reply.expect_problem(410, "session-terminated")["reason"] == "deleted"


@pytest.mark.core
def test_lists_filter_and_page(api):
    batch = f"it's \"{uuid.uuid4()}"
    first, second, third = (api.create(labels={"batch": batch, "n": n}) for n in "123")
    second.delete()

    def listed(query):
        wanted = batch.replace(" ", "+").replace('"', "%22")
        page = api.call("GET", f"/v1/sessions?label=batch={wanted}&{query}").expect(200).json
        return [item["id"] for item in page["items"]], page["next"]

    assert listed("") == ([first.id, third.id], None)
    assert listed("state=terminated") == ([second.id], None)
    assert listed("label=n=3") == ([third.id], None)
    ids, cursor = listed("limit=1")
    assert ids == [first.id]
    assert listed(f"limit=1&cursor={cursor}") == ([third.id], None)


def test_a_session_ends_at_its_timeout_even_under_an_exec(api):
    session = api.create()
    stream = session.stream(command="sleep 100")
    next(stream)

    session.call("PATCH", body={"timeout_s": 1}).expect(200)

    result = list(stream)[-1].data
    assert (result["terminated"], result["exit_code"]) == ("timeout", 137)
    assert session.read()["reason"] == "timeout"


def test_an_idle_session_ends_but_not_under_a_foreground_exec(api):
    idle_s = api.daemon.host.slowness
    session = api.create(labels={"kind": "idle"})
    began = time.monotonic()
    stream = session.stream(command=f"sleep {3 * idle_s}")
    next(stream)
    session.call("PATCH", body={"idle_timeout_s": idle_s}).expect(200)
    stream.close()

    eventually(lambda: not api.call("GET", "/v1/sessions?label=kind=idle").json["items"], "the end")

    assert time.monotonic() - began > 3 * idle_s
    assert session.read()["reason"] == "idle"


def test_a_session_sets_the_default_user_and_folder(api):
    session = api.create(user="root", cwd="/tmp")

    assert session.shell("whoami; pwd; echo $HOME") == "root\n/tmp\n/root\n"
    assert session.shell("whoami; pwd", user="user", cwd="/usr") == "user\n/usr\n"


@pytest.mark.kvm
def test_the_largest_size_has_all_its_cpus_and_memory(own_daemon):
    session = own_daemon("[pool]\nmax = 0\nbase_snapshots = off\n", wait=False).create(size="large")

    assert session.shell("for n in 0 1 2 3; do taskset -c $n true; done; nproc") == "4\n"
    assert 7.7 * GIB < int(session.shell("awk '/MemTotal/ {print $2}' /proc/meminfo")) << 10
    ram = session.shell("grep 'System RAM' /proc/iomem", user="root")
    assert "00100000-bfffffff" in ram and "100000000-23fffffff" in ram
    sums = session.shell("head -c 4M /dev/urandom | tee /dev/shm/a | md5sum; md5sum < /dev/shm/a")
    assert len(set(sums.splitlines())) == 1


def test_the_process_limit_holds(api):
    session = api.create(limits={"processes": 8})
    code = """if True:
        import os, signal
        children = 0
        try:
            while os.fork():
                children += 1
            signal.pause()
        except OSError:
            print(children)
    """

    assert session.exec(argv=["python3", "-c", code])["stdout"] == "7\n"


@pytest.mark.core
@pytest.mark.parametrize("image", ["shell", "python"])
def test_an_image_has_its_tools(api, image):
    session = api.create(image=image)

    session.shell("git --version && curl --version && test -s /etc/ssl/certs/ca-certificates.crt")
    assert (session.exec(command="pip --version")["exit_code"] == 0) == (image == "python")


def test_the_console_holds_the_boot_log(session, isolation):
    console = session.call("GET", "/console").expect(200).body.decode()

    assert "mayfly-agent: ready" in console
    assert ("on Linux 6.12" in console) == (isolation == "kvm")


@pytest.mark.core
def test_concurrent_creates_with_one_key_make_one_session(api):
    key = {"Idempotency-Key": str(uuid.uuid4())}
    bodies = [b'{"image": "shell", "timeout_s": 99}', b'{"timeout_s":99,"image":"shell"}'] * 3

    api.call("POST", "/v1/sessions", {"image": "cobol"}, key).expect_problem(
        400, "image-not-approved"
    )
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(lambda body: api.call("POST", "/v1/sessions", body, key), bodies))

    session = api.adopt(replies[0].expect(201).json)
    assert all(reply.expect(201).json == session.created for reply in replies)
    assert len(api.call("GET", "/v1/sessions").json["items"]) == 1
    api.call("POST", "/v1/sessions", {}, key).expect_problem(409, "idempotency-conflict")
