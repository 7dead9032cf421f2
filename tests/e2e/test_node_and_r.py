"""JavaScript and R cells."""

import base64

import pytest
from inspection import clones_differ

CSV = b"region,units\nnorth,10\nsouth,5\nnorth,7\n"
NPM = "npm install --registry https://npm.site.test/npm greeting"


@pytest.mark.slow
@pytest.mark.heavy
def test_a_story_in_node_and_twenty_clones(api, repeats, host):
    session = api.create(image="node", size="tiny")
    session.file("PUT", "sales.csv", CSV).expect(201)

    def cell(code, **fields):
        return session.cell(code, "javascript", **fields)

    cell(
        """import {readFile} from 'fs/promises';
        const rows = (await readFile('sales.csv', 'utf8')).trim().split('\\n').slice(1)"""
    )
    totals = cell(
        """const totals = {};
        for (const [region, units] of rows.map(row => row.split(',')))
            totals[region] = (totals[region] ?? 0) + Number(units);
        totals"""
    )
    chart = cell("display(`<svg><rect height='${totals.north}'/></svg>`, 'image/svg+xml')")
    stopped = session.exec(code="for (;;);", language="javascript", timeout_s=host.slowness)
    saved = cell("require('fs').writeFileSync('a.json', JSON.stringify(totals))", artifacts=True)

    assert totals["results"] == [{"text/plain": "{ north: 17, south: 5 }"}]
    assert chart["results"][0]["image/svg+xml"] == "<svg><rect height='17'/></svg>"
    assert stopped["timed_out"] and "context_restarted" not in stopped
    assert saved["artifacts"] == [{"path": "a.json", "size": 22}]
    assert session.file("GET", "a.json").json == {"north": 17, "south": 5}

    code = """console.log(Math.random(), require('crypto').randomUUID(),
                          require('crypto').randomBytes(8).toString('hex'))"""
    clones_differ(api, repeats(20), "node", "javascript", code, 3)


@pytest.mark.core
def test_javascripts_ways(api):
    session = api.create(image="node")

    def run(code, **fields):
        return session.exec(code=code, language="javascript", **fields)

    session.file("PUT", "own.mjs", b"export default 1; export const two = 2").expect(201)
    run("const a = 1; class K {}")
    thrown = run("const a = 2;\nfunction f() { throw new RangeError('雪') }\nf()")
    loaded = run("import one, * as all from './own.mjs'; [one, all.two, (await import('os')).EOL]")
    waited = run("await new Promise(() => {})", timeout_s=1)
    mixed = run("console.log(1); require('child_process').execSync('echo 2', {stdio: [0, 1]}); 3")

    assert (thrown["error"]["name"], thrown["error"]["value"]) == ("RangeError", "雪")
    assert "cell-" in thrown["error"]["traceback"] and "mayfly" not in thrown["error"]["traceback"]
    assert loaded["results"] == [{"text/plain": r"[ 1, 2, '\n' ]"}]
    assert waited["timed_out"] and session.value("a", "javascript") == "2"
    assert (mixed["stdout"], mixed["results"]) == ("1\n2\n", [{"text/plain": "3"}])
    assert run("1 +")["error"]["name"] == "SyntaxError" and run("throw 1")["exit_code"] == 1
    assert (run("console.log('x'.repeat(1e6))")["stdout"] == "x" * 10**6 + "\n") is True
    assert session.value("Promise.resolve(10n)", "javascript") == "10n"
    read = "let text = ''; for await (const piece of process.stdin) text += piece; text"
    assert [session.value(read, "javascript", stdin=text) for text in "ab"] == ["'a'", "'b'"]


@pytest.mark.core
@pytest.mark.slow
def test_npm_installs_where_it_is_allowed_and_the_package_then_loads(tenant):
    session = tenant.allowing("npm.site.test", image="node")
    session.shell("mkdir node_modules")
    missing = session.exec(code="require('greeting')", language="javascript")

    refused = session.exec(command=NPM.replace("npm.site", "off"))
    session.shell(f"{NPM} && {NPM} --global && test -d ~/.local/lib/node_modules/greeting")

    assert "Cannot find" in missing["error"]["value"]
    assert refused["exit_code"] == 1 and "ENOTFOUND" in refused["stderr"]
    assert session.value("require('greeting')", "javascript") == "'hello from npm'"
    assert session.value("import text from 'greeting'; text", "javascript") == "'hello from npm'"


@pytest.mark.slow
@pytest.mark.heavy
def test_a_story_in_r_and_twenty_clones(api, repeats, host):
    session = api.create(image="r", size="tiny")
    session.file("PUT", "sales.csv", CSV).expect(201)

    session.cell('sales <- read.csv("sales.csv")', "r")
    (table,) = session.cell("(totals <- aggregate(units ~ region, sales, sum))", "r")["results"]
    (chart,) = session.cell("barplot(totals$units, names.arg = totals$region)", "r")["results"]
    stopped = session.exec(code="repeat {}", language="r", timeout_s=host.slowness)
    saved = session.cell('write.csv(totals, "totals.csv", row.names = FALSE)', "r", artifacts=True)

    assert "north    17" in table["text/plain"] and "<td>north</td><td>17" in table["text/html"]
    png = base64.b64decode(chart["image/png"], validate=True)
    assert png.startswith(b"\x89PNG") and png.endswith(b"IEND\xaeB`\x82")
    assert stopped["timed_out"] and "context_restarted" not in stopped
    assert [each["path"] for each in saved["artifacts"]] == ["totals.csv"]
    assert b'"north",17' in session.file("GET", "totals.csv").body

    clones_differ(
        api, repeats(20), "r", "r", "cat(format(runif(1), digits = 15), sample(1e9, 1))", 2
    )


@pytest.mark.core
def test_rs_ways(api):
    session = api.create(image="r", env={"A": "a=\nb"})

    failed = session.exec(code='x <- 1; f <- function() stop("雪\\"\\t"); f()', language="r")
    shown = session.cell('1; warning("mind"); system("echo child"); x + 1', "r")
    plotted = session.cell("ggplot2::ggplot(cars, ggplot2::aes(speed)) + ggplot2::geom_bar()", "r")

    assert (failed["error"]["name"], failed["error"]["value"]) == ("simpleError", '雪"\t')
    assert failed["error"]["traceback"].splitlines()[1] == "1. f()"
    assert (shown["stdout"], shown["results"]) == ("[1] 1\nchild\n", [{"text/plain": "[1] 2"}])
    assert "mind" in shown["stderr"]
    assert [sorted(bundle) for bundle in plotted["results"]] == [["image/png", "text/plain"]]
    assert session.value('Sys.getenv("A")', "r") == '[1] "a=\\nb"'
    own = 'print.own <- function(x, ...) cat("mine"); structure(1, class = "own")'
    assert session.value(own, "r") == "mine"
    assert "unexpected" in session.exec(code="1 +* 2", language="r")["error"]["value"]
