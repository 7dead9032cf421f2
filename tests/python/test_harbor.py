import json
import os
import subprocess
import sys
from pathlib import Path

from harbor.agents.base import BaseAgent
from support import lines_under

TASK = {
    "instruction.md": "Multiply the factors in /app/factors, into /app/answer.",
    "task.toml": "[environment]\ncpus = 1\nmemory_mb = 512\nbuild_timeout_sec = 3000\n",
    "environment/Dockerfile": "FROM {base}\nWORKDIR /app\nENV UNIT=kg\nCOPY factors .\n",
    "environment/factors": "6 * 7",
    "tests/test.sh": "#!/bin/bash\ngrep -c 42kg /app/answer > /logs/verifier/reward.txt",
}


class Scripted(BaseAgent):
    @staticmethod
    def name():
        return "scripted"

    def version(self):
        return "1"

    async def setup(self, environment):
        """It needs nothing in the sandbox."""

    async def run(self, instruction, environment, context):
        factors = (await environment.exec("cat factors")).stdout
        await environment.exec(f"echo $(({factors}))$UNIT > answer")


def test_the_main_story(tmp_path):
    for name, text in TASK.items():
        (tmp_path / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "task" / name).write_text(text.format(base=os.environ["BASE"]))
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:/usr/bin",
        "PYTHONPATH": str(Path(__file__).parent),
        "TASKS": "task",
        "AGENT": "test_harbor:Scripted",
    }
    line = lines_under("docs/using/frameworks.md", "Harbor", "sh")

    # The second run finds the template built.
    for folder in "first", "second":
        subprocess.run(
            f"{line.strip()} -o {folder}", shell=True, cwd=tmp_path, env=environment, check=True
        )
        (trial,) = [
            json.loads(each.read_text()) for each in tmp_path.glob(f"{folder}/*/*/result.json")
        ]
        assert trial["exception_info"] is None
        assert trial["verifier_result"]["rewards"] == {"reward": 1}

    listed = subprocess.check_output(["mayfly", "image", "list"], text=True)
    assert listed.count("~") == 1
