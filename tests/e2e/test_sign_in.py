"""Tokens of an OpenID Connect provider, and links that sign in once."""

import base64
import http.client
import json
import time
import urllib.request
from urllib.parse import urlsplit

import pytest
from client import Api
from inspection import eventually, reload

pytestmark = pytest.mark.core

JOBS = "[grant.jobs]\nprovider = company\nwhen = client_id=job\nrole = tenant\ntenants = {}\n"
ADMIN = {"groups": ["staff", "platform"]}


def identity(api, token):
    return Api(api.daemon, token).call("GET", "/v1/identity")


def open_link(api, code):
    return api.call("POST", "/v1/sign-in", {"code": code}, {"Authorization": None})


def new_link(client):
    return client.call("POST", "/v1/sign-in/links").expect(201).json["code"]


def test_a_job_runs_code_with_its_providers_token(api, provider, reconfigure):
    tenant, other = api.tenant(), api.tenant()
    reconfigure(provider.settings() + JOBS.format(tenant.name))
    job, foreign = Api(api.daemon, provider.token_for_job()), other.create(image="shell")

    done = job.command("run", "--image=shell", "echo", "signed in")

    assert (done.returncode, done.stdout) == (0, "signed in\n"), done.stderr
    who = job.call("GET", "/v1/identity").json
    assert (who["role"], who["tenants"], who["name"]) == ("tenant", [tenant.name], "job")
    assert tenant.audit(kind="session.created")[0]["actor"] == who["id"]

    def subjects():
        return {each["actor"]: each.get("subject") for each in api.audit(kind="signed_in")}

    eventually(lambda: subjects().get(who["id"]) == "job", "the record")
    job.call("GET", foreign.path).expect(404)
    job.call("GET", "/v1/tokens").expect(403)
    as_for_e2b = {"Authorization": None, "X-API-Key": job.environment()["E2B_API_KEY"]}
    assert job.call("GET", "/v2/sandboxes", None, as_for_e2b).expect(200).json == []
    assert job.token not in api.daemon.log_text()

    reconfigure(provider.settings())
    job.call("GET", "/v1/sessions").expect_problem(401, "unauthorized", "no [grant]")


def test_what_a_providers_token_has_made_outlasts_a_restart_but_not_its_grant(
    own_daemon, provider, tmp_path
):
    api = own_daemon(provider.settings() + JOBS.format("default"))
    job, other = Api(api.daemon, provider.token_for_job()), api.tenant().create()
    made = job.call("POST", "/sandboxes", {"templateID": "shell"}).expect(201).json
    session = job.adopt({"id": made["sandboxID"]})
    url = urlsplit(session.call("POST", "/previews", {"port": 8000}).expect(201).json["url"])

    def statuses(of=session):
        headers = {"E2b-Sandbox-Id": of.id, "X-Access-Token": made["envdAccessToken"]}
        visit = http.client.HTTPConnection("127.0.0.1", api.daemon.previews_port)
        visit.request("POST", f"/?{url.query}", headers={"Host": url.netloc})
        files = api.call("GET", "/files?path=/etc/passwd", None, {"Authorization": None, **headers})
        return files.status, visit.getresponse().status

    api.daemon.stop("KILL")
    api.daemon.start()

    assert statuses() == (200, 502) and statuses(other)[0] == 401
    identity(api, made["envdAccessToken"].partition(".")[0]).expect(401)
    (tmp_path / "narrower.conf").write_text("[grant.jobs]\nwhen = client_id=another\n")
    reload(api.daemon, tmp_path / "narrower.conf")
    assert statuses() == (401, 401)


def test_claims_give_roles_and_tenants(api, provider, reconfigure):
    first, second = api.tenant(), api.tenant()
    nested = "[grant.pods]\nprovider = company\nrole = metrics\n"
    reconfigure(provider.settings() + nested + "when = kubernetes.io/namespace=watch*, sub=a\n")
    teams = [f"team-{first.name.upper()}", second.name, "team-", "team-../x"]

    def rights(**claims):
        reply = identity(api, provider.sign(**claims))
        return reply.status == 200 and (reply.json["role"], reply.json["tenants"])

    assert rights(**ADMIN) == rights(key="curve", aud=["x", "console"], **ADMIN) == ("admin", [])
    assert rights(email="a@example.org", groups=teams) == ("tenant", [first.name])
    assert not rights(email="a@example.org", email_verified=False, groups=teams)
    assert not rights(email="a@example.org.test", groups=teams)
    assert not rights(groups=["platforms"]) and not rights(groups={"platform": True})
    pod = Api(api.daemon, provider.sign(**{"kubernetes.io": {"namespace": "watchers"}}))
    pod.call("GET", "/metrics").expect(200)
    pod.call("GET", "/v1/sessions").expect(403)
    assert not rights(sub="b", **{"kubernetes.io": {"namespace": "watchers"}})


def test_a_token_that_is_not_sound_is_refused_with_its_cause(api, provider, reconfigure):
    reconfigure(provider.settings())
    now, (head, _, signature) = int(time.time()), provider.sign().split(".")
    stolen = f"{head}.{provider.sign(**ADMIN).split('.')[1]}.{signature}"
    deep = base64.urlsafe_b64encode(b"[" * 9000).decode()

    for token, cause in [
        (provider.sign(exp=now - 1, **ADMIN), "expired"),
        (provider.sign(exp=None, **ADMIN), "exp and sub"),
        (provider.sign(sub=None, **ADMIN), "exp and sub"),
        (provider.sign(nbf=now + 3600, **ADMIN), "not valid yet"),
        (provider.sign(aud="another", **ADMIN), "audience"),
        (provider.sign(aud=None, **ADMIN), "audience"),
        (provider.sign(iss=f"{provider.issuer}/x", **ADMIN), "issuer"),
        (provider.sign({"alg": "none"}, **ADMIN), "RSA or ECDSA"),
        (provider.sign({"alg": "HS256"}, **ADMIN), "RSA or ECDSA"),
        (provider.sign({"crit": ["b64"]}, **ADMIN), "RSA or ECDSA"),
        (provider.sign(key="other", **ADMIN), "no key"),
        (stolen, "no key"),
        (provider.sign(filler="x" * 13_000, **ADMIN), "16384"),
        (f"{head}.{deep}.{signature}", "not valid"),
        ("ey.", "not valid"),
    ]:
        identity(api, token).expect_problem(401, "unauthorized", cause)

    brief = provider.sign(exp=int(time.time()) + 3, **ADMIN)
    while (reply := identity(api, brief)).status == 200:
        assert time.time() < now + 90
        time.sleep(0.2)
    reply.expect_problem(401, "unauthorized", "expired")


def test_it_follows_new_keys_and_outlasts_an_outage(api, provider, reconfigure):
    reconfigure(provider.settings())
    identity(api, provider.sign(**ADMIN)).expect(200)
    unused, unknown = provider.sign(sub="b", **ADMIN), provider.sign(key="other", **ADMIN)

    provider.close()
    identity(api, unused).expect(200)
    eventually(lambda: identity(api, unknown).status == 503, "another look at its keys")
    identity(api, unknown).expect_problem(503, "sign-in-unavailable", provider.issuer)

    provider.start()
    eventually(lambda: identity(api, provider.sign(**ADMIN)).status == 200, "the new keys")


def test_keys_in_a_file_need_no_provider(api, provider, reconfigure, open_folder):
    with urllib.request.urlopen(f"{provider.issuer}/jwks") as reply:
        text = json.dumps(json.load(reply), indent=1).replace("\n", "\r\n")
    (open_folder / "keys.json").write_text(f"\ufeff{text}")
    token = provider.sign(iss="https://cluster.test")
    provider.close()

    reconfigure(
        "[oidc.cluster]\nissuer = https://cluster.test\naudience = mayfly\n"
        f"keys_file = {open_folder}/keys.json\n"
        "[grant.all]\nprovider = Cluster\nwhen = sub=*\nrole = Tenant\ntenants = default\n"
    )

    assert identity(api, token).expect(200).json["tenants"] == ["default"]


def test_settings_that_would_let_too_many_in_are_refused(api, reconfigure, tmp_path):
    sound = "[oidc.a]\nissuer = https://login.test\naudience = mayfly\n[grant.b]\nprovider = a\n"
    for settings, cause in [
        ("[oidc.a]\nissuer = https://login.test\n", "set audience"),
        ("[oidc.a]\nissuer = http://login.test\naudience = mayfly\n", "https"),
        (f"{sound}role = admin\n", "when must be"),
        (f"{sound}role = tenant\nwhen = sub=*\n", "needs tenants"),
    ]:
        (tmp_path / "unsound.conf").write_text(settings)
        assert cause in reload(api.daemon, tmp_path / "unsound.conf")


def test_a_link_signs_in_once_and_for_no_longer_than_its_token(own_daemon, clock):
    api = own_daemon("[pool]\nmin = 0\n", wrapper=clock.wrapper)
    tenant = api.tenant()
    printed = tenant.command("console").stdout.strip()
    assert printed.startswith(f"{api.daemon.url}/console/#code=")
    code, late = printed.partition("=")[2], new_link(api)

    token = open_link(api, code).expect(201).json["token"]
    admins = open_link(api, new_link(api)).expect(201).json["token"]

    open_link(api, code).expect_problem(401, "unauthorized", "mayfly console")
    identity(api, late).expect(401)
    assert identity(api, token).json["tenants"] == [tenant.name] and tenant.token not in token
    Api(api.daemon, token).call("GET", "/v2/sandboxes").expect(401)
    identity(api, token.replace("mfc_", "mfc_0")).expect(401)
    identity(api, token[:-2] + ("AA" if token[-2:] != "AA" else "BB")).expect(401)
    api.call("DELETE", f"/v1/tokens/{tenant.token_id}").expect(204)
    identity(api, token).expect(401)

    clock.shift(11 * 60)
    open_link(api, late).expect(401)
    renewed = open_link(api, new_link(Api(api.daemon, admins))).expect(201).json["token"]
    api.daemon.stop()
    api.daemon.launch(clock.wrapper)
    api.daemon.wait_until_serving()
    identity(api, admins).expect(200)
    clock.shift(12 * 3600 + 5 * 60)
    identity(api, admins).expect(401)
    identity(api, renewed).expect(401)
