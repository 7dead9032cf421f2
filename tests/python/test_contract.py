"""Requests that schemathesis makes up from docs/openapi.yaml, valid and not."""

import os

import mayfly
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, assume, settings
from schemathesis.specs.openapi import checks
from support import CHECKOUT

# These stream without end, or would stop the host.
LEFT_OUT = "watch|followEvents|openTunnel|[dD]rain"
CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]

schema = schemathesis.openapi.from_path(CHECKOUT / "docs/openapi.yaml")
schema.config.seed = 1
schema.config.update(base_url=os.environ["MAYFLY_URL"])


@pytest.fixture(scope="module")
def sessions():
    return []


@pytest.fixture
def session(sessions):
    """An operation may have ended the last one, or shortened its life."""
    try:
        sessions[-1].update(timeout_s=3000, idle_timeout_s=0, paused_ttl_s=3000)
    except (IndexError, mayfly.errors.SessionTerminatedError):
        sessions.append(mayfly.Session.create(timeout_s=3000))
    return sessions[-1]


def aim(case, session):
    """Made-up names alone would get little but 404s."""
    known = {"name": "default", "image": "shell", "context": "bash"}
    if case.path.startswith("/v1/sessions/") and case.operation.label != "DELETE /v1/sessions/{id}":
        known["id"] = session.id
    if "{exec_id}" in case.path:
        known["exec_id"] = session.start("true").id
    if case.operation.label in ("DELETE /v1/images/{image}/publish", "PUT /v1/tenants/{name}"):
        known = {}
    case.path_parameters.update({name: known[name] for name in case.path_parameters.keys() & known})


@schema.exclude(operation_id_regex=LEFT_OUT).parametrize()
@settings(
    max_examples=int(os.environ["EXAMPLES"]),
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
def test_an_operation(case, session):
    aim(case, session)
    if case.operation.label == "POST /v1/sessions/{id}/fork" and isinstance(case.body, dict):
        assume(case.body.get("count") not in range(4, 257))

    reply = case.call(
        headers={"Authorization": f"Bearer {os.environ['MAYFLY_TOKEN']}"}, timeout=120
    )

    assert reply.status_code != 500, reply.text
    case.validate_response(reply, checks=CHECKS)
    if reply.status_code == 201 and case.path.endswith(("/sessions", "/fork")):
        for each in reply.json().get("items", [reply.json()]):
            session.client.delete_session(each["id"])
