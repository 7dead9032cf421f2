"""Traces over OTLP, and the dashboard for Grafana."""

import json
import re
import secrets
import subprocess

import pytest
from harness import tools
from harness.shell import CHECKOUT
from inspection import eventually

pytestmark = pytest.mark.core

PARENT = "00f067aa0ba902b7"
COLLECTOR = "https://collector.corp.test/hook"


def within(trace, flags="01"):
    return {"traceparent": f"00-{trace}-{PARENT}-{flags}"}


def spans_at(servers):
    return [
        span
        for request in servers.requests
        for resource in json.loads(request.body)["resourceSpans"]
        for scope in resource["scopeSpans"]
        for span in scope["spans"]
    ]


def test_a_requests_stages_join_its_callers_trace(api, servers, reconfigure, open_folder):
    (headers := open_folder / "headers").write_text("\ufeffX-Key: the collector's\r\n\r\n")
    reconfigure(f"[traces]\nendpoint = {COLLECTOR}\nheaders_file = {headers}\nsample_percent = 0\n")
    trace, unsampled = secrets.token_hex(16), secrets.token_hex(16)
    for each in within(unsampled, "00"), within("0" * 32), {"traceparent": "x"}, {}:
        api.call("GET", "/v1/sessions", None, each).expect(200)

    made = api.call("POST", "/v1/sessions", {"image": "shell"}, within(trace)).expect(201)
    session = api.adopt(made.json)
    session.try_exec(within(trace), command="echo private words").expect(200)
    session.call("POST", "/pause", {"store": True}, within(trace)).expect(200)

    def requests():
        return [each for each in spans_at(servers) if each["parentSpanId"] == PARENT]

    eventually(lambda: len(requests()) == 3, "the spans")
    spans, (create, run, pause) = spans_at(servers), requests()
    assert {each["traceId"] for each in spans} == {trace}
    assert (create["name"], run["name"]) == ("POST /v1/sessions", "POST /v1/sessions/{id}/exec")
    assert session.id in str(run["attributes"]) and "private words" not in str(spans)
    for request, some in (create, {"admit", "record"}), (run, {"run"}), (pause, {"save"}):
        stages = [each for each in spans if each["parentSpanId"] == request["spanId"]]
        assert some <= {each["name"] for each in stages}
        times = [int(each[f"{end}TimeUnixNano"]) for each in stages for end in ("start", "end")]
        whole = [int(request["startTimeUnixNano"]), *times, int(request["endTimeUnixNano"])]
        assert whole == sorted(whole)
    first = servers.requests[0]
    assert (first.path, first.headers["X-Key"]) == ("/hook/v1/traces", "the collector's")
    assert unsampled in api.daemon.log_text()


def test_a_collector_that_refuses_costs_only_its_traces(api, servers, reconfigure):
    reconfigure("[traces]\nendpoint = http://collector.corp.test/expired\n")

    assert api.create(image="shell").shell("echo fine") == "fine\n"

    eventually(lambda: "takes no traces" in api.daemon.log_text(), "the failure")
    assert re.search(rb'peer="collector"} [1-9]', api.call("GET", "/metrics").body)


def test_the_dashboard_asks_for_metrics_that_there_are(api, tmp_path):
    panels = json.loads((CHECKOUT / "configs/grafana.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    plain = [each.replace("$__rate_interval", "1m") for each in queries]
    rules = [{"record": f"panel{number}", "expr": each} for number, each in enumerate(plain)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))

    subprocess.run([tools.promtool(), "check", "rules", tmp_path / "rules.yml"], check=True)

    known = set(re.findall(r"^# TYPE (\w+)", api.call("GET", "/metrics").body.decode(), re.M))
    asked = {each.removesuffix("_bucket") for each in re.findall(r"mayfly_\w+", str(queries))}
    assert len(asked) > 15 and {each.removesuffix("_count") for each in asked} <= known
