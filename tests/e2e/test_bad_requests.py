"""Each bad request gets the problem that names its cause."""

import pytest

pytestmark = pytest.mark.core

MIB = 1 << 20


@pytest.mark.parametrize(
    "body, status, slug, mentions",
    [
        (b'{"image": ', 400, "invalid-request", "not valid JSON"),
        (b"[]", 400, "invalid-request", "object"),
        (b'{"size": "tiny", "size": "large"}', 400, "invalid-request", "duplicate"),
        (b'{"cwd": "\xff"}', 400, "invalid-request", "0xff"),
        (b"[" * 5000, 400, "invalid-request", "nested"),
        ({"imgae": "python"}, 400, "invalid-request", '"imgae"'),
        ({"limits": {"disk": 1}}, 400, "invalid-request", '"limits.disk"'),
        ({"timeout_s": "60"}, 400, "invalid-request", '"timeout_s"'),
        ({"timeout_s": 100000}, 400, "invalid-request", "86400"),
        ({"env": {"A": 1}}, 400, "invalid-request", '"env.A"'),
        ({"size": "huge"}, 400, "invalid-request", "tiny, small"),
        ({"user": "ghost"}, 400, "invalid-request", "ghost"),
        ({"image": "python@1999"}, 400, "image-not-approved", "python@1999"),
        ({"tenant": "acme"}, 404, "not-found", "acme"),
        ({"network": {"mode": "open"}}, 400, "invalid-request", "network.mode"),
        ({"snapshot": "snap_a"}, 404, "not-found", "snap_a"),
        ({"labels": {"a": "x" * 20000}}, 413, "too-large", '"labels"'),
        (b" " * (4 * MIB + 1), 413, "too-large", str(4 * MIB)),
        ([b" " * MIB] * 5, 413, "too-large", str(4 * MIB)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_create(api, body, status, slug, mentions):
    api.call("POST", "/v1/sessions", body).expect_problem(status, slug, mentions)

    assert api.call("GET", "/v1/sessions").json["items"] == []


def test_bad_execs(session):
    for fields, mentions in [
        ({}, "exactly one"),
        ({"command": "a", "argv": ["b"]}, "exactly one"),
        ({"command": ["ls"]}, '"command"'),
        ({"command": "a\0b"}, "NUL"),
        ({"argv": []}, '"argv"'),
        ({"argv": ["a", 1]}, '"argv[1]"'),
        ({"code": "1", "language": "cobol"}, '"language"'),
        ({"code": "1", "pty": {}}, '"pty"'),
        ({"command": "a", "pty": {"rows": 0}}, '"pty.rows"'),
        ({"command": "a", "timeout_s": 0}, '"timeout_s"'),
        ({"command": "a", "max_output_bytes": 1 << 31}, '"max_output_bytes"'),
        ({"command": "a", "env": {"A=B": "c"}}, "A=B"),
    ]:
        session.try_exec(**fields).expect_problem(400, "invalid-request", mentions)

    assert session.call("GET", "/execs").json["items"] == []


def test_an_oversized_body_is_refused_before_it_is_sent(session):
    headers = {"Content-Length": str(100 * MIB), "Expect": "100-continue"}

    session.call("POST", "/exec", None, headers).expect_problem(413, "too-large")


@pytest.mark.parametrize("body", [b"", b" \r\n", b'\xef\xbb\xbf{\r\n"size": null\r\n}\r\n'])
def test_bodies_as_people_save_them_work(api, body):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}

    api.adopt(api.call("POST", "/v1/sessions", body, headers).expect(201).json)


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Basic dTpw"])
def test_only_health_and_readiness_need_no_token(api, header):
    for path in "/v1/sessions", "/v1/host", "/v1/images", "/v1/nothing":
        reply = api.call("GET", path, headers={"Authorization": header})
        reply.expect_problem(401, "unauthorized")
        assert reply.headers["WWW-Authenticate"] == "Bearer"
    for path in "/healthz", "/readyz":
        api.call("GET", path, headers={"Authorization": header}).expect(200)


def test_unknown_routes_methods_and_parameters(api):
    api.call("GET", "/v1/nothing").expect_problem(404, "not-found")
    api.call("GET", "/v1/sessions/h1-nobody").expect_problem(404, "not-found", "h1-nobody")
    api.call("GET", "/v1/sessions?limit=0").expect_problem(400, "invalid-request", '"limit"')
    api.call("GET", "/v1/sessions?stat=x").expect_problem(400, "invalid-request", '"stat"')
    reply = api.call("PUT", "/v1/sessions")
    reply.expect_problem(405, "method-not-allowed")
    assert reply.headers["Allow"] == "POST, GET"


def test_the_log_has_each_request_id(api):
    request_id = api.call("GET", "/v1/images").expect(200).headers["X-Request-Id"]
    api.call("GET", "/healthz")

    assert f"request {request_id}: GET /v1/images: 200" in api.daemon.log_text()
