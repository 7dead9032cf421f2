import e2b
import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_e2b import E2BSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests
from support import follow_the_docs

CALLS = [
    ("write_file", {"file_path": "/home/user/app/sum.py", "content": "print(6 * 9)"}),
    ("edit_file", {"file_path": "/home/user/app/sum.py", "old_string": "9", "new_string": "7"}),
    ("execute", {"command": "python3 /home/user/app/sum.py"}),
]


class Scripted(GenericFakeChatModel):
    """It makes each call, and then repeats what the last has said."""

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        done = sum(each.type == "tool" for each in messages)
        calls = [dict(name=name, args=args, id=name) for name, args in CALLS[done : done + 1]]
        self.messages = iter([AIMessage("" if calls else messages[-1].text, tool_calls=calls)])
        return super()._generate(messages, **options)


def test_the_main_story():
    assert follow_the_docs("Deep Agents", Scripted(messages=iter([])))["answer"].startswith("42\n")


class TestConformance(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with e2b.Sandbox.create(timeout=3000) as made:
            yield E2BSandbox(sandbox=made)
