import assert from 'node:assert/strict';
import {test} from 'node:test';
import * as e2b from 'e2b';
import {api, eventually, isOlder, patient, sandboxFor} from './support.mjs';

const {Sandbox} = e2b;
const output = async (sandbox, line) => (await sandbox.commands.run(line)).stdout;
const secondsLeft = async (sandbox) => ((await sandbox.getInfo()).endAt - Date.now()) / 1000;

async function listed(options) {
    const ids = [];
    for (const pages = Sandbox.list(options); pages.hasNext; )
        ids.push(...(await pages.nextItems()).map((each) => each.sandboxId));
    return ids;
}

test('a sandbox is a session, under the same audit', async (t) => {
    const options = {metadata: {job: 'é'}, envs: {WHO: 'me'}, timeoutMs: 900_000};
    const sandbox = await sandboxFor(t, Sandbox, undefined, options);
    const id = sandbox.sandboxId;

    assert.equal(
        await output(await Sandbox.connect(id), 'echo $WHO $USER $PWD'),
        'me user /home/user\n',
    );
    const info = await sandbox.getInfo();
    assert.deepEqual(
        [
            info.name,
            info.state,
            info.metadata,
            info.cpuCount,
            info.memoryMB,
            info.lifecycle.onTimeout,
        ],
        ['python', 'running', {job: 'é'}, 2, 1024, 'kill'],
    );
    assert.equal(info.endAt - info.startedAt, 900_000);
    assert.deepEqual((await api(`sessions/${id}`)).labels, {job: 'é'});
    assert.equal(await sandbox.isRunning(), true);

    assert.deepEqual([await sandbox.kill(), await sandbox.kill()], [true, false]);
    assert.equal(await sandbox.isRunning(), false);
    await assert.rejects(sandbox.getInfo(), e2b.SandboxNotFoundError);
    await assert.rejects(Sandbox.connect(id), e2b.SandboxNotFoundError);
    await assert.rejects(
        sandbox.commands.run('true'),
        isOlder ? e2b.SandboxNotFoundError : e2b.SandboxNotRunningError,
    );
    await assert.rejects(sandbox.files.read('a'), e2b.TimeoutError);
    const kinds = (await api(`audit?session=${id}`)).items.map((record) => record.kind);
    assert.deepEqual(kinds, ['session.created', 'exec.started', 'exec.exited', 'session.ended']);
});

test('lists are filtered, ordered and paged', async (t) => {
    const metadata = {'a b&c': '1=1 + 100%'};
    const ids = [];
    for (const each of [metadata, {}, metadata])
        ids.push((await sandboxFor(t, Sandbox, 'shell', {metadata: each})).sandboxId);
    await Sandbox.pause(ids[2]);

    assert.deepEqual(await listed({limit: 2}), ids.toReversed());
    assert.deepEqual(await listed({query: {metadata}}), [ids[2], ids[0]]);
    assert.deepEqual(await listed({query: {metadata, state: ['running']}}), [ids[0]]);
    if (isOlder) return;
    assert.deepEqual(await listed({limit: 1, order: 'asc'}), ids);
    assert.deepEqual(await listed({query: {state: ['paused'], template: 'shell'}}), [ids[2]]);
    assert.deepEqual(await listed({query: {template: 'base'}}), []);
    assert.deepEqual(await listed({query: {startedAfter: new Date(Date.now() + 1e6)}}), []);
});

test('a timeout is set, lengthened by a connect, and kept', async (t) => {
    const sandbox = await sandboxFor(t, Sandbox, 'shell');
    await sandbox.setTimeout(2_000_000);
    await sandbox.connect({timeoutMs: 100_000});
    assert.ok((await secondsLeft(sandbox)) > 1500);
    await sandbox.connect({timeoutMs: 5_000_000});
    assert.ok((await secondsLeft(sandbox)) > 4500);

    const running = await sandbox.commands.run('sleep 999', {background: true});
    await sandbox.setTimeout(1000);
    await assert.rejects(running.wait(), /the session has ended \(timeout\)/);
});

test('a pause keeps processes, and a connect resumes', async (t) => {
    const sandbox = await sandboxFor(t, Sandbox, 'shell', {lifecycle: {onTimeout: 'pause'}});
    const {pid} = await sandbox.commands.run('sleep 999', {background: true, timeoutMs: 0});

    assert.deepEqual([await sandbox.pause(), await sandbox.betaPause()], [true, false]);
    assert.deepEqual(
        [await sandbox.isRunning(), (await sandbox.getInfo()).state],
        [false, 'paused'],
    );
    await sandbox.connect({timeoutMs: 200_000});
    assert.ok((await secondsLeft(sandbox)) <= 201);
    assert.deepEqual(
        (await sandbox.commands.list()).map((each) => each.pid),
        [pid],
    );

    await sandbox.setTimeout(1000);
    await eventually(async () => (await sandbox.getInfo()).state === 'paused');
});

test('metrics follow the load', async (t) => {
    const sandbox = await sandboxFor(t, Sandbox, 'shell');
    assert.ok((await sandbox.getMetrics()).length > 0);
    await sandbox.commands.run('while :; do :; done', {background: true, timeoutMs: 0});

    await eventually(async () => (await sandbox.getMetrics()).at(-1).cpuUsedPct > 1);
    const last = (await sandbox.getMetrics()).at(-1);
    assert.deepEqual([last.cpuCount, last.memTotal, last.diskTotal], [2, 2 ** 30, 5 * 2 ** 30]);
    assert.ok(last.memUsed > 0 && last.memUsed < last.memTotal);
    assert.deepEqual(await sandbox.getMetrics({end: new Date(1000)}), []);
});

test('a snapshot is a template, by its id or its name', async (t) => {
    const sandbox = await sandboxFor(t, Sandbox, 'shell');
    await sandbox.files.write('kept', 'this');
    await sandbox.commands.run('sleep 999', {background: true, timeoutMs: 0});

    const snapshot = await sandbox.createSnapshot({name: 'ready'});
    assert.deepEqual(await sandbox.listSnapshots().nextItems(), [snapshot]);
    if (!isOlder) assert.deepEqual(await Sandbox.listSnapshots({name: 'other'}).nextItems(), []);
    assert.equal(await e2b.Template.exists('ready'), true);
    const copy = await sandboxFor(t, Sandbox, 'ready');
    assert.equal((await copy.getInfo()).templateId, snapshot.snapshotId);
    assert.equal(await copy.files.read('kept'), 'this');
    assert.equal((await copy.commands.list()).length, 1);
    assert.equal(await e2b.Template.exists(snapshot.snapshotId), true);

    assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
    assert.equal(await Sandbox.deleteSnapshot('ready'), false);
    await assert.rejects(Sandbox.create(snapshot.snapshotId), /404: there is no snapshot/);
});

test('a fork has its own files', {skip: isOlder}, async (t) => {
    const sandbox = await sandboxFor(t, Sandbox, 'shell');
    await sandbox.files.write('n', 'parent');

    const children = await sandbox.fork({count: 2});
    for (const child of children) t.after(() => child.kill());
    await children[0].files.write('n', 'first');
    const seen = await Promise.all([sandbox, ...children].map((each) => each.files.read('n')));
    assert.deepEqual(seen, ['parent', 'first', 'parent']);
});

test('network rules are an allow-list, with headers that stay outside', async (t) => {
    const secret = 'Bearer 7f3a9c0e51d84b26';
    const headers = {Authorization: secret, 'X-Version': '2'};
    const network = {
        allowOut: ({rules}) => [...rules.keys()],
        denyOut: ({allTraffic}) => [allTraffic],
        rules: {'api.site.test': [{transform: {headers}}]},
    };
    const sandbox = await sandboxFor(t, Sandbox, 'shell', {network});
    const curl = (host) =>
        output(sandbox, `curl -sS -H 'authorization: mine' https://${host}/echo 2>&1; true`);

    const echoed = await curl('api.site.test');
    assert.match(echoed, /ph_sec_/);
    assert.doesNotMatch(echoed, /7f3a9c0e|mine/);
    assert.match(await curl('www.site.test'), /Could not resolve/);
    assert.deepEqual((await sandbox.getInfo()).network.allowOut, ['api.site.test']);

    await sandbox.updateNetwork({});
    assert.match(await curl('api.site.test'), /mine/);
    assert.match(await curl('www.site.test'), /mine/);
    await sandbox.updateNetwork({allowInternetAccess: false});
    assert.equal((await sandbox.getInfo()).allowInternetAccess, false);
    assert.match(await curl('www.site.test'), /^curl: /);
    await assert.rejects(sandbox.updateNetwork({allowOut: ['a.test:22']}), /403: .*not within/);
});

test('what is left out says so', async (t) => {
    const sandbox = await sandboxFor(t, Sandbox, 'shell', {allowInternetAccess: false});
    const refusals = [
        [() => Sandbox.create('cobol'), /404: .*has no "cobol"/],
        [() => Sandbox.create({apiKey: 'wrong'}), e2b.AuthenticationError],
        [() => Sandbox.create({mcp: {}}), /501: .*MCP/],
        [() => Sandbox.create({network: {denyOut: ['8.8.8.8']}}), /501: .*allowOut/],
        [() => Sandbox.create({network: {allowOut: ['8.8.8.0/24']}}), /501: .*range/],
        [() => Sandbox.create({volumeMounts: {'/v': 'none'}}), /volume/],
    ];
    const proxy = {network: {egressProxy: {address: 'a.test:1'}}};
    if (!isOlder) refusals.push([() => Sandbox.create(proxy), /501: .*proxy/]);
    for (const [call, error] of refusals) await assert.rejects(call(), error);

    assert.match(
        await (await fetch(await sandbox.downloadUrl('a'))).text(),
        /leave E2B_SANDBOX_URL unset/,
    );
    assert.equal(await e2b.Template.exists('cobol'), false);
});
