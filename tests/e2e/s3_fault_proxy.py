"""Stands between a daemon and the S3 server, and fails when it is told to."""

import http.client
import http.server
import threading

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from harness import internet, s3

PORT = 9000
EXPIRED = b"<Error><Code>ExpiredToken</Code></Error>"
PASSED_ON = ["Content-Length", "X-Amz-Delete-Marker"]


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        """The proxy has its own log."""

    def without_token(self, body):
        """SeaweedFS takes only session tokens that it has issued itself."""
        if not self.server.tokens:
            return dict(self.headers)
        assert "x-amz-security-token" in self.headers["Authorization"]
        kept = {name: value for name, value in self.headers.items() if name.startswith("If-")}
        request = AWSRequest(
            self.command, f"http://{internet.SITE}:{s3.PORT}{self.path}", kept, body
        )
        S3SigV4Auth(self.server.credentials, "s3", "us-east-1").add_auth(request)
        return dict(request.headers)

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(f"{self.command} {self.path}")
        fault = self.server.fault(self.command, self.path)
        if fault == "drop":
            self.close_connection = True
            return
        if fault == "slow":
            self.server.released.wait()
        status, headers, data = 503, {}, b""
        if self.server.tokens and self.headers["X-Amz-Security-Token"] not in self.server.tokens:
            status, data = 400, b"" if self.command == "HEAD" else EXPIRED
        elif fault != "busy":
            upstream = http.client.HTTPConnection(internet.SITE, s3.PORT)
            upstream.request(self.command, self.path, body or None, self.without_token(body))
            reply = upstream.getresponse()
            status, data = reply.status, reply.read()
            headers = {name: reply.headers[name] for name in PASSED_ON if name in reply.headers}
            upstream.close()
        self.send_response(200 if (fault, status) == ("unconditional", 412) else status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[:-1] + bytes([data[-1] ^ 1]) if fault == "flip" else data)

    do_PUT = do_HEAD = do_DELETE = do_GET


class FaultProxy(http.server.ThreadingHTTPServer):
    """`fault` gives a request's fate: "busy", "drop", "flip", "slow", "unconditional" or None.

    A slow request waits until `released` is set. If there are `tokens`, any other has expired.
    """

    request_queue_size = 128

    def __init__(self, server):
        """Within the tests' internet, where its threads then stay."""
        super().__init__((internet.SITE, PORT), Relay)
        self.credentials = Credentials(server.key, server.secret)
        self.mend()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def mend(self):
        self.requests, self.fault = [], lambda method, path: None
        self.released, self.tokens = threading.Event(), []

    def handle_error(self, request, peer):
        """Daemons are killed in the middle of requests."""
