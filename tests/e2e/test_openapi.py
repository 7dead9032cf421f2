"""The OpenAPI document against the route table. contract.py holds every test's replies to it."""

import json

import contract
import pytest
from client import Reply
from harness.shell import output_of
from jsonschema import ValidationError

pytestmark = pytest.mark.core


def test_it_is_served_to_anyone(api):
    served = api.call("GET", "/openapi.json", headers={"Authorization": None}).expect(200).json

    assert served == contract.document() and served["openapi"] == "3.1.0"


def test_it_has_each_route_with_its_query_and_its_fields_and_nothing_else(daemon):
    routes = json.loads(output_of([daemon.program, "--print-routes"]))
    left = dict(contract.operations())

    for route in (each for each in routes if each["dialect"] == "mayfly"):
        path = route["path"].replace("*}", "}")
        forms = [path, path.removesuffix("/{path}")] if path.endswith("{path}") else [path]
        operations = [left.pop((route["method"], form)) for form in forms]
        parameters = [each for operation in operations for each in operation["parameters"]]
        body = operations[0].get("requestBody", {"content": {}})["content"].get("application/json")

        query = {each["name"] for each in parameters if each["in"] == "query"}
        assert query == set(route["query"].split()), route
        assert set(body["schema"]["properties"] if body else []) == set(route.get("fields", []))
        assert (operations[0].get("security") == []) == (route["access"] == "public"), route
    assert left == {}


@pytest.mark.parametrize("change", [{"state": "asleep"}, {"surprise": 1}, {"id": None}])
def test_a_reply_that_strays_from_it_is_noticed(session, change):
    real = session.call("GET")
    strayed = Reply(200, real.headers, json.dumps(real.json | change).encode())

    with pytest.raises(ValidationError):
        contract.check("GET", session.path, strayed)
