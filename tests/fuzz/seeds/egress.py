"""What guests, servers and name servers say to the gateway, the broker and the connector."""

import base64
import contextlib
import json
import ssl
from struct import pack

CHUNKS = "Transfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nTrailer: z\r\n\r\n"
OK = "HTTP/1.1 200 OK\r\n"
RESPONSES = [
    OK + "Content-Length: 2\r\nAlt-Svc: h3\r\nSet-Cookie: a\r\n\r\nok",
    OK + CHUNKS,
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n",
    "HTTP/1.0 200 OK\r\n\r\nuntil the end",
    OK + "Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx",
    OK + "Transfer-Encoding: chunked\r\n\r\nnonsense\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\nbytes",
    "nonsense\r\n\r\n",
    *(
        f"HTTP/1.1 206 Partial\r\nContent-Range: bytes {part}\r\nContent-Length: 2\r\n\r\nok"
        for part in ("0-1/2", "0-0/1", "0-1/9999", "x")
    ),
    OK
    + r"""
s\u0033cr\x33t s\\u0033 \ud83d\ude00 \/ \\\/ s%33%2563r3t &#115;&#x33;&amp;&x; \u00e9 s%3""",
]


def steps(*parts):
    return b"\n%".join(part if isinstance(part, bytes) else part.encode() for part in parts)


def requests(host):
    basic = base64.b64encode(b"me:mayfly-key").decode()
    head = f" /v1/a?b HTTP/1.1\r\nHost: {host}\r\n"
    yield f"GET{head}Authorization: Bearer mayfly-key\r\nRange: bytes=1-\r\nX-Key: 1\r\n\r\n"
    yield f"GET /v1/a?key=mayfly-key&q=mayfly-key&b HTTP/1.1\r\nHost: {host}\r\n\r\n"
    for part in "-1", "0-1", "0-1,3-4":
        yield f"GET{head}Range: bytes={part}\r\n\r\n"
    yield f"POST{head}Authorization: Basic {basic}\r\nExpect: 100-continue\r\n{CHUNKS}"
    yield f"PUT{head}Authorization: mayfly-key\r\nX: mayfly-key\r\nContent-Length: 2\r\n\r\nab"
    yield f"HEAD{head}Connection: close\r\nEmpty:\r\n\r\n"
    yield f"GET{head}Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
    yield "GET /v1/../%2e/x HTTP/1.0\r\nAuthorization: mayfly-key\r\n\r\n"
    yield f"POST{head}Transfer-Encoding: chunked\r\n\r\nzz\r\n"
    yield "GET http://other.test/ HTTP/1.1\r\nHost: other.test:80\r\n\r\n"


def client_hello(name):
    """As this Python's OpenSSL writes one."""
    output = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), output, False, name)
    with contextlib.suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return output.read()


def for_gateway():
    for letter, host in ("p", "plain.test"), ("t", "key.test"), ("h", "key.test"):
        first, *others = requests(host)
        for request in others:
            yield steps(letter, "S" + request, "s" + RESPONSES[0], "H", "h")
        for response in RESPONSES:
            yield steps(letter, "S" + first, "s" + response, "h", "S" + first)
        yield steps(letter, "S" + others[7], "s" + RESPONSES[6], "F", "f", "H", "h")
        yield steps(letter, "k\1", "S" + first, f"s{OK}\r\n", "e", "k", "h")
        yield steps(letter, "S" + first, "Z", f"s{OK}\r\n", *"fffffZ", "l", "f", "Hx")
    for letter in "posr":
        for name in "plain.test", "key.test":
            hello = client_hello(name)
            yield steps(letter, b"S" + hello[:40], b"S" + hello[40:], "sno TLS", "w\xff")
        yield steps(letter, "shello", "SG", "w\1", "SET / HTTP/1.1\r\n\r\n", "w\x7f")
        yield steps(letter, "SGET / HTTP/1.1\r\n\r\n", "c", "b", "r", "H")
        yield steps(letter, "S\0binary", "z", *"FFFF", "hx", "F", "w\x09")
        yield steps(letter, "SPRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "l", "F", "f")
    edns = b"\0" + pack(">HHIH", 41, 1232, 0, 0)
    for name in b"\1a\4test\0", b"\1x\4test\0", b"\2a \0":
        for kind in 1, 16, 28, 33:
            query = pack(">6H", 7, 256, 1, 0, 0, 1) + name + pack(">HH", kind, 1) + edns
            yield steps("p", b"d" + query, "n")
            yield steps("n", b"S" + pack(">H", len(query)) + query, "H")
    yield steps("n", "S\0\1x")
    yield steps("n", "w\xff")


def for_broker():
    for request in requests("broker"):
        yield steps("B" + request, "s" + RESPONSES[0])
    request = next(requests("broker"))
    for response in RESPONSES:
        yield steps("P" + request, "s" + response)
    yield steps("B" + request, f"s{OK}Echo: s3cr3t-of-the-scope\r\n\r\ns3cr3t-of-the-scope")
    for token in (
        '{"access_token":"abc","expires_in":"60"}',
        '{"access_token":"a","expires_in":1}',
        "",
    ):
        yield steps("O" + request, f"s{OK}\r\n{token}", "s" + RESPONSES[0])
    for letter in "KNXO":
        yield steps(letter + request)
    yield b"BPUT / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n"


def for_connector():
    def answer(kind, *addresses):
        records = (pack(">HHHIH", 0xC00C, kind, 1, 60, len(each)) + each for each in addresses)
        return b"A" + bytes([0x80, len(addresses)]) + b"".join(records)

    ipv4 = answer(1, b"\x08\x08\x08\x08", b"\x0a\0\0\1", b"\xa9\xfe\xa9\xfe")
    ipv6 = answer(28, b"\x26\x06" + bytes(14), b"\0\x64\xff\x9b" + bytes(8) + b"\x0a\0\0\1")
    for port in 80, 81:
        yield steps("R" + json.dumps({"id": 1, "host": "a.test", "port": port}), ipv4, ipv6)
    service = answer(33, pack(">3H", 1, 1, 80) + b"\1b\4test\0")
    for kind, records in ("srv", service), ("txt", answer(16, b"\2hi\1!")), ("txt", "A\x83\0"):
        lookup = {"id": 1, "host": "a.test", "records": kind, "must_be_public": True}
        yield steps("R" + json.dumps(lookup), records, ipv4, ipv6)
    for fields in (
        {"host": "b.test"},
        {"host": "1.1.1.1", "blocked": ["1.1.0.0/16", "2606::/32"]},
        {"host": "::ffff:127.0.0.1"},
        {"host": "c.test", "addresses": ["10.0.0.1", "fd00::1", "169.254.169.254"]},
    ):
        yield steps("R" + json.dumps({"id": 1, "port": 80, **fields}), "A\x83\0")
    proxy = {"id": 1, "port": 80, "host": "p", "addresses": ["10.0.0.1"], "tunnel_to": "a.test:443"}
    for reply in OK + "\r\nfirst", "HTTP/1.1 403 No\r\n\r\n", "nonsense\r\n\r\n", OK:
        yield steps("R" + json.dumps(proxy), "P" + reply)
