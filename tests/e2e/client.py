"""A small client of the API, for the tests."""

import base64
import http.client
import json
from dataclasses import dataclass
from urllib.parse import quote

TIMEOUT_S = 180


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
    id: int
    name: str
    data: dict


class EventStream:
    def __init__(self, connection):
        self.connection = connection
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
                return Event(int(fields["id"]), fields["event"], json.loads(fields["data"]))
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
    def __init__(self, daemon):
        self.daemon = daemon
        self.sessions = []

    def send(self, method, path, body=None, headers=None):
        """A header whose value is None is left out."""
        headers = {"Authorization": f"Bearer {self.daemon.token}", **(headers or {})}
        connection = http.client.HTTPConnection(
            "127.0.0.1", self.daemon.port, timeout=TIMEOUT_S, blocksize=1 << 20
        )
        connection.request(
            method,
            path,
            json.dumps(body).encode() if isinstance(body, dict) else body,
            {name: value for name, value in headers.items() if value is not None},
        )
        return connection

    def call(self, method, path, body=None, headers=None):
        connection = self.send(method, path, body, headers)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def create(self, **fields):
        return self.adopt(self.call("POST", "/v1/sessions", fields).expect(201).json)

    def adopt(self, description):
        self.sessions.append(Session(self, description))
        return self.sessions[-1]

    def delete_sessions(self):
        while self.sessions:
            self.sessions.pop().delete()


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

    def try_exec(self, headers=None, **fields):
        return self.call("POST", "/exec", fields, {"Accept": "application/json", **(headers or {})})

    def exec(self, **fields):
        return self.try_exec(**fields).expect(200).json

    def shell(self, command, **fields):
        """The output of a command that must succeed."""
        result = self.exec(command=command, **fields)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def stream(self, **fields):
        return EventStream(self.api.send("POST", f"{self.path}/exec", fields))

    def start(self, **fields):
        """The path of a background exec."""
        return "/execs/" + self.try_exec(background=True, **fields).expect(202).json["exec_id"]

    def wait(self, exec_path):
        result = self.call("GET", f"{exec_path}?wait_s={TIMEOUT_S - 10}").expect(200).json
        assert result["state"] == "exited"
        return result

    def attach(self, exec_path, after=None):
        headers = {"Last-Event-ID": None if after is None else str(after)}
        return EventStream(self.api.send("GET", f"{self.path}{exec_path}/events", None, headers))

    def file(self, method, path, body=None, query="", headers=None):
        return self.call(method, f"/files/{quote(path)}?{query}", body, headers)
