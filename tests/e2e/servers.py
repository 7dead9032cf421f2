"""The servers of the tests' internet. Each keeps a log of all that reaches it."""

import base64
import functools
import gzip
import hashlib
import html
import http.server
import io
import json
import select
import socket
import socketserver
import ssl
import struct
import tarfile
import threading
import zipfile
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, urlsplit

from harness import internet
from harness.shell import Service

ECHO_PORT = 7000
MAIL_PORT = 25
PROXY_PORT = 3128
BANNER = b"the server speaks first\n"
# The certificate has these and what is one level below them. Any other name is not verified.
DOMAINS = {
    "site.test": internet.SITE,
    "off.test": internet.OFF_LIST,
    "corp.test": internet.PRIVATE,
    "own.test": "127.0.0.1",
}
NEW_KEY = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
NPM_PACKAGE = {"name": "greeting", "version": "1.0.0", "main": "own.js"}
DEB_CONTROL = (
    "Package: greeting\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: one"
)
WHEEL_FILES = {
    "greeting.py": "TEXT = 'hello from a wheel'\n",
    "greeting-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
    "greeting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "greeting-1.dist-info/RECORD": "",
}


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 128
    tls = None

    def finish_request(self, connection, peer):
        self.owner.arrivals.append(connection.getsockname())
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        try:
            with self.tls.wrap_socket(connection, True) if self.tls else connection as opened:
                self.RequestHandlerClass(opened, peer, self)
        except OSError:
            """Many tests break their connections."""


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(BANNER)
        while data := self.request.recv(65536):
            self.request.sendall(data)


class Proxy(socketserver.StreamRequestHandler):
    """It opens tunnels to any name under site.test."""

    rbufsize = 0

    def handle(self):
        method, target, _ = self.rfile.readline().decode().split()
        self.server.owner.tunnels.append(f"{method} {target}")
        while self.rfile.readline().strip():
            pass
        host, port = target.split(":")
        if not host.endswith("site.test"):
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            return
        network = self.server.owner.internet
        with network.within(lambda: socket.create_connection((internet.SITE, port))) as server:
            # The echo server's first words share a packet with the answer.
            first = server.recv(len(BANNER)) if int(port) == ECHO_PORT else b""
            self.wfile.write(b"HTTP/1.1 200 OK\r\nVia: tests\r\n\r\n" + first)
            other = {server: self.request, self.request: server}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Stray(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.owner.arrivals.append(self.server.server_address)


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query, udp = self.request
        labels, end = [], 12
        while query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]].decode())
            end += 1 + query[end]
        name, owner = ".".join(labels).lower(), self.server.owner
        owner.queries.append(name)
        address = owner.names.get(name) or DOMAINS.get(".".join(name.split(".")[-2:]))
        is_ipv6 = ":" in (address or "")
        record = b""
        if address and query[end + 2] == (28 if is_ipv6 else 1):
            packed = socket.inet_pton(socket.AF_INET6 if is_ipv6 else socket.AF_INET, address)
            record = b"\xc0\x0c" + query[end + 1 : end + 5] + struct.pack("!IH", 0, len(packed))
            record += packed
        others = owner.records.get((name, query[end + 2]), [])
        count = bool(record) + len(others)
        for data in others:
            record += b"\xc0\x0c" + query[end + 1 : end + 5] + struct.pack("!IH", 0, len(data))
            record += data
        head = struct.pack("!5H", 0x8180 if address else 0x8183, 1, count, 0, 0)
        udp.sendto(query[:2] + head + query[12 : end + 5] + record, self.client_address)


class Site(http.server.SimpleHTTPRequestHandler):
    """A path's first part names a method below; any other path is a file."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        """The servers' own log has more."""

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def do_GET(self):
        self.body = self.read_body()
        self.server.owner.requests.append(Request(self.command, self.path, self.headers, self.body))
        url = urlsplit(self.path)
        route = getattr(self, f"route_{url.path.split('/')[1]}", None)
        route(**dict(parse_qsl(url.query))) if route else super().do_GET()

    do_POST = do_PUT = do_DELETE = do_GET

    def do_HEAD(self):
        self.do_GET() if self.path.startswith("/v2/") else super().do_HEAD()

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def route_v2(self):
        """A registry that can only be pulled from."""
        found = self.server.owner.registry.get(self.path.removeprefix("/v2/"))
        self.reply(
            found or b"",
            404 if found is None else 200,
            Content_Type="application/vnd.oci.image.manifest.v1+json",
            Docker_Content_Digest=f"sha256:{hashlib.sha256(found or b'').hexdigest()}",
        )

    def route_hello(self):
        self.reply(b"hello\n")

    def route_zeros(self, size):
        self.reply(bytes(int(size)))

    def route_echo(self, **query):
        self.reply(bytes(self.headers) + self.body, X_Seen=self.headers["Authorization"])

    def route_encoded(self):
        seen = self.headers["Authorization"]
        forms = [
            json.dumps(seen).replace("/", "\\/"),
            json.dumps(json.dumps(seen)),
            quote(seen, safe=""),
            html.escape(seen),
            base64.urlsafe_b64encode(seen.encode()).decode(),
        ]
        self.reply("\n".join(forms).encode())

    def route_part(self):
        """The credential is in the middle of a long page."""
        page = b"<" * 5000 + self.headers["Authorization"].encode() + b">" * 5000
        first, _, last = self.headers["Range"].removeprefix("bytes=").partition("-")
        start = int(first) if first else max(len(page) - int(last), 0)
        part = page[start : int(last) + 1 if first and last else None]
        self.reply(part, 206, Content_Range=f"bytes {start}-{start + len(part) - 1}/{len(page)}")

    def route_packed(self):
        self.reply(gzip.compress(bytes(self.headers)), Content_Encoding="gzip")

    def route_redirect(self, to):
        self.reply(b"", 302, Location=to)

    def route_stream(self):
        """It stops in the middle of the credential, until the test lets it go on."""
        credential = self.headers["Authorization"].encode()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in b"first\n" + credential[:-5], credential[-5:] + b"\n", b"":
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.server.owner.may_go_on.wait()

    def route_npm(self):
        version = {
            **NPM_PACKAGE,
            "dist": {"tarball": f"https://{self.headers['Host']}/greeting.tgz"},
        }
        found = {
            "name": "greeting",
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": version},
        }
        self.reply(json.dumps(found).encode(), Content_Type="application/json")

    def route_token(self):
        count = sum(request.path == "/token" for request in self.server.owner.requests)
        self.reply(json.dumps({"access_token": f"short-lived-{count}", "expires_in": 600}).encode())

    def route_hook(self, failures="0"):
        earlier = sum(each.path == self.path for each in self.server.owner.requests) - 1
        self.reply(b"", 500 if earlier < int(failures) else 200)

    def route_expired(self):
        self.reply(b"", 401)


class Servers(Service):
    def __init__(self, network):
        self.internet = network
        self.folder = network.host.run_dir / "servers"
        self.config = self.folder / "trust.conf"
        self.running = []
        self.may_go_on = threading.Event()
        self.forget()

    def forget(self):
        self.may_go_on.set()
        self.may_go_on = threading.Event()
        self.names, self.queries, self.arrivals, self.requests = {}, [], [], []
        self.tunnels = []
        self.registry = {"": b"{}"}
        # Each one's data, by name and type.
        self.records = {}

    def publish(self, name, oci_archive):
        """Returns the reference to pull it by."""
        with tarfile.open(fileobj=io.BytesIO(oci_archive)) as tar:
            files = {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}
        for path, data in files.items():
            self.registry[f"{name}/{path.replace('sha256/', 'sha256:')}"] = data
        digest = json.loads(files["index.json"])["manifests"][0]["digest"]
        for reference in digest, "latest":
            self.registry[f"{name}/manifests/{reference}"] = self.registry[f"{name}/blobs/{digest}"]
        return f"registry.site.test/{name}"

    def addresses_reached(self):
        return {address for address, _ in self.arrivals}

    def make_files(self):
        index = self.folder / "files/simple/greeting"
        index.mkdir(parents=True)
        with zipfile.ZipFile(index / "greeting-1-py3-none-any.whl", "w") as wheel:
            for name, text in WHEEL_FILES.items():
                wheel.writestr(name, text)
        package = self.folder / "package"
        package.mkdir()
        (package / "package.json").write_text(json.dumps(NPM_PACKAGE))
        (package / "own.js").write_text("module.exports = 'hello from npm'")
        names = ",".join(f"DNS:{domain},DNS:*.{domain}" for domain in DOMAINS)
        self.internet.run(
            f"""
            cd {self.folder}
            {NEW_KEY} -subj /CN=tests -keyout root.key -out root.pem -addext keyUsage=keyCertSign
            {NEW_KEY} -subj /CN=site -keyout site.key -out site.pem -CA root.pem -CAkey root.key \
                -addext subjectAltName={names} -addext basicConstraints=CA:false
            tar czf files/greeting.tgz package
            mkdir -p deb/DEBIAN deb/usr/share files/apt
            echo 'hello from apt' > deb/usr/share/greeting
            echo '{DEB_CONTROL}' > deb/DEBIAN/control
            dpkg-deb --build deb files/apt/greeting.deb
            cd files/apt
            echo '{DEB_CONTROL}' > Packages
            printf 'Filename: greeting.deb\\nSize: %s\\nSHA256: %.64s\\n' \
                $(stat -c %s greeting.deb) "$(sha256sum greeting.deb)" >> Packages
            cd ../..
            git init -q work
            echo cloned > work/README
            git -C work add README
            git -C work -c user.name=tests -c user.email= commit -qm first
            git clone -q --bare work files/project.git
            git -C files/project.git update-server-info
            """
        )
        self.config.write_text(f"[egress]\nca_file = {self.folder}/root.pem\n")

    def serve(self, kind, address, handler, tls=None):
        server = self.internet.within(lambda: kind(address, handler))
        server.owner, server.tls = self, tls
        self.running.append(server)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def start(self):
        self.make_files()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.folder / "site.pem", self.folder / "site.key")
        site = functools.partial(Site, directory=self.folder / "files")
        self.serve(Listener, ("", 80), site)
        self.serve(Listener, ("", 443), site, tls)
        for port in ECHO_PORT, MAIL_PORT:
            self.serve(Listener, ("", port), Echo)
        self.serve(Listener, (internet.PRIVATE, PROXY_PORT), Proxy)
        self.serve(socketserver.UDPServer, (internet.RESOLVER, 53), Resolver)
        for port in 53, ECHO_PORT:
            self.serve(socketserver.UDPServer, (internet.OFF_LIST, port), Stray)

    def close(self):
        self.may_go_on.set()
        for server in self.running:
            threading.Thread(target=server.shutdown, daemon=True).start()
