"""Images that are built from a Dockerfile, and images that start a server."""

import secrets

import pytest
from archives import oci_archive, programs
from test_images import upload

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
    assert len(tenant.items("/v1/snapshots")) == 1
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
    assert "admin" in complaint(tenant)
    assert "no file Other" in complaint(api, "-f", "Other")
    assert tenant.audit(kind="session.created") == []

    assert "registry.site.test" in complaint(api, "--allow", "other.site.test").split("Error")[-1]
    with open(context / "Dockerfile", "a") as file:
        file.write("RUN echo last $((1 + 1)) words; exit 9\n")
    told = complaint(api)
    assert "last 2 words" in told and 'STEP "RUN echo last' in told and "exit status 9" in told
    assert tenant.items("/v1/sessions") == tenant.items("/v1/snapshots") == []
    api.call("GET", f"/v1/images/{name}").expect(404)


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
