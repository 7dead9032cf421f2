"""The console, in Chromium. With SCREENSHOTS set to a folder, each page is saved there."""

import contextlib
import csv
import datetime
import io
import json
import os
import secrets
import sqlite3
import subprocess

import pytest
from archives import oci_archive, programs, tar_of
from harness import clients
from node_scripts import node_command
from test_images import upload

pytestmark = [pytest.mark.core, pytest.mark.slow]

MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE_CELL = f"""
class Page:
    def _repr_html_(self):
        return "in a frame<script>alert(2)</script><img src=http://site.test/hello>"

class Drawing:
    def _repr_svg_(self):
        return '<svg xmlns="http://www.w3.org/2000/svg" onload="alert(3)"/>'

open({MARKUP!r}, "w").close()
print({MARKUP!r})
display(Page(), Drawing())
"""


@pytest.fixture
def browse(tmp_path):
    def run(client, scenario, **order):
        link = client.command("console").stdout.strip()
        command = [
            *node_command(tmp_path, "console.mjs"),
            scenario,
            json.dumps({"link": link, **order}),
        ]
        environment = client.environment() | {
            "SCREENSHOTS": os.environ.get("SCREENSHOTS", ""),
        }
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def seconds_of(api, session):
    """The least and the most. A session's times are in whole seconds, and its records follow."""
    read = datetime.datetime.fromisoformat
    records = {each["kind"]: read(each["time"]) for each in api.audit(session=session["id"])}
    least = read(session["ended_at"]) - records["session.created"]
    most = records["session.ended"] - read(session["created_at"])
    return least.total_seconds(), most.total_seconds()


def test_from_a_link_to_the_months_bill(api, reconfigure, browse):
    reconfigure("[prices]\nvcpu_hour = 36\n")
    name = f"analytics-{secrets.token_hex(2)}"

    found = browse(api, "fromLinkToBill", tenant=name)

    ran = api.items("/v1/sessions", tenant=name, state="terminated")
    (row,) = csv.DictReader(io.StringIO(found["csv"]))
    assert (row["tenant"], row["sessions"], len(ran)) == (name, "3", 3)
    assert found["session"] in [each["id"] for each in ran]
    least, most = map(sum, zip(*(seconds_of(api, each) for each in ran)))
    vcpu_seconds = float(row["vcpu_seconds"])
    seconds = vcpu_seconds / ran[0]["vcpus"]
    assert least - 0.01 <= seconds <= most + 0.01
    gib = ran[0]["memory_bytes"] / (1 << 30)
    assert float(row["gib_seconds"]) == pytest.approx(gib * seconds, abs=0.002)
    assert float(row["cost"]) == pytest.approx(vcpu_seconds / 100, abs=0.001)
    environment = api.environment() | {"PYTHONPATH": clients.python_client()}
    for command in (
        ["bash", "-ec", found["snippets"]["curl"]],
        [clients.python_with("newest"), "-c", found["snippets"]["Python"]],
    ):
        subprocess.run(command, env=environment, check=True)


def test_every_page_in_both_themes_and_by_keyboard(api, servers, browse):
    tenant = api.networked_tenant(limits={"cpu_s": 900})
    before = api.call("GET", tenant.path).json
    tenant.call("PUT", f"{tenant.path}/volumes/weights", tar_of({"a": b"1"})).expect(201)
    tenant.call(
        "PUT", f"{tenant.path}/secrets/KEY", {"value": "a long value", "hosts": ["site.test"]}
    )
    image = f"tool-{secrets.token_hex(2)}"
    upload(api, image, "1", oci_archive(programs("cat")))
    session = tenant.allowing("site.test", labels={"team": "search"})
    tenant.create(image="shell", labels={"team": "billing"})
    session.curl("http://site.test/hello")
    session.call("POST", "/previews", {"port": 8000}).expect(201)
    snapshot = session.snapshot(kind="workspace")
    views = [
        ("overview", "/", "Warm sandboxes"),
        ("sessions", "/sessions", "billing"),
        ("session", f"/sessions/{session.id}", "Connection allowed"),
        ("files", f"/sessions/{session.id}/files?folder=/", "etc/"),
        ("previews", f"/sessions/{session.id}/previews", "8000"),
        ("images", "/images", image),
        ("image", f"/images/{image}@1", "ready"),
        ("snapshots", f"/snapshots?tenant={tenant.name}", snapshot["id"]),
        ("volumes", f"/volumes?tenant={tenant.name}", "weights"),
        ("tenants", "/tenants", "default"),
        ("tenant", f"/tenants/{tenant.name}", "site.test"),
        ("tokens", "/tokens", "yours"),
        ("audit", f"/audit?session={session.id}", "exec.started"),
        ("empty", "/sessions?labels=team%3Dnone", "No session matches"),
        ("error", "/sessions/nosuchsession", "Try again"),
        ("nowhere", "/nowhere", "No such page"),
    ]

    browse(api, "everyPage", session=session.id, tenant=tenant.name, views=views)

    after = api.call("GET", tenant.path).json
    assert after["max_concurrent"] == 7 and session.read()["state"] == "paused"
    assert [after[each] for each in before["given"]] == [before[each] for each in before["given"]]
    assert set(after["given"]) == {*before["given"], "max_concurrent"}


def test_what_a_guest_says_stays_text_and_a_preview_has_no_sign_in(api, servers, browse):
    tenant = api.tenant()
    session = tenant.create(image="python", labels={"note": MARKUP})
    session.file("PUT", f"up/{MARKUP}", b"")
    session.cell(f"# display\n{HOSTILE_CELL}")
    session.start(command="python3 -m http.server 8000")
    session.shell("until curl -so /dev/null localhost:8000; do sleep 0.1; done")
    preview = session.call("POST", "/previews", {"port": 8000}).expect(201).json["url"]

    found = browse(tenant, "hostileGuest", session=session.id, markup=MARKUP, preview=preview)

    assert found == {"preview": {"kept": [], "read": "TypeError: Failed to fetch"}, "cookies": []}
    assert servers.requests == []


def test_a_person_signs_in_with_the_companys_provider(api, provider, reconfigure, browse):
    reconfigure(provider.settings())
    login = f"team-{api.tenant().name}"

    found = browse(api, "companySignIn", issuer=provider.issuer, login=login)

    assert found == {"account": f"{login}@example.orgRole: tenant"}


def test_among_10000_sessions_it_asks_for_one_page(own_daemon, browse):
    api = own_daemon("[pool]\nmin = 0\n")
    api.create(labels={"number": "0"}).delete()
    api.daemon.stop()
    with contextlib.closing(sqlite3.connect(api.daemon.state_dir / "mayfly.db")) as db, db:
        own = {
            "id": "printf('%020d', n)",
            "settings": "json_set(settings, '$.labels.number', '' || n)",
        }
        names = [row[1] for row in db.execute("PRAGMA table_info(sessions)") if row[1] != "number"]
        db.execute(
            "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers LIMIT 10000)"
            f" INSERT INTO sessions ({', '.join(names)})"
            f" SELECT {', '.join(own.get(name, name) for name in names)} FROM sessions, numbers"
        )
    api.daemon.start()

    found = browse(api, "manySessions")

    assert (found["rows"], found["found"]) == (50, 1)
    assert all("limit=50" in url for url in found["asked"])


def test_its_looks_leave_a_paused_session_paused(session):
    session.pause()

    look = session.call("GET", "/execs", None, {"Mayfly-Resume": "false"})

    look.expect_problem(409, "invalid-state", "paused")
    assert session.call("GET", "/readings").status == 200 and session.read()["state"] == "paused"


def test_its_files_have_a_strict_policy_and_need_no_token(api):
    anonymous = {"Authorization": None}
    page = api.call("GET", "/console/sessions/any", None, anonymous).expect(200)
    script = api.call("GET", "/console/console.js", None, anonymous).expect(200)

    assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
    assert api.call("GET", "/console/../../etc/passwd", None, anonymous).body == page.body
    api.call("GET", "/console/console.js", None, {"If-None-Match": script.headers["ETag"]}).expect(
        304
    )
