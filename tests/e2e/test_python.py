"""Python cells, and contexts, which are the same for every language."""

import re
import struct
import subprocess
import zipfile

import pytest
from client import output_of
from harness.shell import CHECKOUT
from inspection import clones_differ, eventually

SPIN = "while True: pass"


def test_cells_share_their_variables_and_give_their_last_value(api):
    api.daemon.wait_for_pools()
    session = api.create()
    session.file("PUT", "helper.py", b"N = 21").expect(201)
    assert [each["name"] for each in session.call("GET", "/contexts").json["items"]] == ["python"]

    first = session.cell("import helper\nprint(__name__)\nx = helper.N\nx * 2")

    assert (first["stdout"], first["results"]) == ("__main__\n", [{"text/plain": "42"}])
    assert session.value("import asyncio\nawait asyncio.sleep(0, x + _)") == "63"
    assert session.cell("x;")["results"] == session.cell("None")["results"] == []
    assert "context_restarted" not in first
    session.try_exec(code="1", language="r").expect_problem(400, "invalid-request", "interpreter")


@pytest.mark.core
def test_an_exception_is_structured_and_loses_nothing(session):
    result = session.exec(code="kept = 1\ndef f():\n    raise KeyError('雪')\nf()")

    error = result["error"]
    assert (result["exit_code"], error["name"], error["value"]) == (1, "KeyError", "'雪'")
    assert "raise KeyError('雪')" in error["traceback"] and "mayfly" not in error["traceback"]
    assert session.exec(code="1 +")["error"]["name"] == "SyntaxError"
    assert session.exec(code="exit(4)")["exit_code"] == 4
    assert session.value("kept") == "1"
    assert "KeyError" in session.value("import inspect; inspect.getsource(f)")


def test_all_output_is_caught_in_order(session):
    code = """
import ctypes, os
print("python")
os.system("echo child")
ctypes.CDLL(None).printf(b"library\\n")
display(1)
print("after")
2
"""
    events = list(session.stream(code=code))

    names = [event.name for event in events]
    first_result = names.index("result")
    assert output_of(events[:first_result]) == b"python\nchild\nlibrary\n"
    assert output_of(events[first_result:]) == b"after\n" and names[-2:] == ["result", "exit"]


@pytest.mark.core
def test_ipythons_syntax(session):
    code = """
word = "it"
text = '''
!not a command
'''
for n in range(2):
    !echo {n} $word "it's" ${HOME}
lines = !printf 'a\\nb\\n'
%matplotlib inline
%cd /tmp
%env A=b
rest = (7
        % 4)
lines, text, rest
"""
    result = session.cell(code)

    assert result["stdout"] == "0 it it's /home/user\n1 it it's /home/user\n"
    assert result["results"] == [{"text/plain": r"(['a', 'b'], '\n!not a command\n', 3)"}]
    assert session.cell("%%bash\necho $A\npwd")["stdout"] == "b\n/tmp\n"
    assert session.exec(code="%nothing")["error"]["name"] == "UsageError"


@pytest.mark.core
def test_a_package_that_is_installed_in_a_cell_imports_there(tenant):
    session = tenant.allowing("pypi.site.test", image="python")
    assert session.exec(code="import greeting")["error"]["name"] == "ModuleNotFoundError"

    install = "%pip install -q -i https://pypi.site.test/simple greeting"

    assert session.value(f"{install}\nimport greeting\ngreeting.TEXT") == "'hello from a wheel'"
    session.shell("echo N = 4 > /tmp/edited.py; echo /tmp > $(python3 -m site --user-site)/a.pth")
    assert session.value("import edited\nedited.N") == "4"


@pytest.mark.heavy
def test_a_cell_that_times_out_is_interrupted_and_keeps_its_state(session, host):
    session.cell("import asyncio, os, signal; x = 7")

    for code in SPIN, "!sleep 100", "await asyncio.sleep(100)":
        result = session.exec(code=code, timeout_s=host.slowness)
        assert result["timed_out"] and result["error"]["name"] == "KeyboardInterrupt"
        assert "context_restarted" not in result and session.value("x") == "7"
    assert session.exec(command="pgrep sleep")["exit_code"] == 1

    deaf = session.exec(code=f"signal.signal(2, signal.SIG_IGN)\n{SPIN}", timeout_s=1)
    assert (deaf["timed_out"], deaf["context_restarted"], deaf["signal"]) == (True, True, "KILL")
    assert session.exec(code="x")["error"]["name"] == "NameError"


def test_a_crashed_interpreter_is_reported_and_replaced(session):
    crash = session.exec(code="import os; print('last words'); os.abort()")

    assert (crash["signal"], crash["context_restarted"]) == ("ABRT", True)
    assert crash["stdout"] == "last words\n"
    fresh = session.cell("x = 1")
    assert "context_restarted" not in fresh
    session.shell(f"kill -KILL {fresh['pid']}; while kill -0 {fresh['pid']}; do :; done")
    assert session.cell("1")["context_restarted"]


def test_a_cell_has_the_sessions_surroundings_and_its_own(api):
    session = api.create(env={"A": "session's"}, cwd="/tmp")
    look = "import os, sys; os.getenv('A'), os.getenv('B'), os.getcwd(), sys.stdin.read(2)"

    assert session.value(look) == """("session's", None, '/tmp', '')"""
    assert session.value(look, env={"B": "b"}, cwd="/usr", stdin="input") == (
        """("session's", 'b', '/usr', 'in')"""
    )
    assert session.value(look) == """("session's", None, '/tmp', '')"""
    session.cell("os.chdir('/etc'); os.environ['A'] = 'mine'")
    assert session.value(look) == "('mine', None, '/etc', '')"
    assert session.value(look, env={"A": "session's"}, cwd="/tmp") == (
        """("session's", None, '/tmp', '')"""
    )
    session.try_exec(code="1", cwd="/no").expect_problem(400, "invalid-request", "/no")


@pytest.mark.core
def test_an_interpreter_starts_afresh_for_another_user_or_an_early_variable(api):
    api.daemon.wait_for_pools()
    session, roots = api.create(env={"PYTHONPATH": "/opt/mine"}), api.create(user="root")

    assert session.value("import sys; '/opt/mine' in sys.path") == "True"
    assert session.value("import os; os.getuid()", user="root") == "0"
    assert roots.value("import os; os.getuid()") == "0"


@pytest.mark.core
def test_contexts_are_separate_and_can_be_listed_restarted_and_deleted(session):
    session.cell("x = 'default'"), session.cell("x = 'other'", context="other")
    session.cell("x=shell", "bash", context="sh")

    assert session.value("x") == "'default'" and session.value("x", context="other") == "'other'"
    assert session.cell("echo $x", context="sh")["stdout"] == "shell\n"
    session.try_exec(code="1", language="bash", context="other").expect(400)
    listed = session.call("GET", "/contexts").json["items"]
    assert [(each["name"], each["language"], each["state"]) for each in listed] == [
        ("python", "python", "idle"),
        ("other", "python", "idle"),
        ("sh", "bash", "idle"),
    ]

    running, waiting = (session.start(code=SPIN, context="other") for _ in range(2))
    assert session.call("GET", "/contexts/other").json["state"] == "busy"
    session.call("POST", "/contexts/other/restart").expect(204)
    assert all(session.wait(path)["context_restarted"] for path in (running, waiting))
    assert session.exec(code="x", context="other")["error"]["name"] == "NameError"
    session.call("DELETE", "/contexts/other").expect(204)
    session.call("GET", "/contexts/other").expect_problem(404, "not-found")
    assert session.value("x") == "'default'"
    session.call("DELETE", "/contexts").expect(204)
    eventually(lambda: session.exec(argv=["pgrep", "-f", "drivers"])["exit_code"] == 1, "their end")


@pytest.mark.core
def test_cells_in_one_context_take_turns(session):
    first = session.start(code="order = [input()]", stdin_open=True)
    second, dropped, third = (session.start(code=f"order.append({n})") for n in (2, 0, 3))
    impatient = session.exec(code="order.append(0)", timeout_s=0.2)

    session.call("POST", f"{dropped}/signal", {"signal": "INT"}).expect(204)
    session.call("POST", f"{first}/stdin", b"1\n").expect(204)

    assert impatient["timed_out"] and session.value("order") == "['1', 2, 3]"
    assert [session.wait(each)["exit_code"] for each in (second, dropped, third)] == [0, 130, 0]


@pytest.mark.core
@pytest.mark.slow
def test_results_past_their_limits_are_left_out_and_the_error_is_kept(session):
    flood = session.exec(code="for _ in range(7000): display(1)\n1 / 0")
    line = """import os; os.write(3, b'{"result": {"data": {"a": "%s"}}}\\n' % (b'x' * 5000000))"""
    html = "class A:\n    def _repr_html_(self): return 'x' * size\nA()"

    assert 5000 < len(flood["results"]) < 7000 and flood["truncated"]
    assert flood["error"]["name"] == "ZeroDivisionError"
    assert session.cell(line)["truncated"]
    assert len(session.cell(f"size = 2900000\n{html}")["results"][0]["text/html"]) == 2900000
    assert "left out" in session.cell(f"size = 3100000\n{html}")["stderr"]


def test_bash_cells_share_one_shell(api, host):
    session = api.create(image="shell")
    session.cell("x=1; f() { echo $((x++)); }; cd /tmp; exec 3> /dev/null", "Bash")

    stopped = session.exec(
        code="g() { while :; do sleep 9; done; echo no; }; g; echo no",
        language="bash",
        timeout_s=host.slowness,
    )

    assert (stopped["timed_out"], stopped["exit_code"], stopped["stdout"]) == (True, 130, "")
    assert session.cell("f; f; pwd; cat", "bash", stdin="in")["stdout"] == "1\n2\n/tmp\nin"
    assert session.exec(code="(exit 5)", language="bash")["exit_code"] == 5
    session.cell("set -e", "bash"), session.cell("false; true", "bash")
    assert session.exec(code="true", language="bash", cwd="/root")["exit_code"] == 1
    left = session.exec(code="exit 3", language="bash")
    assert (left["exit_code"], left["context_restarted"]) == (3, True)


@pytest.mark.slow
@pytest.mark.heavy
def test_the_data_analysis_story_and_twenty_clones(api, repeats, tmp_path):
    """Both need the same base snapshot, which takes long to build."""
    environment = {"MAYFLY_URL": api.daemon.url, "MAYFLY_TOKEN": api.daemon.token}

    done = subprocess.run(
        [CHECKOUT / "docs/examples/analysis.sh"], cwd=tmp_path, env=environment, capture_output=True
    )

    assert done.returncode == 0, done.stderr
    assert re.search(rb"north +17\nsouth +5", done.stdout) and b"<table" in done.stdout
    assert b'[{"path":"totals.xlsx","size":' in done.stdout
    chart = (tmp_path / "chart.png").read_bytes()
    assert chart.startswith(b"\x89PNG") and min(struct.unpack("!II", chart[16:24])) > 300
    with zipfile.ZipFile(tmp_path / "totals.xlsx") as workbook:
        sheets = b"".join(map(workbook.read, workbook.namelist()))
    assert b"north" in sheets and b"<v>17</v>" in sheets

    code = "import numpy, random, ssl, uuid\n"
    code += "print(random.random(), numpy.random.rand(), uuid.uuid4(), ssl.RAND_bytes(8).hex())"
    clones_differ(api, repeats(20), "python-ds", "python", code, 4)


@pytest.mark.core
def test_the_first_chart_finds_the_fonts_listed(own_daemon):
    session = own_daemon("[pool]\nmax = 0\n").create(image="python-ds")
    code = "import logging; logging.basicConfig(level='INFO'); import matplotlib.font_manager"

    assert session.shell(f'python -c "{code}" 2>&1') == ""
    assert "generated new" in session.shell(f'rm -r ~/.cache/matplotlib; python -c "{code}" 2>&1')


@pytest.mark.parametrize("env", [{}, {"PYTHONPATH": "/workspace"}], ids=["folder", "PYTHONPATH"])
def test_a_projects_files_shadow_nothing_that_the_driver_imports(api, env):
    session = api.create(env=env)
    for name in "traceback token ast linecache json asyncio subprocess tokenize own".split():
        session.file("PUT", f"{name}.py", b"mine = True\n").expect(201)

    for context in None, "new":
        failed = session.exec(code="kept = 1\n{}['key']", context=context)

        assert failed["error"]["name"] == "KeyError" and "['key']" in failed["error"]["traceback"]
        assert session.value("import own; kept, own.mine", context=context) == "(1, True)"
        assert session.cell("!echo shell", context=context)["stdout"] == "shell\n"


@pytest.mark.core
def test_a_cell_that_is_indented_as_a_whole_runs(session):
    assert session.value("\n        if True:\n            a = 2\n        a * 3\n") == "6"


@pytest.mark.parametrize("given_to", ["session", "exec"])
def test_a_time_zone_holds_in_commands_and_cells(api, given_to):
    env = {given_to: {"TZ": "Asia/Kolkata"}}
    session = api.create(env=env.get("session"))
    cell = "import time; time.strftime('%H:%M', time.localtime(0))"

    assert session.shell("date -d @0 +%H:%M", env=env.get("exec")) == "05:30\n"
    assert session.value(cell, env=env.get("exec")) == "'05:30'"


@pytest.mark.core
@pytest.mark.slow
def test_an_interpreter_that_was_started_ahead_sees_the_sessions_variables(api):
    env = {"TMPDIR": "/var/tmp", "MPLBACKEND": "svg", "PANDAS_COPY_ON_WRITE": "1", "LANG": "C"}
    code = (
        "import locale, matplotlib, pandas, tempfile\n"
        "tempfile.gettempdir(), matplotlib.rcParams['backend'], locale.setlocale(locale.LC_CTYPE),"
        " pandas.options.mode.copy_on_write"
    )
    for name, value in env.items():
        session = api.create(image="python-ds", env={name: value})

        assert session.value(code) == session.value(code, context="fresh"), name


@pytest.mark.core
def test_a_cell_that_times_out_before_its_turn_says_that_it_never_ran(session):
    session.start(code="import time; time.sleep(100)")

    result = session.exec(code="open('ran', 'w')", timeout_s=0.5)

    assert result["not_run"] and result["timed_out"] and result["signal"] is None
    assert (result["exit_code"], result["error"]["name"]) == (1, "CellNotRun")
    assert "never ran" in result["error"]["value"]
    eventually(lambda: session.audit(kind="exec.exited"), "its record")
    assert session.audit(kind="exec.exited")[0]["not_run"]
