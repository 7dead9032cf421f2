import assert from 'node:assert/strict';
import {randomBytes} from 'node:crypto';
import fs from 'node:fs';
import {after, test} from 'node:test';
import {Client} from '@modelcontextprotocol/sdk/client/index.js';
import {StdioClientTransport} from '@modelcontextprotocol/sdk/client/stdio.js';
import {api, eventually} from './support.mjs';

async function connect(...args) {
    const made = new Client({name: 'test', version: '1'});
    await made.connect(
        new StdioClientTransport({command: 'mayfly', args: ['mcp', ...args], env: process.env}),
    );
    return made;
}

const folder = fs.mkdtempSync('shared-');
const client = await connect('--folder', folder, '--label', 'by=mcp');
const call = (name, args, options) =>
    client.callTool({name, arguments: args}, undefined, {timeout: 300_000, ...options});
const text = async (name, args) => (await call(name, args)).content[0].text;
const sessions = async () => (await api('sessions?label=by=mcp')).items;
after(() => client.close());

async function refusal(name, args) {
    const result = await call(name, args);
    assert.equal(result.isError, true);
    return result.content[0].text;
}

test('it lists its tools, and makes no session before it needs one', async () => {
    const {tools} = await client.listTools();

    assert.equal(
        tools.map((each) => each.name).join(' '),
        'run_code run_command write_file edit_file read_file list_files upload_file download_file ' +
            'preview_port take_snapshot restore_snapshot reset_sandbox',
    );
    assert.deepEqual(tools[0].inputSchema.required, ['code']);
    assert.match(client.getInstructions(), /untrusted.* no network/);
    assert.deepEqual(await sessions(), []);
});

test('code keeps its variables, and charts come as images', async () => {
    assert.equal(await text('run_code', {code: 'x = 41'}), '[no output]');
    assert.equal(await text('run_code', {code: 'print("é"); x + 1'}), 'é\n42\n');
    const code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('c.png')";
    const {content} = await call('run_code', {code});

    assert.deepEqual(
        content.map((each) => each.text ?? [each.type, each.mimeType]),
        [['image', 'image/png']],
    );
    assert.equal((await call('read_file', {path: 'c.png'})).content[0].mimeType, 'image/png');
    assert.equal(
        await text('run_code', {
            code: "display({'image/png': 'bm8=', 'text/plain': 'fake'}, raw=True)",
        }),
        'fake\n',
    );
    assert.match(await refusal('run_code', {code: '1 / 0'}), /ZeroDivisionError/);
});

test('output is bounded, with its start and its end', async () => {
    const long = await text('run_command', {
        command: 'echo first; yes é | head -c 3000000; echo last',
    });

    assert.ok(Buffer.byteLength(long) < 20_200);
    assert.match(long, /^first\n[é\n]+\[29800\d\d bytes are left out[^\]]+\][é\n]+last\n$/);
    assert.equal(
        await refusal('run_command', {command: 'cat; exit 3', stdin: 'in'}),
        'in\n[exit code 3]\n',
    );
    assert.match(await refusal('run_command', {command: 'sleep 99', timeout_s: 1}), /timed out/);
});

test('files are written, read in parts and listed', async () => {
    const content = 'é'.repeat(15_000);
    await call('write_file', {path: 'a/text', content});
    await call('write_file', {path: 'a/bytes', content: 'AAEC', encoding: 'base64'});
    await call('write_file', {path: 'a/empty', content: ''});

    const [, start, offset] = (await text('read_file', {path: 'a/text'})).match(
        /^(é+)\n.* offset (\d+)/,
    );
    assert.equal(
        start + (await text('read_file', {path: 'a/text', offset: Number(offset)})),
        content,
    );
    assert.match(await text('read_file', {path: 'a/bytes'}), /not text/);
    assert.equal(await text('read_file', {path: 'a/empty'}), '[no output]');
    assert.equal(await text('list_files', {path: 'a'}), 'bytes\t3 B\nempty\t0 B\ntext\t29.3 KiB\n');
    assert.match(await refusal('read_file', {path: 'a'}), /folder/);
    assert.match(await refusal('list_files', {path: 'a/text'}), /cannot open/);
});

test('files cross to the shared folder, and nowhere else', async () => {
    const data = randomBytes(300_000);
    fs.writeFileSync(`${folder}/in`, data);
    fs.writeFileSync('outside', 'private');
    fs.symlinkSync('..', `${folder}/up`);

    await call('upload_file', {local_path: fs.realpathSync(`${folder}/in`)});
    await call('download_file', {path: 'in', local_path: 'out'});

    assert.ok(data.equals(fs.readFileSync(`${folder}/out`)));
    for (const path of ['../outside', 'up/outside', fs.realpathSync('outside')])
        assert.match(await refusal('upload_file', {local_path: path}), /outside the shared folder/);
    for (const path of ['in', '../new', 'up/new', '.envrc', '.git/hooks/pre-commit'])
        await refusal('download_file', {path: 'in', local_path: path});
    await refusal('download_file', {path: 'none'});
    assert.deepEqual(fs.readdirSync(folder), ['in', 'out', 'up']);
});

test('folders cross too, without what could steer programs here', async () => {
    fs.mkdirSync(`${folder}/app/src`, {recursive: true});
    fs.writeFileSync(`${folder}/app/src/main`, 'code');
    fs.writeFileSync(`${folder}/app/.env`, 'setting');
    fs.symlinkSync('../../outside', `${folder}/app/link`);

    await call('upload_file', {local_path: 'app/'});
    const command = 'cd app; cat src/main .env; readlink link; mkdir -p .git/hooks';
    assert.equal(await text('run_command', {command}), 'codesetting../../outside\n');

    assert.match(await refusal('download_file', {path: 'app'}), /exists/);
    assert.match(await text('download_file', {path: 'app', local_path: 'back'}), /^\[4 links/);
    assert.deepEqual(fs.readdirSync(`${folder}/back`, {recursive: true}), ['src', 'src/main']);
});

test('a file is edited in one place or in all, whatever ends its lines', async () => {
    const edit = (old_text, new_text, more) => ({path: 'e', old_text, new_text, ...more});
    const whole = () => text('run_command', {command: 'cat e; stat -c %a e'});
    await call('run_command', {command: "printf 'a = 1\\r\\nb = 1\\r\\n' > e; chmod 751 e"});

    assert.match(await refusal('edit_file', edit('= 1', '= 2')), /in 2 places/);
    assert.match(await refusal('edit_file', edit('c', 'd')), /not in the file/);
    assert.match(await refusal('edit_file', edit('', 'd')), /is empty/);
    await call('edit_file', edit('1\nb', '1\n$& é\nb'));
    await call('edit_file', edit('= 1', '= 2', {replace_all: true}));
    await Promise.all([
        call('edit_file', edit('a =', 'x =')),
        call('edit_file', edit('b =', 'y =')),
    ]);

    assert.equal(await whole(), 'x = 2\r\n$& é\r\ny = 2\r\n751\n');
});

test('a file is read by line', async () => {
    await call('run_command', {
        command: 'seq 500000 > n; head -c 99999 /dev/zero | tr "\\0" x >> n',
    });
    const read = (line, lines) => text('read_file', {path: 'n', line, lines});

    assert.match(await read(499_998, 2), /^499998\t499998\n499999\t499999\n\[.* line 500000]\n$/);
    const [, last, next] = (await read(1)).match(/\t(\d+)\n\[.* line (\d+)]\n$/);
    assert.equal(Number(last) + 1, Number(next));
    const [, start, offset] = (await read(500_001)).match(/^500001\t(x+)\n.* offset (\d+)/);
    assert.equal(Number(offset), 3_388_895 + start.length);
    assert.match(await refusal('read_file', {path: 'n', line: 500_002}), /no line 500002/);
});

test('it goes back to a snapshot of its own, and to no other', async () => {
    await call('run_code', {code: 'state = "before"; open("s", "w").write(state)'});
    await call('take_snapshot', {name: 'safe'});
    await call('run_code', {code: 'state = "after"; open("s", "w").write(state)'});
    const [{id}] = (await api('snapshots')).items;

    assert.match(await refusal('restore_snapshot', {name: id}), /you have "safe"/);
    await call('restore_snapshot', {name: 'safe'});

    assert.equal(
        await text('run_code', {code: 'print(state, open("s").read())'}),
        'before before\n',
    );
    assert.equal((await sessions()).length, 1);
});

test('a server gets a private URL', async () => {
    assert.match(await text('preview_port', {port: 3000}), /^http:..3000-.*\?mayfly_preview=/);
    assert.match(await refusal('preview_port', {port: 0}), /from 1 to 65535/);
});

test('the model is told which hosts it may reach', async () => {
    const other = await connect('--allow', 'site.test', '--allow', '*.off.test');

    assert.match(other.getInstructions(), /only these hosts: site.test, \*.off.test\./);
    await other.close();
});

test("a tilde is the user's home", async () => {
    await call('write_file', {path: '~/.gitconfig', content: '[user]\nname = kept\n'});

    assert.match(await text('run_command', {command: 'git config user.name'}), /kept/);
});

test('a command is picked up after a pause, and runs once', async () => {
    const command = 'echo ran >> runs; until [ -e go ]; do sleep 0.1; done; wc -l < runs';
    const running = text('run_command', {command});
    await eventually(async () => !(await call('read_file', {path: 'runs'})).isError);

    await api(`sessions/${(await sessions())[0].id}/pause`, 'POST', {store: true});
    await call('write_file', {path: 'go', content: ''});

    assert.equal((await running).trim(), '1');
});

test('a call can be cancelled, and others go on meanwhile', async () => {
    const controller = new AbortController();
    const sleeping = call('run_command', {command: 'sleep 888'}, {signal: controller.signal});
    const isRunning = async () => !(await call('run_command', {command: 'pgrep -x sleep'})).isError;
    await eventually(isRunning);
    await client.ping();

    controller.abort();
    await assert.rejects(sleeping);
    await eventually(async () => !(await isRunning()));
});

test('mistakes are told to the model', async () => {
    assert.match(await refusal('run_code', {}), /"code" is missing/);
    assert.match(await refusal('run_code', {code: 1}), /must be a string/);
    assert.match(await refusal('run_code', {code: '1', language: 'c'}), /one of: python/);
    assert.match(await refusal('list_files', {depth: 2}), /takes no "depth"/);
    await assert.rejects(call('fly', {}), {code: -32602});
});

test('a session that is lent stays, and its own is replaced or deleted', async () => {
    const [{id}] = await sessions();
    const borrower = await connect('--session', id);
    assert.equal((await borrower.listTools()).tools.length, 7);
    assert.equal(
        (await borrower.callTool({name: 'run_code', arguments: {code: 'x'}})).content[0].text,
        '41\n',
    );
    await borrower.close();

    await api(`sessions/${id}`, 'DELETE');
    assert.match(await text('list_files', {}), /this is a fresh one/);
    await call('reset_sandbox', {});
    assert.deepEqual(await sessions(), []);
    await call('list_files');
    await client.close();
    await eventually(async () => (await sessions()).length === 0);
    assert.deepEqual((await api('snapshots')).items, []);
});
