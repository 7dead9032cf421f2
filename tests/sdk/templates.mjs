import assert from 'node:assert/strict';
import fs from 'node:fs';
import {test} from 'node:test';
import {Sandbox, Template, waitForPort} from 'e2b';
import {api, eventually, patient, sandboxFor} from './support.mjs';

const output = async (sandbox, command) => (await sandbox.commands.run(command, patient)).stdout;
const small = {...patient, cpuCount: 1, memoryMB: 384};

test('a template has its steps, its size, and its server up', async (t) => {
    fs.mkdirSync('app/deep', {recursive: true});
    fs.writeFileSync('app/deep/a.txt', 'copied');
    fs.writeFileSync('tool', 'echo "$GREETING"');
    const listen =
        'perl -MIO::Socket -e "my \\$s = IO::Socket::INET->new(LocalPort => 8000, Listen => 1); sleep"';
    const template = Template({fileContextPath: '.'})
        .fromTemplate('shell')
        .setEnvs({GREETING: 'say "hi"', PATH: '/opt/own:$PATH'})
        .copy('tool', '/opt/own/tool', {mode: 0o755, user: 'root'})
        .setWorkdir('/srv/app')
        .copy('app/**/*.txt', './')
        .runCmd('echo built by $(whoami)\ntool > said')
        .runCmd('whoami > /by', {user: 'root'})
        .setStartCmd(listen, waitForPort(8000));
    const lines = [];

    const built = await Template.build(template, 'App', {
        ...small,
        onBuildLogs: (entry) => lines.push(entry.message),
    });

    assert.ok(lines.includes('built by user'), lines.join('\n'));
    assert.deepEqual(built.tags, ['default']);
    const sandbox = await sandboxFor(t, Sandbox, 'app');
    const seen = await output(sandbox, 'pwd; cat said /by deep/a.txt; sudo pgrep -c perl');
    assert.equal(seen, '/srv/app\nsay "hi"\nroot\ncopied1\n');
    assert.equal((await sandbox.getInfo()).memoryMB, 384);
    assert.equal((await Sandbox.list({query: {template: 'app'}}).nextItems()).length, 1);
});

test('builds are cached, tagged and refused', async (t) => {
    const stamped = () =>
        Template().fromImage(process.env.BASE).setUser('0').runCmd('echo $RANDOM$RANDOM > /stamp');
    const stamp = async (name) => output(await sandboxFor(t, Sandbox, name), 'cat /stamp');

    const first = await Template.build(stamped(), 'tagged:v1', small);
    assert.equal(await Template.exists('tagged'), true);
    assert.equal(await Template.exists('tagged:default'), false);
    const second = await Template.buildInBackground(
        stamped().runCmd('echo more >> /stamp'),
        'tagged',
        {...small, tags: ['v2', 'default']},
    );
    await eventually(async () => (await Template.getBuildStatus(second)).status !== 'building');
    assert.equal(await stamp('tagged'), `${await stamp(first.templateId)}more\n`);

    assert.equal(
        (await Template.assignTags('tagged:v1', ['v2', 'Default'])).buildId,
        first.buildId,
    );
    await Template.removeTags('tagged', 'v1');
    const tags = await Template.getTags(second.templateId);
    assert.deepEqual(
        tags.map((each) => [each.tag, each.buildId]),
        [
            ['v2', first.buildId],
            ['default', first.buildId],
        ],
    );
    assert.doesNotMatch(await stamp('tagged'), /more/);
    assert.equal(await Template.exists('tagged:v1'), false);

    const refusals = [
        [stamped().runCmd('exit 9'), 'tagged', /RUN .*exit 9.*exit status 9/],
        [stamped().setStartCmd('echo no port; exit 3', 'false'), 'tagged', /with 3: no port/],
        [Template().fromTemplate('cobol'), 'other', /cobol/],
        [stamped(), 'a b', /letters, digits/],
    ];
    for (const [template, name, error] of refusals)
        await assert.rejects(Template.build(template, name, small), error);
    assert.doesNotMatch(await stamp('tagged'), /more/);
    assert.equal((await api('snapshots')).items.length, 2);
});
