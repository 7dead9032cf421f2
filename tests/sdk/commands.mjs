import assert from 'node:assert/strict';
import {after, test} from 'node:test';
import * as e2b from 'e2b';
import {api, eventually, patient} from './support.mjs';

const sandbox = await e2b.Sandbox.create('shell', patient);
const {commands, pty, git, files} = sandbox;
after(() => sandbox.kill());

test('output, options and exit codes', async () => {
    const pieces = [];
    const options = {
        envs: {A: 'é'},
        cwd: '/tmp',
        user: 'root',
        onStdout: (text) => pieces.push(text),
    };
    const result = await commands.run('echo $A $PWD $USER; echo bad >&2', options);

    assert.deepEqual(
        [result.stdout, result.stderr, result.exitCode],
        ['é /tmp root\n', 'bad\n', 0],
    );
    assert.equal(pieces.join(''), result.stdout);
    await assert.rejects(commands.run('echo out; exit 3'), {
        name: 'CommandExitError',
        exitCode: 3,
        stdout: 'out\n',
    });
    await assert.rejects(commands.run('true', {cwd: '/none'}), e2b.InvalidArgumentError);
    await assert.rejects(commands.run('true', {user: 'nobody-here'}), /no user "nobody-here"/);
    assert.equal((await commands.run('cat')).stdout, '');
    assert.equal((await commands.run(`: ${'x'.repeat(200_000)}; echo long`)).stdout, 'long\n');
    assert.equal((await commands.run('head -c 2000000 /dev/zero')).stdout.length, 2_000_000);
});

test('a timeout ends the command', async () => {
    await assert.rejects(commands.run('sleep 777', {timeoutMs: 3000}), e2b.TimeoutError);
    await eventually(async () => (await commands.list()).length === 0);
});

test('one in the background is listed, fed, left, found again and killed', async () => {
    const options = {background: true, stdin: true, timeoutMs: 0, envs: {A: '1'}, cwd: '/tmp'};
    const first = await commands.run('cat', options);
    const {pid} = first;
    assert.deepEqual(await commands.list(), [
        {pid, cmd: '/bin/bash', args: ['-l', '-c', 'cat'], envs: {A: '1'}, cwd: '/tmp'},
    ]);

    await commands.sendStdin(pid, 'one\n');
    await eventually(() => first.stdout === 'one\n');
    await first.disconnect();
    const second = await commands.connect(pid);
    await second.sendStdin(new TextEncoder().encode('two\n'));
    await second.closeStdin();
    assert.equal((await second.wait()).stdout, 'two\n');

    const sleeper = await commands.run('sleep 999', {background: true});
    await assert.rejects(commands.sendStdin(sleeper.pid, 'x'), /input is closed/);
    assert.equal(await sleeper.kill(), true);
    await assert.rejects(sleeper.wait(), {exitCode: -1, error: 'signal: killed'});
    assert.equal(await commands.kill(sleeper.pid), false);
    await assert.rejects(commands.connect(sleeper.pid), e2b.NotFoundError);
});

for (const store of [false, true])
    test(`a command goes on through a pause, ${store ? 'in the store' : 'in memory'}`, async () => {
        await commands.run('rm -f runs go');
        const running = commands.run(
            'echo one; echo ran >> runs; until [ -e go ]; do sleep 0.1; done; cat runs',
            {timeoutMs: 0},
        );
        await eventually(() => files.exists('runs'));

        await api(`sessions/${sandbox.sandboxId}/pause`, 'POST', {store});
        await files.write('go', '');

        assert.equal((await running).stdout, 'one\nran\n');
    });

test('a terminal takes keys, a new size and another client', async () => {
    let screen = '';
    const onData = (bytes) => {
        screen += Buffer.from(bytes).toString();
    };
    const terminal = await pty.create({cols: 80, rows: 24, onData, timeoutMs: 0});
    const type = (keys) => pty.sendInput(terminal.pid, new TextEncoder().encode(keys));

    await type('stty size\n');
    await eventually(() => screen.includes('24 80'));
    await terminal.disconnect();
    const again = await pty.connect(terminal.pid, {onData});
    await pty.resize(terminal.pid, {cols: 100, rows: 30});
    await type('stty size; exit 4\n');
    await assert.rejects(again.wait(), {exitCode: 4});
    assert.match(screen, /30 100/);

    const other = await pty.create({cols: 80, rows: 24, onData});
    assert.equal(await pty.kill(other.pid), true);
    await assert.rejects(other.wait(), {exitCode: -1});
});

test('git works, since it is commands', async () => {
    await git.init('/home/user/repo');
    await files.write('repo/a', 'a');
    await git.add('/home/user/repo');
    await git.commit('/home/user/repo', 'first', {
        authorName: 'test',
        authorEmail: 'test@example.org',
    });

    assert.equal((await git.status('/home/user/repo')).isClean, true);
});
