import assert from 'node:assert/strict';
import {after, test} from 'node:test';
import * as e2b from '@e2b/code-interpreter';
import {hasKvm, patient, sandboxFor} from './support.mjs';

const sandbox = await e2b.Sandbox.create(patient);
const run = (code, options) => sandbox.runCode(code, {timeoutMs: 300_000, ...options});
after(() => sandbox.kill());

test('the default context is there from the start', async () => {
    assert.equal((await sandbox.listCodeContexts())[0].language, 'python');
});

test('cells keep variables, and tell values from what is displayed', async () => {
    await sandbox.files.write('data.txt', 'é'.repeat(100_000));
    const heard = [];
    const first = await run(
        "import os, sys; x = 41; print(open('data.txt').read()); print('e', file=sys.stderr)",
        {
            onStdout: (message) => heard.push(message.line),
        },
    );
    const second = await run("display('shown'); x + 1");

    assert.equal(heard.join(''), `${'é'.repeat(100_000)}\n`);
    assert.deepEqual(
        [first.logs.stderr.join(''), first.results, first.error],
        ['e\n', [], undefined],
    );
    assert.deepEqual(
        second.results.map((each) => [each.text, each.isMainResult]),
        [
            ['shown', false],
            ['42', true],
        ],
    );
    assert.deepEqual([second.text, second.executionCount], ['42', 2]);
    assert.equal((await run("os.environ['A']", {envs: {A: 'b'}})).text, 'b');
    assert.equal((await run("'A' in os.environ")).text, 'False');
});

test('tables, charts and other formats', async () => {
    const table = await run("import pandas; pandas.DataFrame({'a': [1]})");
    const chart = await run('import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()');
    const bundle = await run(
        "display({'application/json': {'a': [1]}, 'text/csv': 'a,b'}, raw=True)",
    );

    assert.match(table.results[0].html, /<table/);
    assert.equal(Buffer.from(chart.results[0].png, 'base64').toString('latin1', 1, 4), 'PNG');
    assert.deepEqual(
        [bundle.results[0].json, bundle.results[0].extra],
        [{a: [1]}, {'text/csv': 'a,b'}],
    );
});

test('one print is one message', async () => {
    assert.deepEqual((await run("print('a', 1, 'b\\nc')")).logs.stdout, ['a 1 b\nc\n']);
});

test('tables and charts come with their data', async () => {
    const chartOf = async (code) => (await run(`${code}; plt.show()`)).results[0].chart;
    const table = await run("pandas.DataFrame({'a': [1.5, None], 2: ['x', 'y']})");
    const line = await chartOf("plt.plot([1, 2], [3, 4], label='up'); plt.xlabel('Time (s)')");
    const bar = await chartOf(
        "pandas.Series([5, 7], ['n', 's'], name='units').plot.bar(title='T')",
    );

    assert.deepEqual(table.results[0].data, {a: [1.5, null], 2: ['x', 'y']});
    assert.deepEqual([line.type, line.x_unit, line.x_scale], ['line', 's', 'linear']);
    assert.equal(JSON.stringify(line.elements), '[{"label":"up","points":[[1,3],[2,4]]}]');
    assert.deepEqual([bar.type, bar.title], ['bar', 'T']);
    assert.deepEqual(bar.elements[1], {label: 's', group: 'units', value: 7});
    if (hasKvm) return;
    const all = await chartOf(`_, (a, b, c) = plt.subplots(3)
a.scatter(pandas.to_datetime(['2020-01-02']), [1]); b.pie([1, 3], labels=['x', 'y'])
c.boxplot([1, 2, 3, 4, 100], tick_labels=['k'])`);
    const [scatter, pie, box] = all.elements;
    assert.deepEqual(
        [all.type, scatter.type, scatter.x_scale],
        ['superchart', 'scatter', 'datetime'],
    );
    assert.match(scatter.elements[0].points[0][0], /^2020-01-02T/);
    assert.deepEqual(pie.elements[1], {label: 'y', angle: 270, radius: 1});
    assert.deepEqual(
        [box.elements[0].label, box.elements[0].median, box.elements[0].outliers],
        ['k', 3, [100]],
    );
});

test('errors are results', async () => {
    const {error} = await run('1 / 0');

    assert.deepEqual([error.name, error.value], ['ZeroDivisionError', 'division by zero']);
    assert.match(error.traceback, /1 \/ 0/);
    assert.equal((await run('false', {language: 'bash'})).error.value, 'exit status 1');
    assert.match((await run('1', {language: 'cobol'})).error.value, /"language" must be/);
});

test('a timeout interrupts the cell, and keeps the variables', async () => {
    await run('kept = 7');
    await assert.rejects(run('import time; time.sleep(999)', {timeoutMs: 2000}), e2b.TimeoutError);

    assert.equal((await run('kept')).text, '7');
});

test('contexts are apart, and can be restarted and removed', async () => {
    const context = await sandbox.createCodeContext({cwd: '/tmp'});
    assert.deepEqual([context.language, context.cwd], ['python', '/tmp']);
    assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context);

    assert.equal((await run('import os; own = 1; os.getcwd()', {context})).text, '/tmp');
    assert.equal((await run('own')).error.name, 'NameError');
    await sandbox.restartCodeContext(context);
    assert.equal((await run('own', {context})).error.name, 'NameError');
    assert.equal((await run('import os; os._exit(9)', {context})).error.name, 'ContextRestarted');
    await sandbox.removeCodeContext(context.id);
    await assert.rejects(run('1', {context}), e2b.NotFoundError);
});

// Each is slow to start on an emulated host, and the agent is the same.
test('the other languages', {skip: hasKvm && 'it runs on gVisor'}, async (t) => {
    for (const [language, code, text] of [
        ['js', '6 * 7', '42'],
        ['ts', 'const six: number = 6; six * 7', '42'],
        ['r', '6 * 7', '[1] 42'],
        ['java', '6 * 7', '42'],
    ])
        assert.equal((await run(code, {language})).text.trim(), text);
    const other = await sandboxFor(t, e2b.Sandbox, 'shell');
    assert.match((await other.runCode('1', {language: 'r'})).error.value, /no interpreter for r/);
});

test('a sandbox that is killed under a cell says so', async () => {
    const onStdout = () => sandbox.kill();

    await assert.rejects(
        run('print(); import time; time.sleep(999)', {onStdout}),
        /sandbox was killed/,
    );
});
