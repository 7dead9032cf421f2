"""Python's clients, ours and others', as tests/python drives them; and our TypeScript client."""

import json
import re
import subprocess
import sys

import pytest
from harness import clients
from harness.shell import CHECKOUT
from test_guides import bash
from test_sdks import Sandbox, drive, small_base, with_a_domain

MAIN_STORY = "the_main_story"
FRAMEWORKS = ["deep_agents", "smolagents", "harbor", "inspect"]


@pytest.fixture
def run(isolation, servers, tmp_path, full_counts):
    def run_tests(packages, tenant, name, only="", admin=None, **variables):
        environment = tenant.environment() | {
            "ISOLATION": isolation,
            "HOME": str(tmp_path),
            "PYTHONPATH": str(clients.python_client()),
            "PYTHONPYCACHEPREFIX": str(clients.BYTECODE),
            "BASE": small_base(servers),
            "NARROW_TOKEN": admin.tenant(max_concurrent=1).token if admin else "",
            "EXAMPLES": "100" if full_counts else "5",
            "TASKS": "1000" if full_counts else "12",
        }
        command = [clients.python_with(packages), "-m", "pytest", "-k", only, "--durations=5"]
        command += [f"--basetemp={tmp_path}/inner", CHECKOUT / f"tests/python/test_{name}.py"]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=3000,
        )
        for left in tenant.items("/v1/sessions"):
            tenant.adopt(left)
        print(done.stdout[-30_000:], done.stderr[-3000:])
        assert done.returncode == 0

    return run_tests


@pytest.mark.core
@pytest.mark.slow
@pytest.mark.parametrize("packages", ["newest", pytest.param("openai", marks=pytest.mark.thorough)])
def test_e2bs_sdks_over_http(run, tenant, packages):
    run(packages, tenant, "e2b")


@pytest.mark.core
@pytest.mark.slow
@pytest.mark.parametrize("packages", [pytest.param("newest", marks=pytest.mark.thorough), "openai"])
def test_e2bs_sdks_over_tls(run, own_daemon, servers, packages, pytestconfig):
    """Without --thorough, only the calls that reach a sandbox by a name of its own."""
    api, variables = with_a_domain(own_daemon, servers)
    only = "" if pytestconfig.getoption("thorough") else f"{MAIN_STORY} or hosts or the_interpreter"

    run(packages, api.networked_tenant(public_previews=True), "e2b", only, **variables)


@pytest.mark.core
@pytest.mark.slow
@pytest.mark.parametrize("name", ["own_client", "mcp"])
def test_a_python_client(run, api, tenant, name):
    run("newest", tenant, name, admin=api)


def drive_own_client(api, tenant, isolation, folder, only=""):
    page = (CHECKOUT / "docs/using/clients.md").read_text()
    guide = re.search(r"```ts\n(.*?)```", page, re.DOTALL)[1]
    # This Node is too old for that form.
    guide = guide.replace("await using", "const") + "await session[Symbol.asyncDispose]();"
    variables = {"GUIDE": guide, "NARROW_TOKEN": api.tenant(max_concurrent=1).token}
    drive("client", tenant, isolation, folder, clients.typescript_client(), only, **variables)


@pytest.mark.core
@pytest.mark.slow
def test_the_typescript_client(api, tenant, isolation, tmp_path):
    drive_own_client(api, tenant, isolation, tmp_path)


@pytest.mark.kvm
@pytest.mark.amd_too
def test_each_clients_main_story(run, api, tenant, isolation, tmp_path):
    drive_own_client(api, tenant, isolation, tmp_path, "main story")
    run("newest", tenant, "own_client", f"{MAIN_STORY} and async")
    run("newest", tenant, "e2b", f"{MAIN_STORY} and async")
    run("openai", tenant, "e2b", f"{MAIN_STORY} and not async")


@pytest.mark.kvm
@pytest.mark.heavy
def test_what_pythons_clients_need_of_a_guests_kernel(run, api, tenant):
    run("newest", tenant, "e2b", "not async and (files or watch or input or without_memory)")
    run("newest", tenant, "mcp", f"{MAIN_STORY} and auto", admin=api)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["openai_agents", *FRAMEWORKS])
def test_a_framework(run, tenant, isolation, name):
    packages = "frameworks" if name in FRAMEWORKS else "openai"
    if name == "smolagents":
        # An emulated host takes longer over an image's first start than E2B's SDK waits.
        tenant.create(image="python-ds").delete()
    run(packages, tenant, name, MAIN_STORY if isolation == "kvm" else "", HARBOR_TELEMETRY="off")


@pytest.mark.core
@pytest.mark.slow
def test_made_up_requests_get_answers_that_the_description_has(run, own_daemon):
    run("newest", own_daemon(), "contract")


@pytest.mark.core
def test_the_first_lines_for_e2b(api, tmp_path):
    ours = {name: value for name, value in api.environment().items() if "E2B" not in name}
    ours["PATH"] = f"{clients.python_with('newest').parent}:{ours['PATH']}"
    lines = re.search(r"```sh\n(.*?)```", (CHECKOUT / "docs/using/e2b.md").read_text(), re.DOTALL)

    assert bash(lines[1], tmp_path, ours) == "42\n"


@pytest.mark.core
def test_without_sudo_e2bs_calls_write_only_where_the_user_may(api):
    for sudo, status in (True, 200), (False, 403):
        Sandbox(api.tenant(sudo=sudo)).call("POST", "/files?path=/etc/new", b"x").expect(status)


@pytest.mark.core
def test_env_prints_a_key_that_every_sdk_takes(api, tmp_path):
    tenant = api.tenant()
    ours = {name: value for name, value in tenant.environment().items() if "E2B" not in name}
    show = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"

    variables = json.loads(bash(f'eval "$(mayfly env)"; {show}', tmp_path, ours))

    assert tenant.environment().items() <= variables.items()
    key = variables["E2B_API_KEY"]
    for given, status in (key, 200), (key[:-2], 401), (key + "0", 401), ("e2b_" + "61" * 999, 401):
        api.call("GET", "/v2/sandboxes", None, {"Authorization": None, "X-API-Key": given}).expect(
            status
        )
