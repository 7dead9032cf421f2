"""What is written after an exec has ended, or between cells."""

import pytest
from client import output_of
from inspection import eventually

AFTER_GO = "until [ -e go ]; do sleep 0.1; done; {}; touch done"
LATE_BYTES_MAX = 256 << 10


def let_it_write(session):
    session.file("PUT", "go", b"").expect(201)
    eventually(lambda: session.file("GET", "done").status == 200, "the late output")


def test_a_childs_output_comes_from_the_execs_events(api):
    session = api.create(image="shell")
    child = AFTER_GO.format("echo late; echo later >&2")
    first = list(session.stream(command=f"({child}) & echo early"))
    path = f"/execs/{first[0].data['exec_id']}"

    let_it_write(session)

    rest = list(session.attach(path, after=first[-1].id))
    assert [each.name for each in rest] == ["stdout", "stderr", "exit"]
    assert output_of(first + rest) == b"early\nlate\n" and rest[0].id > first[-1].id
    whole = session.wait(path)
    assert (whole["stdout"], whole["stderr"]) == ("early\nlate\n", "later\n")
    assert not whole["truncated"]


@pytest.mark.core
def test_of_a_flood_the_end_is_kept(api):
    session = api.create(image="shell")
    result = session.exec(command=f"({AFTER_GO.format('seq 200000')}) &")

    let_it_write(session)

    whole = session.wait(f"/execs/{result['exec_id']}")
    assert whole["truncated"] and whole["stdout"].endswith("199999\n200000\n")
    assert len(whole["stdout"]) == LATE_BYTES_MAX


@pytest.mark.parametrize(
    "language, start, then",
    [
        (
            "python",
            "import os, threading\n"
            "def work():\n"
            f"    os.system({AFTER_GO.format('true')[:-12]!r})\n"
            "    print('late')\n"
            "    open('done', 'w')\n"
            "threading.Thread(target=work).start()",
            "print('next')",
        ),
        ("bash", f"({AFTER_GO.format('echo late')}) &", "echo next"),
    ],
    ids=["thread", "child"],
)
def test_what_is_written_between_cells_comes_with_the_next(session, language, start, then):
    assert session.cell(start, language)["stdout"] == ""

    let_it_write(session)

    assert session.cell(then, language)["stdout"] == "late\nnext\n"
    assert session.cell(then, language)["stdout"] == "next\n"
