import assert from 'node:assert/strict';
import {randomBytes} from 'node:crypto';
import {after, test} from 'node:test';
import * as e2b from 'e2b';
import {api, eventually, isOlder, patient} from './support.mjs';

const sandbox = await e2b.Sandbox.create('shell', patient);
const {files, commands} = sandbox;
after(() => sandbox.kill());

test('every form of writing and reading keeps the bytes', async () => {
    const data = Buffer.concat([
        Buffer.from('\r\n--\r\n'),
        randomBytes(700_000),
        Buffer.from('\r\n'),
    ]);
    const blob = new Blob([data]);
    const forms = [[blob], [blob.stream()], [blob, {useOctetStream: true}], [blob, {gzip: true}]];

    for (const [i, [body, options]] of forms.entries()) {
        const written = await files.write(`deep/${i} é+%.bin`, body, options);
        assert.deepEqual(
            [written.name, written.path, written.type],
            [`${i} é+%.bin`, `/home/user/deep/${i} é+%.bin`, 'file'],
        );
        assert.ok(data.equals(await files.read(written.path, {format: 'bytes'})));
    }
    const streamed = await files.read('~/deep/0 é+%.bin', {format: 'stream', gzip: true});
    assert.ok(data.equals(Buffer.from(await new Response(streamed).arrayBuffer())));
    await files.write('empty', '');
    assert.equal(await files.read('empty'), '');
    assert.equal((await files.read('empty', {format: 'blob'})).size, 0);
});

test('several files go in one call, and each is audited', async () => {
    const entries = ['many/empty', 'many/"quoted"', '/tmp/ü', 'many/last'].map((path, i) => ({
        path,
        data: 'x'.repeat((i % 3) * 150_000),
    }));

    const written = await files.writeFiles(entries);

    assert.deepEqual(
        written.map((each) => each.name),
        ['empty', '"quoted"', 'ü', 'last'],
    );
    const audit = (await api(`audit?session=${sandbox.sandboxId}&kind=file.upload`)).items;
    assert.deepEqual(
        audit.slice(-4).map((each) => each.path),
        ['~/many/empty', '~/many/"quoted"', '/tmp/ü', '~/many/last'],
    );
    for (const {path, data} of entries) assert.equal(await files.read(path), data);
});

test('folders are made, listed, moved and removed', async () => {
    assert.deepEqual(
        [await files.makeDir('tree/a/b'), await files.makeDir('tree/a')],
        [true, false],
    );
    await files.write('tree/a/file', 'four');
    await commands.run('ln -s a/file tree/link; chmod 750 tree/a/file');
    const paths = async (options) =>
        (await files.list('tree', options)).map((each) => `${each.path.slice(16)} ${each.type}`);

    const links = isOlder ? [] : ['link symlink'];
    assert.deepEqual(await paths(), ['a dir', ...links]);
    assert.deepEqual(await paths({depth: 2}), ['a dir', 'a/b dir', 'a/file file', ...links]);
    assert.deepEqual(await files.list('tree/a/b'), []);
    const info = await files.getInfo('tree/a/file');
    assert.deepEqual(
        [info.size, info.mode, info.permissions, info.owner, info.group],
        [4, 0o750, '-rwxr-x---', 'user', 'user'],
    );
    assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600_000);
    assert.equal((await files.getInfo('tree/link')).symlinkTarget, '/home/user/tree/a/file');

    assert.equal((await files.rename('tree/a', 'moved/a')).path, '/home/user/moved/a');
    await files.remove('moved');
    await files.remove('moved');
    assert.deepEqual(
        [await files.exists('moved/a/file'), await files.exists('tree')],
        [false, true],
    );
});

test('errors are of the kinds that callers catch', async () => {
    for (const call of [files.read, files.list, files.getInfo])
        await assert.rejects(call.call(files, 'none'), e2b.FileNotFoundError);
    await assert.rejects(files.rename('none', 'other'), e2b.FileNotFoundError);
    await assert.rejects(
        files.watchDir('none', () => {}),
        e2b.FileNotFoundError,
    );
    await assert.rejects(files.read('/tmp'), e2b.InvalidArgumentError);
    await assert.rejects(files.write('/tmp', 'x'), e2b.InvalidArgumentError);
    await assert.rejects(files.makeDir('/etc/passwd'), e2b.InvalidArgumentError);
    await assert.rejects(files.remove(''), e2b.InvalidArgumentError);
    await assert.rejects(files.write('/etc/passwd', 'x'.repeat(1e6)), /Permission denied/);
    assert.equal((await files.write('mine', 'x', {user: 'root'})).path, '/root/mine');
    assert.equal((await files.getInfo('mine', {user: 'root'})).owner, 'root');
});

test('a file keeps its metadata', async () => {
    const write = files.write('labelled', 'x', {metadata: {Source: 'a test'}});
    assert.deepEqual((await write).metadata, {source: 'a test'});
    assert.deepEqual((await files.getInfo('labelled')).metadata, {source: 'a test'});
});

test('a watch tells of each kind of change', async () => {
    await files.makeDir('watched/sub');
    const events = [];
    const options = {recursive: true, includeEntry: true, timeoutMs: 0};
    const watch = await files.watchDir('watched', (event) => events.push(event), options);

    await files.write('watched/sub/kept', 'four');
    await commands.run('cd watched; >a; chmod +x a; mv a b; rm b');
    await eventually(() => events.some((each) => each.type === 'remove'));
    await watch.stop();

    const seen = new Set(events.map((each) => `${each.type} ${each.name}`));
    for (const each of [
        'create sub/kept',
        'write sub/kept',
        'create a',
        'chmod a',
        'rename a',
        'create b',
        'remove b',
    ])
        assert.ok(seen.has(each), `${each} is not among ${[...seen]}`);
    assert.equal(events[0].entry.size, 4);
});
