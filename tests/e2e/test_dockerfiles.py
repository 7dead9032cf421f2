"""Images that are built from a Dockerfile, and images that start a server."""

import random
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from archives import oci_archive, programs, tar_of
from inspection import eventually
from test_images import said, saying, upload

SYSTEM = {**programs("bash", "cat", "cp", "id", "od", "sleep", "tail"), "bin/sh": "/usr/bin/bash"}
DOCKERFILE = """\ufeffFROM {base} AS first
ARG WORD
RUN echo $WORD $RANDOM$RANDOM > /stamp

FROM {base}
COPY --from=first /stamp /stamp
WORKDIR /app
COPY . .
ENV MODE=built
USER 1234
""".replace(
    "\n", "\r\n"
)


@pytest.fixture
def name():
    return f"own-{secrets.token_hex(4)}"


@pytest.fixture
def context(servers, tmp_path):
    base = servers.publish("base", oci_archive(SYSTEM))
    (tmp_path / "Dockerfile").write_text(DOCKERFILE.format(base=base))
    (tmp_path / ".dockerignore").write_text("private\n")
    (tmp_path / "private").write_text("no")
    (tmp_path / "text").write_text("one\n")
    return tmp_path


@pytest.mark.slow
@pytest.mark.heavy
def test_a_dockerfile_is_built_and_its_unchanged_steps_are_cached(api, tenant, name, context):
    def build(*options):
        done = api.command(
            "image", "build", "--tenant", tenant.name, "--build-arg=WORD=hi", *options, context
        )
        assert done.returncode == 0, done.stderr
        return (
            tenant.create(image=name).shell("cat /stamp text; echo $MODE $PWD $UID *").splitlines()
        )

    stamp, *rest = build("-f", context / "Dockerfile", "-t", name)
    assert stamp.startswith("hi ") and rest == ["one", "built /app 1234 Dockerfile text"]

    (context / "text").write_text("two\n")
    assert build("-t", f"{name}:2")[:2] == [stamp, "two"]
    assert "Using cache" in api.command("image", "log", f"{name}@2").stderr
    eventually(lambda: len(tenant.items("/v1/snapshots")) == 1, "the first cache to go")
    cache = {"snapshot": tenant.items("/v1/snapshots")[0]["id"]}
    tenant.call("POST", "/v1/sessions", cache).expect_problem(403, "forbidden", "cache")
    assert {each["image"].split("@")[0] for each in tenant.items("/v1/sessions")} == {name}


@pytest.mark.core
@pytest.mark.slow
def test_a_build_that_cannot_work_says_why_and_leaves_nothing(api, tenant, name, context):
    def complaint(client, *options):
        done = client.command(
            "image", "build", "--tenant", tenant.name, "-t", name, *options, context
        )
        assert done.returncode != 0
        return done.stderr

    assert "letters, digits" in complaint(api, "-t", "a/b")
    assert "image_bytes" in api.tenant(image_bytes=0).command("image", "build", context).stderr
    assert "no file Other" in complaint(api, "-f", "Other")
    assert tenant.audit(kind="session.created") == []

    (context / "Based").write_text("from localhost/cobol:85 as old\n")
    assert 'no "cobol@85"' in complaint(api, "-f", "Based")
    assert "registry.site.test" in complaint(api, "--allow", "other.site.test").split("Error")[-1]
    with open(context / "Dockerfile", "a") as file:
        file.write("RUN echo last $((1 + 1)) words; exit 9\n")
    told = complaint(api)
    assert "last 2 words" in told and 'STEP "RUN echo last' in told and "exit status 9" in told
    assert tenant.items("/v1/sessions") == tenant.items("/v1/snapshots") == []
    assert name not in str(api.items("/v1/images"))


@pytest.mark.core
@pytest.mark.slow
def test_tenants_make_images_of_their_own_within_a_quota(api, tenant, servers, name, tmp_path):
    other = api.tenant(image_bytes=1 << 20)
    (tmp_path / "image.tar").write_bytes(saying("uploaded"))
    pulled = servers.publish("app", saying("pulled"))

    assert tenant.command("image", "import", f"{name}@1", tmp_path / "image.tar").returncode == 0
    assert tenant.command("image", "import", f"{name}@2", pulled).returncode == 0
    assert [said(tenant, each) for each in (f"{name}@1", name)] == ["uploaded", "pulled"]
    assert tenant.command("image", "rollback", name).returncode == 0
    assert said(tenant, name) == "uploaded"

    assert "registry.site.test" in other.command("image", "import", f"{name}@1", pulled).stderr
    root = tar_of({"noise": random.Random(1).randbytes(2 << 20)})
    assert "image_bytes" in upload(other, name, "1", root, source="upload-root")["error"]
    assert upload(other, name, "1", tar_of({"a": b""}), source="upload-root")["state"] == "ready"
    whole = f"{tenant.name}~{name}@1"
    for method, path in ("GET", whole), ("DELETE", whole), ("GET", f"{whole}/log"):
        other.call(method, f"/v1/images/{path}").expect(404)
    other.call("POST", "/v1/sessions", {"image": whole}).expect(400)
    other.call("DELETE", "/v1/images/shell/publish").expect_problem(403, "forbidden", "own")
    for fields in {"source": "oci-archive:/etc/passwd"}, {"source": "upload-root", "pool": True}:
        other.call("POST", "/v1/images", {"name": name, "version": "3", **fields}).expect(403)
    assert api.call("GET", f"/v1/images/{whole}").json["tenant"] == tenant.name


@pytest.mark.core
def test_uploads_that_begin_together_count_against_their_tenants_limit(tenant, name):
    def begin(version):
        wanted = {"name": name, "version": str(version), "source": "upload-root"}
        return tenant.call("POST", "/v1/images", wanted).status

    with ThreadPoolExecutor(12) as threads:
        statuses = list(threads.map(begin, range(12)))

    assert sorted(statuses) == [202] * 2 + [429] * 10
    for version in [index for index, status in enumerate(statuses) if status == 202]:
        tenant.call("DELETE", f"/v1/images/{name}@{version}").expect(204)


@pytest.mark.core
def test_a_tenants_own_image_is_no_base_for_one_that_all_may_use(own_daemon, name, tmp_path):
    api = own_daemon()
    planted = upload(
        api.with_token(tenants=["default"]), name, "1", tar_of({"a": b""}), source="upload-root"
    )
    assert planted["state"] == "ready"
    (tmp_path / "Dockerfile").write_text(f"FROM localhost/{name}\n")

    assert "without a tenant" in api.command("image", "build", "-t", "all", tmp_path).stderr


@pytest.mark.core
def test_a_builder_is_out_of_its_tenants_reach_and_ends_with_its_image(api, tenant, name):
    wanted = {"name": name, "version": "1", "source": "dockerfile", "tenant": tenant.name}
    api.call("POST", "/v1/images", wanted).expect(202)

    (builder,) = api.items("/v1/sessions")
    assert builder["purpose"] == "build" and tenant.items("/v1/sessions") == []
    tenant.call("POST", f"/v1/sessions/{builder['id']}/exec", {"command": "true"}).expect(404)
    tenant.call("PUT", f"/v1/images/{name}@1/archive", tar_of({})).expect(404)
    api.call("DELETE", f"/v1/images/{name}@1").expect(204)
    eventually(lambda: api.items("/v1/sessions") == [], "the builder to end")


@pytest.mark.heavy
def test_a_session_begins_with_its_images_server_ready(api, name):
    start = "sleep 1; cp /text /served; echo $$ > /pid; while :; do sleep 100; done"
    archive = oci_archive({**SYSTEM, "text": b"first", "usr/bin/sh": "bash"})
    assert upload(api, name, "1", archive, start=start, ready="test -s /pid")["state"] == "ready"
    look = "kill -0 $(cat /pid) && cat /served"

    session = api.create(image=name, size="tiny")
    assert session.shell(look) == session.fork(1)[0].shell(look) == "first"
    session.shell("echo -n second > /text; : > /pid")
    assert api.create(snapshot=session.snapshot()["id"]).shell(look) == "second"
    session.call("POST", "/restart").expect(200)
    assert session.shell(look) == "second"


@pytest.mark.core
def test_a_start_command_that_fails_is_the_creates_error(api, name):
    archive = oci_archive({**SYSTEM, "usr/bin/sh": "bash"})
    upload(api, name, "1", archive, start="echo no database; exit 3", ready="false")
    alone = {"name": name, "version": "2", "source": "upload", "ready": "true"}

    refused = api.call("POST", "/v1/sessions", {"image": name})

    refused.expect_problem(400, "invalid-request", "has exited with 3: no database")
    api.call("POST", "/v1/images", alone).expect_problem(400, "invalid-request", '"start"')


@pytest.mark.core
def test_a_path_can_extend_the_one_beneath_it(api):
    session = api.create(env={"PATH": "/first:$PATH"})
    usual = api.create().shell("echo -n $PATH")

    assert session.shell("echo -n $PATH", env={"PATH": "${PATH}:/last"}) == f"/first:{usual}:/last"
    assert session.value("import os; os.environ['PATH']", env={"PATH": "$PATH:/a"}) == repr(
        f"/first:{usual}:/a"
    )
