"""Temporary credentials, from stand-ins for AWS's services on loopback."""

import http.server
import json
import re
import secrets
import threading
import time
from urllib.parse import parse_qs

import pytest
import s3_fault_proxy
from inspection import eventually

pytestmark = [pytest.mark.core, pytest.mark.slow]

ROLES = "/latest/meta-data/iam/security-credentials/"
ROLE = "arn:aws:iam::0:role/store"


class StandIn(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        """What it has given out is enough."""

    def answer(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        asked, issuer = (self.command, self.path), self.server
        if asked == ("PUT", "/latest/api/token"):
            return "session"
        if self.headers["X-aws-ec2-metadata-token"] == "session":
            return {ROLES: "store\n", f"{ROLES}store": json.dumps(issuer.current())}[self.path]
        if asked == ("GET", "/task") and self.headers["Authorization"] == issuer.identity:
            return json.dumps(issuer.current())
        form = parse_qs(body)
        assert (form["RoleArn"], form["WebIdentityToken"]) == ([ROLE], [issuer.identity])
        members = issuer.current() | {"SessionToken": issuer.token}
        return "".join(f"<{name}>{text}</{name}>" for name, text in members.items())

    def do_GET(self):
        text = self.answer().encode()
        self.send_response(200)
        self.send_header("Content-Length", len(text))
        self.end_headers()
        self.wfile.write(text)

    do_PUT = do_POST = do_GET


class Issuer(http.server.ThreadingHTTPServer):
    """Only its latest token is good."""

    def __init__(self, s3, folder):
        super().__init__(("127.0.0.1", 0), StandIn)
        self.s3, self.folder, self.lifetime_s, self.asked = s3, folder, 3600, 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.rotate()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def rotate(self):
        self.token, self.identity = secrets.token_urlsafe(900), secrets.token_urlsafe(9) + "+="
        (self.folder / "identity").write_text(f"{self.identity}\n")
        (self.folder / "shared").write_text(
            f"[store]\naws_access_key_id = {self.s3.key}\naws_secret_access_key = {self.s3.secret}"
            f"\naws_session_token = {self.token}\n[default]\naws_access_key_id = other\n"
        )
        self.s3.proxy.tokens = [self.token]

    def current(self):
        self.asked += 1
        return {
            "AccessKeyId": self.s3.key,
            "SecretAccessKey": self.s3.secret,
            "Token": self.token,
            "Expiration": time.strftime("%FT%TZ", time.gmtime(time.time() + self.lifetime_s)),
        }


@pytest.fixture
def issuer(s3, host):
    s3.proxy.mend()
    folder = host.run_dir / f"issuer-{secrets.token_hex(4)}"
    folder.mkdir()
    with Issuer(s3, folder) as started:
        yield started
        started.shutdown()
    s3.proxy.mend()


def start(own_daemon, issuer, variables, file=""):
    """Whatever else it lacks, it would ask the stand-in, and no real metadata service."""
    settings = issuer.s3.settings(secrets.token_hex(4), s3_fault_proxy.PORT) + "[pool]\nmax = 0\n"
    variables = f"AWS_EC2_METADATA_SERVICE_ENDPOINT={{url}} HOME=/nonexistent {variables}"
    return own_daemon(
        re.sub("s3_credentials = .*", f"s3_credentials = {file}", settings),
        wrapper="env " + variables.format(url=issuer.url, folder=issuer.folder),
    )


SOURCES = {
    "file": "",
    "profile": "AWS_SHARED_CREDENTIALS_FILE={folder}/shared AWS_PROFILE=store",
    "web identity": f"AWS_ROLE_ARN={ROLE} AWS_WEB_IDENTITY_TOKEN_FILE={{folder}}/identity"
    " AWS_ENDPOINT_URL_STS={url}",
    "container": "AWS_CONTAINER_CREDENTIALS_FULL_URI={url}/task"
    " AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE={folder}/identity",
    "instance": "",
}


@pytest.mark.parametrize("source", SOURCES)
def test_pauses_go_on_after_the_credentials_have_expired(own_daemon, issuer, source):
    file = issuer.folder / "shared" if source == "file" else ""
    session = start(own_daemon, issuer, SOURCES[source], file).create()
    session.cell("kept=1", "bash")

    for _ in range(2):
        assert session.pause(store=True)["stored"]
        issuer.rotate()
        assert session.cell("echo $kept", "bash")["stdout"] == "1\n"
    assert (issuer.asked == 0) == (source in ("file", "profile"))


def test_credentials_in_the_environment_come_first(own_daemon, issuer):
    variables = (
        f"AWS_ACCESS_KEY_ID={issuer.s3.key} AWS_SECRET_ACCESS_KEY={issuer.s3.secret}"
        f" AWS_SESSION_TOKEN={issuer.token}"
    )

    assert start(own_daemon, issuer, variables).create().pause(store=True)["stored"]
    assert issuer.asked == 0


def test_they_are_renewed_before_they_expire(own_daemon, issuer):
    issuer.lifetime_s = 6
    session = start(own_daemon, issuer, "").create()
    session.snapshot()
    asked = issuer.asked

    eventually(lambda: session.snapshot() and issuer.asked > asked, "a renewal", 30)


def test_with_no_source_the_refusal_says_what_to_set(own_daemon, issuer):
    session = start(own_daemon, issuer, "AWS_EC2_METADATA_DISABLED=true").create()

    session.call("POST", "/snapshot").expect_problem(503, "store-unavailable", "s3_credentials")
