"""Seeds for the preview proxy. V and G send as the visitor and as the guest; v and g stop."""

from collections.abc import Iterator

OPEN = "GHTTP/1.1 101 Go\r\n\r\n{}\n"
AS_IT_IS = 'GHTTP/1.1 101 Go\r\n\r\n{"keeps_host": true}\n'
CHUNKED = "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"
WEBSOCKET = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
SLY = (
    "Set-Cookie: a=1; Domain=p.test; Path=/\r\nSet-Cookie: mayfly_preview=1\r\n"
    "Location: http://localhost:80/a\r\nServer: s\r\nContent-Length: 2\r\n\r\nab"
)


def request(rest: str = "\r\n", start: str = "GET /", port: int = 80, version: int = 1) -> str:
    return f"V{start} HTTP/1.{version}\r\nHost: {port}-h1-a.p.test:1\r\n{rest}"


def response(rest: str, status: int = 200) -> str:
    return f"GHTTP/1.1 {status} Fine\r\n{rest}"


def for_preview() -> Iterator[bytes]:
    own = (
        "Origin: http://80-h1-a.p.test:1\r\nReferer: http://80-h1-a.p.test:1/?mayfly_preview=a\r\n"
    )
    cookies = "Cookie: a=1; mayfly_preview=tok_a.1.ab\r\nE2B-Traffic-Access-Token: a\r\n\r\n"
    secret = "GET /?a&mayfly_preview=tok_a.1.ab"
    for steps in [
        [request(own + cookies), OPEN, response(SLY), request(), AS_IT_IS, response(CHUNKED), "v"],
        [request("Accept: text/html\r\n\r\n", secret), OPEN, "Vmore", "v"],
        [request(start=secret, version=0), OPEN, response("\r\nto the end"), "g", "v"],
        [request(CHUNKED, "POST /"), OPEN, response("\r\n", 100), response("\r\nall"), "g"],
        [request("Content-Length: 9\r\n\r\nab", "PUT /"), OPEN, response("\r\n", 204)],
        [request("Transfer-Encoding: chunked\r\n\r\nx\r\n", "POST /"), OPEN],
        [request(WEBSOCKET), OPEN, response(WEBSOCKET, 101), "Vout", "Gin", "g"],
        [request(WEBSOCKET), OPEN, response(WEBSOCKET, 101), "v"],
        [
            request("Mayfly-Peer: a\r\n\r\n", port=49983),
            response("Content-Length: 9\r\n\r\na"),
            "g",
        ],
        [request(), 'GHTTP/1.1 409 No\r\n\r\n{"detail": "none"}\n'],
        [request(), OPEN, "Gnonsense\r\n\r\n"],
        [request(), OPEN, "g"],
        [request(), "g"],
        [request(), "T", "v"],
        ["F", request()],
        [request("Mayfly-Preview: !\r\n\r\n")],
        ["VGET /healthz HTTP/1.0\r\n\r\n"],
        [request(port=0)],
        ["Vnonsense\r\n\r\n"],
    ]:
        for scheme in "ps":
            yield (scheme + "\n%".join(steps)).encode()
