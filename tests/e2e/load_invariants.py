"""A daemon under load, for a test to do harm to, and the proof that no harm has lasted."""

import contextlib
import http.client
import threading
import uuid

from inspection import eventually, traces_of

BROKEN = (http.client.HTTPException, OSError)
# For a session that must outlast the test, however slow its host.
LIFETIME_S = 80000


def attempt(request):
    """The reply, which is a success or a clear error; or None if the connection broke."""
    try:
        reply = request()
    except BROKEN:
        return None
    assert reply.status < 300 or len(reply.json["detail"]) > 10
    assert reply.status != 500 or reply.json["type"].endswith("/start-failed"), reply.body
    return reply


def new_key():
    return {"Idempotency-Key": str(uuid.uuid4())}


class Bystander(threading.Thread):
    """A session that appends to a file all the while, and notes what was acknowledged."""

    def __init__(self, api):
        super().__init__()
        self.session = api.create(timeout_s=LIFETIME_S)
        self.acknowledged, self.error, self.stopping = [], None, threading.Event()

    def append(self):
        number = uuid.uuid4().hex
        reply = attempt(lambda: self.session.try_exec(command=f"echo {number} >> log"))
        if reply and reply.status == 200 and reply.json["exit_code"] == 0:
            self.acknowledged.append((number, reply.json["exec_id"]))

    def run(self):
        try:
            while not self.stopping.wait(0.1 * self.session.api.daemon.host.slowness**2):
                self.append()
        except BaseException as error:
            self.error = error


@contextlib.contextmanager
def under_load(api):
    """Afterwards nothing that was acknowledged is lost, and nothing is left of any session."""
    bystander = Bystander(api)
    bystander.append()
    bystander.start()
    try:
        yield bystander
    finally:
        bystander.stopping.set()
        bystander.join()
    if bystander.error:
        raise bystander.error
    numbers, execs = map(set, zip(*bystander.acknowledged))
    assert numbers <= set(bystander.session.shell("cat log").split())
    assert execs <= {each["exec_id"] for each in bystander.session.audit(kind="exec.started")}

    for each in api.items("/v1/sessions"):
        api.call("DELETE", f"/v1/sessions/{each['id']}").expect(204)
    api.call("POST", "/v1/host/drain").expect(204)
    api.daemon.wait_for_clean_up()
    eventually(
        lambda: all(trace.startswith("consoles/") for trace in traces_of(api.daemon)),
        "the clean-up",
    )
    begun, ended = (
        {each["session"] for each in api.audit(kind=f"session.{kind}")}
        for kind in ("created", "ended")
    )
    assert begun <= ended and api.command("audit", "verify").returncode == 0
