import asyncio
import io
from pathlib import Path

import agents
import pytest
from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.testing import ScriptedModel, assistant_message, function_call
from support import follow_the_docs

agents.set_tracing_disabled(True)


def test_the_main_story():
    commands = [
        {"cmd": "echo 'print(6 * 7)' > sum.py; pwd"},
        {"cmd": "python3 sum.py; tty", "tty": True, "yield_time_ms": 30_000},
    ]
    steps = [[function_call("exec_command", each, call_id=each["cmd"])] for each in commands]
    model = ScriptedModel([*steps, [assistant_message("done")]])

    assert follow_the_docs("OpenAI Agents SDK", model)["answer"] == "done"

    outputs = [each["output"] for each in model.calls[-1].input if "output" in each]
    assert "/workspace" in outputs[0] and "42" in outputs[1] and "/dev/pts/" in outputs[1]


@pytest.mark.parametrize(
    "kind, persistence", [("e2b", "tar"), ("e2b_code_interpreter", "snapshot")]
)
def test_a_workspace_is_saved_and_a_session_resumed(kind, persistence):
    async def work():
        client = E2BSandboxClient()
        options = E2BSandboxClientOptions(
            kind, pause_on_exit=True, workspace_persistence=persistence
        )
        async with await client.create(options=options) as first:
            await first.write(Path("notes/a"), io.BytesIO(b"kept"))
            saved = await first.persist_workspace()
        async with await client.resume(first.state) as second:
            assert second.state.sandbox_id == first.state.sandbox_id
            assert (await second.exec("cat notes/a; rm notes/a")).stdout == b"kept"
            await second.hydrate_workspace(saved)
            assert (await second.read(Path("notes/a"))).read() == b"kept"

    asyncio.run(work())
