"""Importing, building, publishing and collecting images."""

import json
import secrets
import subprocess

import pytest
from archives import oci_archive, programs, tar_of
from harness import packages
from harness.host import free_port
from inspection import eventually, host_report

BCRYPT = "perl -e 'print crypt(q(pass), q($2b$04$) . q(.) x 22)'"
SYSTEM = programs("cat", "env", "id", "pwd")
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "aB3dE6gH9" * 4


@pytest.fixture
def name():
    return f"own-{secrets.token_hex(4)}"


def outcome(api, reference):
    def read():
        return api.call("GET", f"/v1/images/{reference}").expect(200).json

    eventually(lambda: read()["state"] != "importing", "the import", timeout_s=300)
    return read()


def upload(api, name, version, archive, **fields):
    body = {"name": name, "version": version, "source": "upload", **fields}
    assert api.call("POST", "/v1/images", body).expect(202).json["state"] == "importing"
    api.call("PUT", f"/v1/images/{name}@{version}/archive", archive).expect(204)
    return outcome(api, f"{name}@{version}")


def saying(text):
    return oci_archive({**SYSTEM, "text": text.encode()})


def said(client, image):
    return client.create(image=image).exec(argv=["cat", "/text"])["stdout"]


@pytest.mark.heavy
def test_an_image_with_neither_python_nor_bash_runs_argv(api, name):
    archive = oci_archive(
        {**SYSTEM, "kept": b"1", "removed": b"1", "etc/hosts": "/nowhere"},
        {".wh.removed": b"", "kept": b"2"},
        User="1234:56",
        WorkingDir="/app",
        Env=["PATH=/usr/bin", "MODE=a=b"],
        Entrypoint=["/missing"],
    )

    image = upload(api, name.upper(), "1", archive)
    assert image["state"] == "ready", image
    session = api.create(image=name, size="tiny")

    assert image["digest"] == session.created["image_digest"]
    outputs = [session.exec(argv=argv)["stdout"] for argv in (["id"], ["pwd"], ["cat", "/kept"])]
    assert outputs == ["uid=1234 gid=56 groups=56\n", "/app\n", "2"]
    assert "MODE=a=b\n" in session.exec(argv=["env"])["stdout"]
    session.call("GET", "/files?path=/removed").expect(404)
    session.file("PUT", "a", b"1").expect(201)
    assert not any(name in pool["image"] for pool in host_report(api)["pools"])

    api.call("DELETE", f"/v1/images/{name}@1").expect(204)
    session.pause(store=True)
    assert session.exec(argv=["cat", "/kept"])["stdout"] == "2"
    api.call("POST", "/v1/sessions", {"image": name}).expect_problem(400, "image-not-approved")
    session.delete()
    left = f"cd {api.daemon.state_dir}; ls -d imported/{session.created['image_id']} bases/{name}*"
    eventually(lambda: not api.daemon.host.run(f"{left} 2>/dev/null || true"), "its files to go")


@pytest.mark.core
def test_versions_are_published_rolled_back_and_collected_with_no_restart(own_daemon, name, host):
    api = own_daemon("[images]\nkeep_unused_days = 0\n")
    upload(api, name, "1", saying("one")), upload(api, name, "2", saying("two"), pool=True)
    upload(api, name, "3", saying("three"), publish=False)
    api.daemon.wait_for_pools()

    assert api.create(image=name).created["start"]["path"] == "pool"
    assert [said(api, name), said(api, f"{name}@3")] == ["two", "three"]
    assert api.command("image", "publish", f"{name}@3").returncode == 0
    assert said(api, name) == "three"
    for _ in range(2):
        assert api.command("image", "rollback", name).returncode == 0
    api.call("POST", "/v1/images", {"name": name, "version": "1", "source": "upload"}).expect(409)
    api.call("POST", "/v1/images", {"name": name, "version": "4", "source": "upload"}).expect(202)
    api.delete_sessions()

    api.daemon.stop("KILL")
    api.daemon.start()
    assert said(api, name) == "one"
    assert "daemon stopped" in outcome(api, f"{name}@4")["error"]
    api.daemon.stop()
    api.daemon.config = api.daemon.config.replace("unused_days = 0", "unused_days = 0.000001")
    api.daemon.start()

    artifacts = f"ls {api.daemon.state_dir}/imported"
    eventually(lambda: len(host.run(artifacts).split()) == 1, "all but the current one to go")
    assert [each["version"] for each in api.items("/v1/images") if each["name"] == name] == ["1"]
    assert api.audit(kind="image.deleted")[0]["actor"] == "system"


@pytest.mark.core
def test_secrets_hold_an_image_back_until_an_admin_waives_them(api, name):
    files = {**SYSTEM, "text": b"", "app/settings.py": f"\nTOKEN = '{TOKEN}'".encode()}

    image = upload(api, name, "1", oci_archive(files, Env=["DB_PASSWORD=hush-hush", "A=b"]))

    assert image["state"] == "failed" and TOKEN not in f"{image}{api.audit(kind='image.failed')}"
    places = [each["place"] for each in image["findings"]]
    assert places == ["env:DB_PASSWORD", "/app/settings.py:2"]
    api.call("POST", "/v1/sessions", {"image": f"{name}@1"}).expect(400)
    assert api.command("image", "waive", f"{name}@1").returncode == 0
    assert said(api, name) == "" and api.audit(kind="image.waived")[-1]["findings"]


@pytest.mark.core
def test_a_tenants_image_is_its_own_and_goes_with_it(api, name):
    upload(api, name, "1", saying("shared"))
    owner, plain, listing = api.tenant(), api.tenant(), api.tenant(images=[name])
    upload(api, name, "2", saying("private"), tenant=owner.name)

    assert [said(each, name) for each in (owner, listing, api)] == ["private", "shared", "shared"]
    plain.call("POST", "/v1/sessions", {"image": name}).expect(400)
    listing.call("POST", "/v1/sessions", {"image": f"{name}@2"}).expect(400)
    assert name not in str(plain.items("/v1/images"))
    api.delete_sessions()
    api.call("DELETE", owner.path).expect(204)
    eventually(lambda: api.call("GET", f"/v1/images/{name}@2").status == 404, "its deletion")


@pytest.mark.core
def test_a_bad_image_fails_with_its_cause_and_reaches_nothing_outside(api, name, host):
    for archive, told in [
        (b"no archive", "skopeo failed"),
        (saying("")[:-20000], "skopeo failed"),
        (oci_archive(SYSTEM, architecture="arm64"), "arm64"),
        (oci_archive(SYSTEM, User="ghost"), "ghost"),
    ]:
        assert told in upload(api, name, "1", archive)["error"]
    escapes = {"link": str(host.scratch), f"link/{name}": b"1", f"../../../{name}": b"1"}
    upload(api, name, "2", oci_archive({**SYSTEM, **escapes}))
    upload(api, name, "3", tar_of(escapes), source="upload-root")
    for source, told in ("oci-archive:/none", "No such file"), ("me:pw@a.test/b", "credentials"):
        body = {"name": name, "version": "4", "source": source}
        api.call("POST", "/v1/images", body).expect_problem(400, "invalid-request", told)

    assert not (host.scratch / name).exists() and not (api.daemon.state_dir / name).exists()
    api.call("DELETE", "/v1/images/shell@2027-01").expect_problem(409, "invalid-state", "built in")


@pytest.mark.core
def test_imports_from_a_registry_and_from_files(api, name, host):
    folder, port = host.scratch / name, free_port()
    folder.mkdir()
    (folder / "image.tar").write_bytes(saying("pulled"))
    (folder / "users").write_text(f"me:{host.run(BCRYPT)}")
    config = {
        "version": "0.1",
        "http": {"addr": f"127.0.0.1:{port}"},
        "storage": {"filesystem": {"rootdirectory": str(folder / "store")}},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "users")}},
    }
    (folder / "config").write_text(json.dumps(config))
    program = packages.unpacked("docker-registry") / "usr/bin/docker-registry"
    remote = f"127.0.0.1:{port}/team/app:1"
    copy = f"skopeo copy -q oci-archive:{folder}/image.tar"

    def pull(version, source, **fields):
        body = {"name": name, "version": version, "source": source, **fields}
        api.call("POST", "/v1/images", body).expect(202)
        return outcome(api, f"{name}@{version}").get("error")

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "serve", folder / "config"], **quiet) as peer:
        try:
            eventually(lambda: host.attempt(f"curl -s 127.0.0.1:{port}")[0] == 0, "the registry")
            host.run(f"{copy} --dest-tls-verify=false --dest-creds me:pass docker://{remote}")
            assert "authentication" in pull("registry", remote)
            assert pull("registry", remote, credentials="me:pass") is None
        finally:
            peer.kill()
    host.run(f"{copy} docker-archive:{folder}/docker.tar; {copy} oci:{folder}/layout:a")
    assert pull("file", f"oci-archive:{folder}/image.tar") is None
    assert pull("layout", f"oci:{folder}/layout:a") is None
    done = api.command("image", "import", f"{name}@docker", folder / "docker.tar")

    assert done.stdout.startswith(f"{name}@docker sha256:"), done.stderr
    assert {said(api, f"{name}@{each}") for each in ("registry", "file", "docker")} == {"pulled"}
    assert "me:pass" not in f"{api.audit()}{outcome(api, f'{name}@registry')}"


@pytest.mark.core
@pytest.mark.slow
def test_an_image_is_built_from_a_recipe(api, tenant, name, tmp_path):
    (tmp_path / "tool").write_text("#!/bin/sh\necho a tool\n")
    (tmp_path / "tool").chmod(0o700)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/other").symlink_to("/usr/local/bin/tool")
    recipe = {
        "name": name,
        "version": "1",
        "from": "python",
        "tenant": tenant.name,
        "allow": ["pypi.site.test"],
        "env": {"PIP_INDEX_URL": "https://pypi.site.test/simple", "PATH": "/opt/own:$PATH"},
        "pip": ["greeting"],
        "copy": {"/usr/local/bin/tool": "tool", "/opt/own": "folder"},
        "run": ["other > /etc/motd", "rm /usr/bin/unzip"],
    }

    def build(**changes):
        (tmp_path / "recipe.json").write_text("\ufeff" + json.dumps({**recipe, **changes}))
        return api.command("image", "build", tmp_path / "recipe.json")

    for mistake, told in [
        ({"pips": []}, '"pips" is unknown'),
        ({"apt": ["jq"]}, 'go in "packages"'),
        ({"version": 1}, '"version" must be a string'),
        ({"name": "a/b", "run": ["exit 9"]}, "letters, digits"),
        ({"run": "echo hi"}, '"run" must be a list of strings'),
    ]:
        assert told in build(**mistake).stderr
    assert "exited with 9" in build(pip=[], run=["exit 9"]).stderr
    done = build()

    assert done.returncode == 0, done.stderr
    assert tenant.items("/v1/sessions") == []
    session = tenant.create(image=name)
    assert session.value("import greeting; greeting.TEXT") == "'hello from a wheel'"
    shown = session.shell("cat /etc/motd; whoami; stat -c %U:%a /workspace /tmp; ! which unzip")
    assert session.shell("other") == "a tool\n"
    assert shown == "a tool\nuser\nuser:755\nroot:1777\n"
