import assert from 'node:assert/strict';
import {test} from 'node:test';
import {Sandbox, Secret, Volume, VolumeNotFoundError, VolumePathNotFoundError} from 'e2b';
import {patient, sandboxFor} from './support.mjs';

test('a volume is read and written with no sandbox', async () => {
    const volume = await Volume.create('Notes', patient);
    const names = ['a', 'b', 'c', 'ü d'];
    await Promise.all(names.map((name) => volume.writeFile(`/deep/${name}`, name)));
    const folder = await volume.makeDir('/made/here', {force: true, mode: 0o700, uid: 7});

    assert.deepEqual([folder.type, folder.mode, folder.uid], ['directory', 0o700, 7]);
    assert.equal((await volume.getInfo('deep')).uid, 1000);
    assert.deepEqual(
        (await volume.list('/deep')).map((each) => each.name),
        names,
    );
    assert.equal((await volume.list('/', {depth: 2})).length, 7);
    await assert.rejects(volume.writeFile('/deep/a', 'again'), /409: .*force/);
    await volume.writeFile('/deep/a', new Uint8Array([0, 255]).buffer, {force: true});
    assert.deepEqual([...(await volume.readFile('/deep/a', {format: 'bytes'}))], [0, 255]);
    assert.equal((await volume.updateMetadata('/deep/b', {mode: 0o755})).mode, 0o755);
    await volume.remove('/made');
    assert.equal(await volume.exists('/made'), false);
    await assert.rejects(volume.readFile('/../etc/passwd'), VolumePathNotFoundError);
    await assert.rejects(volume.remove('/'), /400/);

    assert.deepEqual(await Sandbox.list().nextItems(), []);
    assert.deepEqual(await Volume.list(), [{volumeId: 'notes', name: 'notes'}]);
    await assert.rejects(Volume.create('notes'), /409/);
    assert.equal(await Volume.destroy(volume.volumeId, patient), true);
    await assert.rejects(Volume.connect(volume.volumeId), VolumeNotFoundError);
});

test('a sandbox and the volume see the same files', async (t) => {
    const [volume, other] = await Promise.all([Volume.create('work'), Volume.create('other')]);
    await volume.writeFile('/in', 'from outside');
    const volumeMounts = {'/data': volume};
    const sandbox = await sandboxFor(t, Sandbox, 'shell', {volumeMounts});

    await sandbox.commands.run('cat /data/in > /data/out; ln -s /etc/passwd /data/link');
    assert.equal(await volume.readFile('/out'), 'from outside');
    await assert.rejects(volume.readFile('/link'), VolumePathNotFoundError);
    await volume.writeFile('/late', 'news');
    assert.equal(await sandbox.files.read('/data/late'), 'news');
    await assert.rejects(Sandbox.create('shell', {volumeMounts}), /409: .*one writer/);
    await assert.rejects(volume.list('/', {token: other.token}), /not this volume/);

    await sandbox.kill(patient);
    assert.equal(await (await Volume.connect('work')).readFile('/late'), 'news');
});

test('a rule takes its value from a secret, as that changes', async (t) => {
    const made = await Secret.create('API-Key', 'first-7f3a9c0e51d8', {metadata: {team: 'a'}});
    await Secret.create('spare', 'value');
    const headers = {Authorization: `Bearer ${Secret.fill('api-key')}`};
    const network = {
        allowOut: ['api.site.test'],
        rules: {'api.site.test': [{transform: {headers}}]},
    };
    const sandbox = await sandboxFor(t, Sandbox, 'shell', {network});
    const call = () => sandbox.commands.run('curl -sS https://api.site.test/');

    await call();
    const changed = await Secret.update(made.secretId, 'second-7f3a9c0e51d8');
    await call();
    assert.deepEqual(
        [changed.name, changed.version, changed.metadata],
        ['api-key', 2, {team: 'a'}],
    );
    const pages = Secret.list({limit: 1});
    assert.deepEqual(await pages.nextItems(), [await Secret.getInfo('api-key')]);
    assert.deepEqual([(await pages.nextItems())[0].name, pages.hasNext], ['spare', false]);
    await assert.rejects(Secret.create('api-key', 'again'), /409/);

    assert.equal(await Secret.destroy('api-key'), true);
    await call();
    assert.equal(await Secret.exists('api-key'), false);
    await assert.rejects(Sandbox.create('shell', {network}), /no secret "api-key"/);
});
