// Our own client, as it is installed.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import {test} from 'node:test';
import {setTimeout as sleep} from 'node:timers/promises';
import * as mayfly from 'mayfly-client';
import {eventually} from './support.mjs';

const {Client, Session} = mayfly;
const COUNT = 'echo >> runs; for i in $(seq 20); do echo $i; sleep 0.05; done';
const COUNTED = Array.from({length: 20}, (_, index) => `${index + 1}\n`).join('');

async function sessionFor(t, ...settings) {
    const session = await Session.create(...settings);
    t.after(() => session[Symbol.asyncDispose]());
    return session;
}

/** Between a client and the daemon. It cuts its first connections, each after that many bytes. */
async function relay(cuts) {
    const server = net.createServer((near) => {
        const far = net.connect(Number(new URL(process.env.MAYFLY_URL).port), '127.0.0.1');
        let room = cuts.shift() ?? Number.POSITIVE_INFINITY;
        near.on('error', () => far.destroy()).pipe(far);
        far.on('data', (data) => {
            near.write(data.subarray(0, room));
            room -= data.length;
            if (room < 0) near.end(() => far.destroy());
        });
    });
    await once(server.listen(0, '127.0.0.1').unref(), 'listening');
    return `http://127.0.0.1:${server.address().port}`;
}

test('the main story', async () => {
    fs.writeFileSync('guide.mjs', process.env.GUIDE);
    assert.equal(execFileSync('node', ['guide.mjs']).toString(), '42\n42\n');
    assert.deepEqual(await new Client().sessions(), []);
});

test('commands, cells and their errors', async (t) => {
    const session = await sessionFor(t, {labels: {job: 'a=b'}});

    const result = await session.run("printf '\\xff'; echo no >&2; exit 3");
    assert.deepEqual([...result.bytes()], [255]);
    assert.throws(() => result.check(), /ExecFailedError: it has exited with 3\nno/);
    assert.equal((await session.run(['printf', '%s', 'a\u2028$b'])).stdout, 'a\u2028$b');
    assert.equal((await session.runCode('1 / 0')).error.name, 'ZeroDivisionError');
    const shown = await session.runCode('class A:\n def _repr_html_(self): return "<script>"\nA()');
    assert.match(
        shown[Symbol.for('Jupyter.display')]()['text/html'],
        /^<iframe sandbox [^<]*<\/iframe>$/,
    );

    const reader = await session.start('cat', {stdin_open: true});
    await reader.send('typed', {close: true});
    assert.equal((await reader.wait()).stdout, 'typed');
    const stop = new AbortController();
    await assert.rejects(
        session.run('sleep 999', {signal: stop.signal, onEvent: () => stop.abort()}),
        /abort/i,
    );
    await eventually(async () => (await session.run('pgrep sleep')).exit_code === 1);

    await assert.rejects(session.files.read('missing'), mayfly.NotFoundError);
    await assert.rejects(Session.create({image: 'cobol'}), mayfly.ImageNotApprovedError);
    await assert.rejects(
        new Client({url: 'http://127.0.0.1:2'}).sessions(),
        mayfly.ConnectionFailedError,
    );
    assert.equal((await session.client.sessions({job: 'a=b'})).length, 1);
    assert.match(await session.preview(8000), /8000-/);
    assert.equal((await session.audit({kind: 'session.created'})).length, 1);
    await session.client.deleteSnapshot((await session.snapshot()).id);
});

test('cut connections lose nothing and repeat nothing', async (t) => {
    const cuts = [0, 1500, 0, 330, 400, 450];
    const session = await sessionFor(t, {}, new Client({url: await relay(cuts)}));

    assert.equal((await session.run(COUNT)).stdout, COUNTED);

    assert.equal(await session.files.readText('runs'), '\n');
    assert.deepEqual([cuts, (await session.client.sessions()).length], [[], 1]);
});

test('a command waits out a pause, and a create its turn', async (t) => {
    const session = await sessionFor(t);
    const pauseForAWhile = async () => {
        await session.pause({store: true});
        await sleep(1500);
        assert.equal((await session.refresh()).state, 'paused');
        await session.resume();
    };
    let pausing;
    const onEvent = () => {
        pausing ??= pauseForAWhile();
    };
    assert.equal((await session.run(COUNT, {onEvent})).stdout, COUNTED);
    await pausing;

    const narrow = new Client({token: process.env.NARROW_TOKEN});
    const first = await Session.create({timeout_s: 1}, narrow);
    await sessionFor(t, {}, narrow);
    assert.equal((await first.refresh()).reason, 'timeout');
});

test('folders go both ways', async (t) => {
    const session = await sessionFor(t);
    fs.mkdirSync('app/deep/node_modules', {recursive: true});
    fs.writeFileSync('app/deep/é #?%.json', '{}');
    fs.writeFileSync('app/run', '#!/bin/sh\necho ran', {mode: 0o755});

    await session.files.upload('app', undefined, {exclude: ['node_modules']});
    await session.files.upload('app/run', '~/bin/run');
    assert.equal((await session.run('~/bin/run; chmod u+s app/run')).stdout, 'ran\n');
    await session.files.download('app', 'back');
    await session.files.download('~/bin/run', 'one');

    assert.deepEqual(
        (await session.files.list('app/deep')).map((each) => each.name),
        ['é #?%.json'],
    );
    assert.equal(fs.readFileSync('back/deep/é #?%.json', 'utf8'), '{}');
    for (const path of ['back/run', 'one']) assert.equal(fs.statSync(path).mode & 0o7777, 0o755);
    await assert.rejects(
        session.files.download('app', 'small', {max_bytes: 10}),
        mayfly.UnsafeArchiveError,
    );
    await session.files.delete('app', {recursive: true});
});
