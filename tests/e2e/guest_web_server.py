"""Runs in a session, behind a preview. A path's first part names a method below."""

import json
import os
import time
from base64 import b64encode
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        getattr(self, "route_" + self.path.split("?")[0].split("/")[1], self.describe)()

    do_POST = do_HEAD = do_GET

    def reply(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def describe(self):
        self.reply(json.dumps({"path": self.path, **self.headers}).encode())

    def route_echo(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.reply(body)

    def route_stream(self):
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nfirst\n")
        while not os.path.exists("go"):
            time.sleep(0.1)
        self.wfile.write(b"second\n")

    def route_socket(self):
        """After the handshake, it speaks in lines."""
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", b64encode(sha1(key.encode()).digest()).decode())
        self.end_headers()
        self.wfile.write(b"hi\n")
        for line in self.rfile:
            self.wfile.write(line.upper())

    def route_sly(self):
        headers = [
            ("Location", f"http://localhost:{self.server.server_port}/next?a"),
            ("Set-Cookie", "own=1; Path=/; Domain=preview.localhost"),
            ("Set-Cookie", "mayfly_preview=forged"),
            ("Clear-Site-Data", '"cookies"'),
        ]
        self.reply(b"", 302, headers)

    def route_short(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nab")

    def route_twice(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\naHTTP/1.1 500 No\r\n\r\n")

    def route_nonsense(self):
        self.wfile.write(b"-ERR unknown command\r\n\r\n")


ThreadingHTTPServer.request_queue_size = 256
with ThreadingHTTPServer(("localhost", 3000), Handler) as server:
    print(flush=True)
    server.serve_forever()
