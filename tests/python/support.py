import os
import re
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
HAS_KVM = os.environ["ISOLATION"] == "kvm"
PATIENT = {"request_timeout": 600}


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it has waited in vain"
        time.sleep(0.1)
    return found


def lines_under(page, title, language="python"):
    """The first block of code in that section of the docs."""
    section = (CHECKOUT / page).read_text().partition(f"## {title}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


def follow_the_docs(framework, model):
    """Returns the example's variables."""
    variables = {"model": model, "task": "What is 6 times 7?"}
    exec(lines_under("docs/using/frameworks.md", framework), variables)
    return variables
