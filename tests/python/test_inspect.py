import pytest
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.util._sandbox.self_check import *  # noqa: F401, F403
from inspect_sandboxes.e2b._e2b import E2BSandboxEnvironment
from support import follow_the_docs

AS_ROOT = "the integration reads and writes as root"
BEYOND_THE_INTEGRATION = {
    "test_read_file_not_allowed": AS_ROOT,
    "test_write_text_file_without_permissions": AS_ROOT,
    "test_write_binary_file_without_permissions": AS_ROOT,
    "test_read_file_as_user": "the integration takes no user for a file",
    "test_write_file_as_user": "the integration takes no user for a file",
    "test_exec_permission_error": "the integration makes no exception of bash's exit code 126",
    "test_exec_as_nonexistent_user": "the integration lets the SDK's exception through",
    "test_exec_timeout_not_raised_on_fast_signal_death": "to E2B's SDKs, any signal is -1",
}


@pytest.fixture(scope="module")
async def shared():
    await E2BSandboxEnvironment.task_init("checks", None)
    made = await E2BSandboxEnvironment.sample_init("checks", None, {})
    yield made["default"]
    await E2BSandboxEnvironment.sample_cleanup("checks", None, made, False)


@pytest.fixture
def sandbox_env(request, shared):
    if reason := BEYOND_THE_INTEGRATION.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    return shared


def test_the_main_story():
    def script(messages, *unused):
        if messages[-1].role == "tool":
            return ModelOutput.from_content("mockllm", messages[-1].text)
        return ModelOutput.for_tool_call("mockllm", "bash", {"command": "echo $((6 * 7))"})

    log = follow_the_docs("Inspect", get_model("mockllm/model", custom_outputs=script))["log"]

    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
