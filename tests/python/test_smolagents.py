from smolagents import ChatMessage, Model
from support import follow_the_docs

CELLS = ["import pandas; total = int(pandas.Series([6] * 7).sum())", "1 / 0"]
# The answer travels in an error's value.
CELLS += ["final_answer([total] * 20_000)"]


class Scripted(Model):
    def __init__(self):
        super().__init__()
        self.cells, self.seen = iter(CELLS), ""

    def generate(self, messages, **options):
        self.seen = str(messages)
        return ChatMessage("assistant", f"<code>\n{next(self.cells)}\n</code>")


def test_the_main_story():
    model = Scripted()

    assert follow_the_docs("smolagents", model)["answer"] == [42] * 20_000
    assert "ZeroDivisionError" in model.seen
