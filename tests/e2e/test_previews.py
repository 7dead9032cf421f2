"""URLs at which browsers reach the servers in a session."""

import contextlib
import http.client
import random
import socket
import ssl
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from client import Reply
from harness.fleet import make_identity
from inspection import eventually, status_of

SERVER = Path(__file__).with_name("guest_web_server.py").read_text()
VISITS_MAX = 128


def serving(client):
    session = client.create(image="python")
    server = session.start(argv=["python3", "-c", SERVER])
    eventually(lambda: session.call("GET", server).json["stdout"], "the server")
    return session


class Preview:
    def __init__(self, session, port=3000, **fields):
        self.made = session.call("POST", "/previews", {"port": port, **fields}).expect(201).json
        url = urlsplit(self.made["url"])
        self.host, self.port, self.query = url.netloc, url.port, url.query
        self.origin = f"{url.scheme}://{url.netloc}"
        self.secret = url.query.partition("=")[2]

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=170)

    def send(self, path="/", body=None, method="GET", connection=None, **headers):
        """A header whose value is None is left out."""
        connection = connection or self.connect()
        headers = {"Host": self.host, "Cookie": self.query, **headers}
        sent = {name.replace("_", "-"): text for name, text in headers.items() if text is not None}
        connection.request(method, path, body, sent)
        return connection.getresponse()

    def get(self, *arguments, **options):
        with self.send(*arguments, **options) as response:
            return Reply(response.status, response.headers, response.read())

    @contextlib.contextmanager
    def websocket(self):
        with socket.create_connection(("127.0.0.1", self.port), 170) as raw:
            stream = raw.makefile("rwb", 0)
            head = f"GET /socket?{self.query} HTTP/1.1\r\nHost: {self.host}\r\n"
            head += "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            stream.write(f"{head}Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode())
            assert b" 101 " in stream.readline()
            while stream.readline().strip():
                pass
            assert stream.readline() == b"hi\n"
            yield stream


def test_it_carries_requests_streams_and_websockets_and_wakes_the_session(api):
    session = serving(api.tenant())
    preview, data = Preview(session), random.Random(1).randbytes(1 << 20)
    shared = {"connection": preview.connect()}

    assert preview.get("/echo", data, "POST", **shared).body == data
    assert preview.get("/echo", iter([b"in ", b"chunks"]), "POST", **shared).body == b"in chunks"
    assert int(preview.get(method="HEAD", **shared).headers["Content-Length"]) > 0
    with preview.send("/stream", **shared) as stream:
        assert stream.readline() == b"first\n"
        session.shell("touch go")
        assert stream.read() == b"second\n"
    with preview.websocket() as stream:
        stream.write(b"both ways\n")
        assert stream.readline() == b"BOTH WAYS\n"
        session.pause()
        assert stream.read() == b""

    assert preview.get(**shared).status == 200 and session.read()["state"] == "running"
    assert session.read()["network"] == {"mode": "none"}


@pytest.mark.core
def test_the_secret_opens_one_port_of_one_session_and_never_reaches_the_guest(api):
    client = api.tenant()
    session = serving(client)
    preview, other_port, other = Preview(session), Preview(session, 3001), Preview(client.create())

    first = preview.get(f"/a?x=1&{preview.query}&y", Cookie=None, Accept="text/html").expect(302)
    assert first.headers["Location"] == f"{preview.origin}/a?x=1&y"
    assert first.headers["Set-Cookie"] == f"{preview.query}; Path=/; HttpOnly; SameSite=Lax"
    for shown in (
        {"path": f"/?{preview.query}", "Cookie": "a=1"},
        {"Cookie": f"a=1; {preview.query}", "Referer": f"{preview.origin}/?{preview.query}"},
        {"Cookie": "a=1", "Mayfly_Preview": preview.secret},
        {"Origin": other_port.origin, "Cookie": f"{preview.query}; a=1"},
    ):
        seen = preview.get(**shown).expect(200)
        assert (seen.json["path"], seen.json["Cookie"]) == ("/", "a=1")
        assert preview.secret.encode() not in seen.body

    session.pause()
    later = preview.query.replace(preview.secret.split(".")[1], "9999999999")
    for wrong in None, other_port.query, other.query, later, "mayfly_preview=%0d":
        preview.get(Cookie=wrong).expect(401)
    for origin in other.origin, "https://example.org", "null":
        preview.get("/echo", b"", "POST", Origin=origin).expect(401)
    assert session.read()["state"] == "paused"
    assert preview.secret not in api.daemon.log_text() + str(session.audit()) + str(session.read())
    assert "previews" not in session.fork(1)[0].read()


@pytest.mark.core
def test_a_previews_address_leads_to_no_api_and_its_secret_to_no_raw_tunnel(api, session):
    preview, key = Preview(session), {"Authorization": f"Bearer {api.daemon.token}"}

    for host in (
        "localhost",
        f"0-{session.id}.preview.localhost",
        f"49983-{session.id}.preview.localhost",
    ):
        preview.get("/v1/sessions", Host=host, **key).expect(404)
    shown = {
        "Authorization": f"Preview {preview.secret}",
        "Connection": "Upgrade",
        "Upgrade": "tcp",
    }
    api.call("GET", f"/preview/{session.id}/3000", None, shown).expect(401)


@pytest.mark.core
def test_a_server_believes_that_it_is_on_localhost_and_cannot_touch_other_previews(api):
    session = serving(api)
    preview = Preview(session)

    seen = preview.get(Origin=preview.origin, X_Forwarded_Host="forged").json
    sly = preview.get("/sly").expect(302).headers

    assert (seen["Host"], seen["Origin"]) == ("localhost:3000", "http://localhost:3000")
    assert "X-Forwarded-Host" not in seen and "Clear-Site-Data" not in sly
    assert sly["Location"] == f"{preview.origin}/next?a"
    assert sly.get_all("Set-Cookie") == ["own=1; Path=/"]
    seen = Preview(session, host_header="preview").get(Origin=preview.origin).json
    assert (seen["Host"], seen["Origin"]) == (preview.host, preview.origin)


@pytest.mark.core
def test_a_server_that_is_missing_or_broken_is_told_apart_from_one_that_works(api):
    session = serving(api)
    preview, shared = Preview(session), {"connection": Preview(session).connect()}

    assert b"nothing in the guest listens on port 9" in Preview(session, 9).get().expect(502).body
    assert b"well-formed" in preview.get("/nonsense").expect(502).body
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        preview.get("/short")
    assert [preview.get(path, **shared).status for path in ("/twice", "/")] == [200, 200]
    preview.get("/echo", b"", "POST", Transfer_Encoding="chunked", Content_Length="0").expect(400)
    for wrong in {}, {"port": 49983}, {"port": 65536}, {"port": 80, "ttl_s": 30 * 86400 + 1}:
        session.call("POST", "/previews", wrong).expect_problem(400, "invalid-request")
    session.delete()
    preview.get().expect(410)


@pytest.mark.core
def test_each_way_of_ending_a_preview_also_cuts_what_is_open(api):
    client = api.tenant(public_previews=True)
    session = serving(client)
    maker = api.with_token(tenants=[client.name])

    for make, end in [
        (lambda: Preview(session, ttl_s=3), lambda: None),
        (
            lambda: Preview(session),
            lambda: client.command("preview", "--delete", session.id, "3000"),
        ),
        (
            lambda: Preview(maker.adopt(session.created)),
            lambda: api.call("DELETE", f"/v1/tokens/{maker.token_id}"),
        ),
        (lambda: Preview(session, public=True), lambda: Preview(session)),
        (lambda: Preview(session, public=True), lambda: api.call("PUT", client.path, {})),
    ]:
        preview = make()
        with preview.websocket() as stream:
            end()
            assert stream.read() == b""
        preview.get().expect(401)

    assert preview.query == ""
    refused = session.call("POST", "/previews", {"port": 3000, "public": True})
    refused.expect_problem(403, "forbidden", "public_previews")
    older, newer = Preview(session), Preview(session, ttl_s=60)
    assert [each.get().status for each in (older, newer)] == [200, 200]
    session.call("DELETE", "/previews/3000").expect(204)
    Preview(session)
    older.get().expect(401)
    session.call("DELETE", "/previews/1").expect_problem(404, "not-found")


@pytest.mark.core
@pytest.mark.slow
def test_a_crowd_leaves_the_owner_its_session_and_its_rate(api):
    session = serving(api.tenant(max_open_requests=4, limits={"processes": 512}))
    preview = Preview(session)

    with contextlib.ExitStack() as stack:
        for _ in range(VISITS_MAX):
            stack.enter_context(preview.websocket())
        assert b"128 requests" in preview.get().expect(503).body
        assert session.shell("echo mine") == "mine\n"

    eventually(lambda: preview.get().status == 200, "room")
    for port in range(1, 64):
        Preview(session, port)
    session.call("POST", "/previews", {"port": 64}).expect_problem(413, "too-large", "64")


def proxy_of(daemon):
    return daemon.host.attempt(f"pgrep -x -U {daemon.first_uid + 262146} mayfly-preview")[1].strip()


@pytest.mark.slow
def test_the_proxy_is_jailed_and_a_url_outlasts_it_and_the_daemon(own_daemon, host):
    api = own_daemon()
    session = serving(api)
    preview = Preview(session)
    preview.get().expect(200)
    pid = proxy_of(api.daemon)
    status = status_of(host, pid)

    assert status["Seccomp"] == ["2"] and int(status["CapPrm"][0], 16) == 0
    assert host.run(f"ls -A /proc/{pid}/root/") == ""
    kinds = ["mnt", "pid", "net", "ipc", "uts"]
    paths = [f"/proc/{each}/ns/{kind}" for each in (pid, api.daemon.pid) for kind in kinds]
    assert len(set(host.run(f"readlink {' '.join(paths)}").split())) == len(paths)

    host.run(f"kill -KILL {pid}")
    eventually(lambda: proxy_of(api.daemon) not in ("", pid), "another proxy")
    preview.get().expect(200)
    session.pause(store=True)
    api.daemon.stop("KILL")
    api.daemon.start()
    preview.get().expect(200)


@pytest.mark.core
@pytest.mark.slow
def test_it_speaks_tls_while_the_api_does_too(own_daemon, host):
    path = make_identity(host.run_dir / "previews.pem")
    files = f"certificate = {path}\nkey = {path}.key\n"
    api = own_daemon(f"[tls]\n{files}[previews]\ndomain = Apps.Localhost\n{files}")
    session = serving(api)
    url = Preview(session).made["url"]

    curl = ["curl", "-sSkL", "-D-", "-HAccept: text/html", "-b", "", url]
    shown = subprocess.run(curl, capture_output=True, text=True, check=True).stdout

    assert url.startswith(f"https://3000-{session.id}.apps.localhost:")
    assert "Set-Cookie: __Host-mayfly_preview=" in shown and "Partitioned" in shown
    assert '"path": "/"' in shown
    served = ssl.get_server_certificate(("127.0.0.1", api.daemon.previews_port))
    assert served.strip() == path.read_text().strip()


@pytest.mark.core
@pytest.mark.slow
def test_a_daemon_whose_previews_port_is_taken_starts_and_says_so(own_daemon, daemon):
    api = own_daemon(f"[previews]\nlisten = {daemon.previews_listen}\n")

    refused = api.create().call("POST", "/previews", {"port": 80})

    refused.expect_problem(501, "not-supported", "Address already in use")


@pytest.mark.core
@pytest.mark.slow
@pytest.mark.parametrize("uses_tls", [False, True])
def test_it_works_through_haproxy_and_follows_a_session_to_another_host(own_fleet, uses_tls):
    fleet = own_fleet(uses_tls=uses_tls).join(a="", b="")
    session = serving(fleet.at("a"))
    preview = Preview(session)
    preview.query = preview.query.replace("mayfly", "__Host-mayfly") if uses_tls else preview.query
    fleet.until(lambda: preview.get().status == 200, "HAProxy to know the proxies")
    assert preview.port == fleet.previews_port

    fleet.at("a").call("POST", "/v1/host/drain").expect(204)
    fleet.until(lambda: session.read()["host"] == "b", "the move")

    assert preview.get("/echo", b"moved", "POST").body == b"moved"
    preview.get(Cookie=None).expect(401)
    preview.query = f"mayfly_preview={preview.secret}"
    with preview.websocket() as stream:
        stream.write(b"relayed\n")
        assert stream.readline() == b"RELAYED\n"
