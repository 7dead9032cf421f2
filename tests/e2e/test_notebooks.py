"""Cells as people write them for Jupyter: IPython, TypeScript and Java."""

import base64

import pytest
from harness.shell import CHECKOUT

pytestmark = pytest.mark.core

LIBRARIES = """cv2 docx duckdb lightgbm openpyxl pdfplumber PIL plotly polars pptx pyarrow pypdf
reportlab scipy seaborn sklearn statsmodels.api sympy xlsxwriter""".split()


@pytest.fixture
def notebook(api):
    return api.create(image="python-ds")


def kinds_of(result):
    return [sorted(set(bundle) - {"text/plain"}) for bundle in result["results"]]


def test_ipython_runs_the_cells_of_an_image_that_has_it(notebook):
    assert (
        notebook.value("[name for name in dir() if name in ('io', 'pandas')], len(In)") == "([], 2)"
    )
    assert notebook.value("\n    if True:\n        x = 20\n    x + 1") == "21"
    assert notebook.value("import asyncio\nawait asyncio.sleep(0, _ * 2)") == "42"
    assert notebook.value("asyncio.run(asyncio.sleep(0, x))") == "20"
    assert notebook.cell("x;")["results"] == []
    assert "per loop" in notebook.cell("%timeit -n1 -r1 x + 1")["stdout"]
    assert notebook.cell("%%capture kept\nprint(x)")["stdout"] == ""
    assert notebook.value("kept.stdout") == r"'20\n'"
    shell = notebook.cell("%matplotlib inline\n%load_ext autoreload\n!echo $x; echo no >&2")
    assert (shell["stdout"], shell["stderr"]) == ("20\n", "no\n")
    assert notebook.cell("%%bash\necho in bash")["stdout"] == "in bash\n"
    assert "Docstring" in notebook.value("len?")


def test_ipythons_errors_are_the_cells(notebook, host):
    failed = notebook.exec(code="kept = 1\ndef f():\n    raise KeyError('雪')\nf()")
    stopped = notebook.exec(code="while True: pass", timeout_s=host.slowness)

    error = failed["error"]
    assert (failed["exit_code"], error["name"], failed["stdout"]) == (1, "KeyError", "")
    assert "raise KeyError('雪')" in error["traceback"]
    assert not any(word in error["traceback"] for word in ("mayfly", "IPython", "\x1b"))
    assert stopped["timed_out"] and stopped["error"]["name"] == "KeyboardInterrupt"
    assert notebook.exec(code="1 +")["error"]["name"] == "SyntaxError"
    assert notebook.exec(code="%nothing")["error"]["name"] == "UsageError"
    left = notebook.exec(code="exit(4)")
    assert (left["exit_code"], left["stderr"]) == (4, "")
    notebook.file("PUT", "script.py", b"1 / 0").expect(201)
    assert "ZeroDivisionError" in str(notebook.exec(code="%run script.py"))
    assert notebook.value("kept") == "1"


def test_each_way_to_show_something_gives_a_result(notebook):
    for code, kinds in [
        ("from IPython.display import *; display(HTML('<b>a</b>'))", ["text/html"]),
        ("Markdown('# a')", ["text/markdown"]),
        ("import PIL.Image; PIL.Image.new('RGB', (2, 2)).show()", ["image/jpeg", "image/png"]),
        ("import matplotlib.pyplot as plt; plt.plot([1]);", ["image/png"]),
        ("figure, axes = plt.subplots(); figure", ["image/png"]),
        ("import polars; polars.DataFrame({'a': [1]})", ["text/html"]),
        ("import plotly.express as px; px.bar(y=[1]).show()", ["application/vnd.plotly.v1+json"]),
    ]:
        result = notebook.cell(code)

        assert (kinds_of(result), result["stderr"]) == ([kinds], ""), code


def test_a_chart_has_glyphs_for_the_worlds_scripts(notebook):
    drawn = notebook.cell(
        "import matplotlib.pyplot as plt; plt.title('Жé 雪あ한 ไทย مرحبا'); plt.show()"
    )

    assert "missing" not in drawn["stderr"]
    assert base64.b64decode(drawn["results"][0]["image/png"]).startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_analysts_libraries_import(api):
    session = api.create(image="python-ds", size="medium")

    assert all(session.cell(f"import {name}")["stderr"] == "" for name in LIBRARIES)
    assert session.value("duckdb.sql('select 6 * 7').pl().to_pandas().iat[0, 0].item()") == "42"


def test_typescript(api):
    session = api.create(image="node")
    session.cell(
        "interface P {x: number}\nconst p: P = {x: await Promise.resolve(2)}", "typescript"
    )
    thrown = session.exec(code="type A = 1;\n\nthrow new RangeError('no')", language="typescript")

    shown = session.cell(
        "import {EOL} from 'os'; enum E {A, B}; [p.x as number, E.B, EOL]", "typescript"
    )
    assert (shown["results"], shown["stderr"]) == ([{"text/plain": r"[ 2, 1, '\n' ]"}], "")
    assert "cell-2:3" in thrown["error"]["traceback"]
    assert session.exec(code="let a: = 1", language="typescript")["error"]["name"] == "SyntaxError"


@pytest.mark.slow
def test_java(notebook, host):
    def run(code, **fields):
        return notebook.exec(code=code, language="java", **fields)

    first = run(
        'int twice(int n) { return 2 * n; }\nvar all = List.of(21);\nSystem.out.println("雪");'
    )
    stopped = run("while (true) {}", timeout_s=2 * host.slowness)

    assert (first["stdout"], first["stderr"], first["results"]) == ("雪\n", "", [])
    assert stopped["timed_out"] and "context_restarted" not in stopped
    assert notebook.value("twice(all.get(0)) // the end", "java") == "42"
    error = run('throw new IllegalStateException("a \\"b\\"\\n");')["error"]
    assert (error["name"], error["value"]) == ("java.lang.IllegalStateException", 'a "b"\n')
    assert "cannot find symbol" in run("nothing + 1")["error"]["value"]
    assert run("void f() {")["error"]["name"] == "CompileError"
    assert "first cell" in run("1", cwd="/tmp")["error"]["value"]


@pytest.mark.slow
def test_the_java_driver_passes_javacs_lint(notebook):
    """Here, because the image has a JDK and the host need not."""
    source = (CHECKOUT / "guest-agent/drivers/JavaDriver.java").read_bytes()
    notebook.file("PUT", "JavaDriver.java", source).expect(201)

    assert notebook.shell("javac --release 17 -Xlint:all -Werror JavaDriver.java 2>&1") == ""
