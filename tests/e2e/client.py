"""A small client of the API, for the tests."""

import base64
import http.client
import json
import secrets
import subprocess
from dataclasses import dataclass
from urllib.parse import quote, urlencode

import contract
from harness import tools

TIMEOUT_S = 600
USUAL_EXEC_TIMEOUT_MS = 120_000
GUEST_STATE = "cat /proc/interrupts /proc/net/dev /proc/net/tcp; dmesg | tail -20"


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def expect(self, status):
        assert self.status == status, self.body[:1000]
        return self

    def expect_problem(self, status, slug, mentions=""):
        problem = self.expect(status).json
        assert self.headers["Content-Type"] == "application/problem+json"
        assert problem["type"].endswith(f"/{slug}")
        assert problem["status"] == status
        assert problem["request_id"] == self.headers["X-Request-Id"]
        assert mentions in problem["detail"]
        return problem


@dataclass
class Event:
    id: int | str
    name: str
    data: dict


class EventStream:
    def __init__(self, connection, has_numbers=True):
        self.connection, self.has_numbers = connection, has_numbers
        self.response = connection.getresponse()
        assert self.response.status == 200, self.response.read()
        assert self.response.headers["Content-Type"] == "text/event-stream"
        self.comments = 0

    def __iter__(self):
        return self

    def __next__(self):
        fields = {}
        for line in self.response:
            if line.startswith(b":"):
                self.comments += 1
            elif line != b"\n":
                name, _, value = line.decode().partition(": ")
                fields[name] = value.rstrip("\n")
            elif fields:
                place = int(fields["id"]) if self.has_numbers else fields["id"]
                return Event(place, fields["event"], json.loads(fields["data"]))
        self.close()
        raise StopIteration

    def close(self):
        self.response.close()
        self.connection.close()


def output_of(events, name="stdout"):
    return b"".join(
        event.data["text"].encode()
        if "text" in event.data
        else base64.b64decode(event.data["base64"])
        for event in events
        if event.name == name
    )


class Api:
    def __init__(self, daemon, token=None):
        """Without a token of its own, it is the admin."""
        self.daemon = daemon
        self.token = token
        self.sessions = []

    def send(self, method, path, body=None, headers=None):
        """A header whose value is None is left out."""
        headers = {"Authorization": f"Bearer {self.token or self.daemon.token}", **(headers or {})}
        connection = self.daemon.connect(TIMEOUT_S)
        connection.request(
            method,
            path,
            json.dumps(body).encode() if isinstance(body, dict) else body,
            {name: value for name, value in headers.items() if value is not None},
        )
        connection.asked = method, path
        return connection

    def call(self, method, path, body=None, headers=None):
        return self.receive(self.send(method, path, body, headers))

    def receive(self, connection):
        try:
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        finally:
            connection.close()
        if hasattr(connection, "asked"):
            contract.check(*connection.asked, reply)
        return reply

    def create(self, **fields):
        return self.adopt(self.call("POST", "/v1/sessions", fields).expect(201).json)

    def adopt(self, description):
        self.sessions.append(Session(self, description))
        return self.sessions[-1]

    def delete_sessions(self):
        while self.sessions:
            self.call("DELETE", self.sessions.pop().path).expect(204)

    def with_token(self, **fields):
        """A client with a new token, whose sessions this one cleans up."""
        made = self.call("POST", "/v1/tokens", fields).expect(201).json
        client = Api(self.daemon, made["token"])
        client.token_id, client.sessions = made["id"], self.sessions
        return client

    def tenant(self, **policy):
        """A client with a token for a new tenant."""
        name = f"tenant-{secrets.token_hex(4)}"
        self.call("PUT", f"/v1/tenants/{name}", policy).expect(201)
        client = self.with_token(tenants=[name])
        client.name, client.path = name, f"/v1/tenants/{name}"
        return client

    def networked_tenant(self, **policy):
        wide = ["*", "*:7000", "*.corp.test", "*.corp.test:7000"]
        return self.tenant(**{"network": {"allow": wide}, **policy})

    def allowing(self, *rules, **fields):
        """A small session with that allow-list."""
        network = {"mode": "allow_list", "allow": list(rules)}
        return self.create(**{"image": "shell", "network": network, **fields})

    def items(self, path, **query):
        """Of every page."""
        items, cursor = [], ""
        while cursor is not None:
            wanted = urlencode({"limit": 1000, **query, "cursor": cursor})
            page = self.call("GET", f"{path}?{wanted}").expect(200).json
            items += page["items"]
            cursor = page["next"]
        return items

    def audit(self, **query):
        return self.items("/v1/audit", **query)

    def command(self, *arguments, **options):
        """Runs `mayfly`."""
        options = {"env": self.environment(), "capture_output": True, "text": True, **options}
        stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return subprocess.run(["mayfly", *arguments], **stdin | options)

    def spawn(self, *arguments):
        """Starts `mayfly`, whose output is to be read as it comes."""
        pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)
        return subprocess.Popen(["mayfly", *arguments], env=self.environment(), **pipes)

    def environment(self):
        """For `mayfly`, curl and E2B's SDKs alike."""
        url, token = self.daemon.url, self.token or self.daemon.token
        return {
            "PATH": f"{self.daemon.program.parent}:{tools.node().parent}:/usr/sbin:/usr/bin",
            "MAYFLY_URL": url,
            "MAYFLY_TOKEN": token,
            "MAYFLY_CA_FILE": self.daemon.certificate,
            "E2B_API_URL": url,
            "E2B_SANDBOX_URL": url,
            "E2B_VOLUME_API_URL": url,
            "E2B_API_KEY": f"e2b_{token.encode().hex()}",
            "E2B_DOMAIN": "mayfly.invalid",
        }


class Session:
    def __init__(self, api, description):
        self.api = api
        self.created = description
        self.id = description["id"]
        self.path = f"/v1/sessions/{self.id}"

    def call(self, method, path="", body=None, headers=None):
        return self.api.call(method, self.path + path, body, headers)

    def read(self):
        return self.call("GET").expect(200).json

    def delete(self):
        self.call("DELETE").expect(204)

    def usage(self):
        return self.call("GET", "/usage").expect(200).json

    def pause(self, **fields):
        return self.call("POST", "/pause", fields).expect(200).json

    def resume(self):
        return self.call("POST", "/resume").expect(200).json

    def snapshot(self, **fields):
        return self.call("POST", "/snapshot", fields).expect(201).json

    def fork(self, count):
        made = self.call("POST", "/fork", {"count": count}).expect(201).json["items"]
        return [self.api.adopt(description) for description in made]

    def audit(self, **query):
        return self.api.audit(session=self.id, **query)

    def try_exec(self, headers=None, **fields):
        return self.call("POST", "/exec", fields, {"Accept": "application/json", **(headers or {})})

    def exec(self, **fields):
        """One that stalls fails here, with what is needed to tell why."""
        result = self.try_exec(**fields).expect(200).json
        if result["timed_out"] and "timeout_s" not in fields:
            assert result["duration_ms"] < USUAL_EXEC_TIMEOUT_MS, self.explain_stall(result)
        return result

    def explain_stall(self, result):
        guest = self.try_exec(command=GUEST_STATE, timeout_s=30).json
        log = self.api.daemon.log_text().splitlines()[-40:]
        return "\n".join([f"it stalled: {result}", str(guest.get("stdout", guest)), *log])

    def shell(self, command, **fields):
        """The output of a command that must succeed."""
        result = self.exec(command=command, **fields)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def cell(self, code, language=None, **fields):
        """The result of a cell that must succeed."""
        result = self.exec(code=code, language=language, **fields)
        assert result["exit_code"] == 0, result
        return result

    def value(self, code, language=None, **fields):
        return self.cell(code, language, **fields)["results"][-1]["text/plain"]

    def curl(self, arguments, **fields):
        """All that it prints, errors too."""
        return self.exec(command=f"curl -sS {arguments} 2>&1", **fields)["stdout"]

    def refusals(self):
        return {
            each["destination"]: sorted(each["refusals"])
            for each in self.usage()["destinations"]
            if each["refusals"]
        }

    def stream(self, **fields):
        return EventStream(self.api.send("POST", f"{self.path}/exec", fields))

    def start(self, **fields):
        """The path of a background exec."""
        return "/execs/" + self.try_exec(background=True, **fields).expect(202).json["exec_id"]

    def wait(self, exec_path):
        result = self.call("GET", f"{exec_path}?wait_s=170").expect(200).json
        assert result["state"] == "exited"
        return result

    def attach(self, exec_path, after=None):
        headers = {"Last-Event-ID": None if after is None else str(after)}
        return EventStream(self.api.send("GET", f"{self.path}{exec_path}/events", None, headers))

    def file(self, method, path, body=None, query="", headers=None):
        return self.call(method, f"/files/{quote(path)}?{query}", body, headers)
