// With no E2B_SANDBOX_URL, all that is for a sandbox goes to its names under the previews' domain.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {Sandbox} from '@e2b/code-interpreter';
import {eventually} from './support.mjs';

async function serving(options) {
    const sandbox = await Sandbox.create('python', options);
    await sandbox.files.write('index.html', 'served');
    await sandbox.commands.run('python3 -m http.server 3000', {background: true});
    const get = (headers) => fetch(`https://${sandbox.getHost(3000)}/`, {headers});
    const shown = {'e2b-traffic-access-token': sandbox.trafficAccessToken};
    await eventually(async () => (await get(shown)).ok);
    return {sandbox, get};
}

test('ports are public where the policy allows that, unless the sandbox says otherwise', async () => {
    const open = await serving({});
    const closed = await serving({network: {allowPublicTraffic: false}});

    assert.equal(await (await open.get()).text(), 'served');
    assert.equal((await open.sandbox.getInfo()).network.allowPublicTraffic, true);
    assert.equal((await closed.get()).status, 401);
    const others = {'e2b-traffic-access-token': open.sandbox.trafficAccessToken};
    assert.equal((await closed.get(others)).status, 401);
    assert.equal((await open.sandbox.runCode('6 * 7')).text, '42');
    const unsigned = `https://${open.sandbox.getHost(49983)}/files?path=index.html`;
    assert.equal((await fetch(unsigned)).status, 401);
});

test('a signed URL moves one file one way, for a while', async () => {
    const sandbox = await Sandbox.create('shell');
    const body = new FormData();
    body.append('file', new Blob(['by URL']), 'a b+é');
    const upload = await sandbox.uploadUrl('a b+é', {useSignatureExpiration: 600});
    const download = await sandbox.downloadUrl('a b+é', {user: 'user'});

    assert.equal((await fetch(upload, {method: 'POST', body})).status, 200);
    assert.equal(await (await fetch(download)).text(), 'by URL');

    const expired = await sandbox.downloadUrl('a b+é', {useSignatureExpiration: -1});
    const others = [download.replace('path=a', 'path=b'), download.replace('=user', '=root')];
    for (const url of [upload, expired, ...others]) assert.equal((await fetch(url)).status, 401);
    assert.equal((await fetch(download, {method: 'POST', body})).status, 401);
});
