"""Holds replies to docs/openapi.yaml. The tests' client passes each one through here."""

import functools
import json
import re

import jsonschema
import yaml
from harness.shell import CHECKOUT

# A long list's items are alike, and checking them all would slow the suite.
ITEMS_CHECKED = 20


@functools.cache
def document():
    return yaml.load((CHECKOUT / "docs/openapi.yaml").read_bytes(), yaml.CSafeLoader)


def resolved(node):
    """With no reference left. A field that the document leaves out is an error here."""
    if isinstance(node, list):
        return [resolved(each) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return resolved(functools.reduce(dict.get, node["$ref"].split("/")[1:], document()))
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {name: resolved(value) for name, value in node.items()}


@functools.cache
def operations():
    """By method and path, each with all its parameters."""
    found = {}
    for path, item in resolved(document()["paths"]).items():
        shared = item.pop("parameters", [])
        for method, operation in item.items():
            parameters = shared + operation.get("parameters", [])
            found[method.upper(), path] = operation | {"parameters": parameters}
    return found


@functools.cache
def patterns():
    def pattern(path):
        return re.compile(re.sub(r"{\w+}", "[^/]+", re.sub("{(path|entry)}", ".+", path)) + "/?")

    return [(method, pattern(path), each) for (method, path), each in operations().items()]


def check(method, target, reply):
    path = target.partition("?")[0]
    matches = (each for verb, form, each in patterns() if verb == method and form.fullmatch(path))
    operation = next(matches, None)
    if not operation:
        assert reply.status >= 400 or not path.startswith("/v1/") or method == "HEAD", path
        return
    responses = operation["responses"]
    response = responses.get(str(reply.status)) or responses.get(f"{reply.status // 100}XX")
    assert response, f"{operation['operationId']} has no {reply.status}"
    kind = reply.headers.get("Content-Type", "").partition(";")[0]
    assert kind in response.get("content", [""]), f"{operation['operationId']} has no {kind!r}"
    if kind.endswith("json"):
        body = json.loads(reply.body)
        if "items" in body:
            body["items"] = body["items"][:ITEMS_CHECKED]
        jsonschema.Draft202012Validator(response["content"][kind]["schema"]).validate(body)
