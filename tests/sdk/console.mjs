// The console in Chromium, as tests/e2e/test_console.py asks: node console.mjs SCENARIO ORDER.
// It prints what the scenario has found, as JSON. With SCREENSHOTS, each page is saved there.
import assert from 'node:assert/strict';
import {readFile} from 'node:fs/promises';
import axe from 'axe-core';
import {chromium} from 'playwright-core';

const order = JSON.parse(process.argv[3]);
const origin = process.env.MAYFLY_URL;
const browser = await chromium.launch({executablePath: '/usr/bin/chromium'});
const context = await browser.newContext({viewport: {width: 1280, height: 800}});
const page = await context.newPage();
const troubles = [];
page.setDefaultTimeout(90_000);
page.on('pageerror', (error) => troubles.push(String(error)));
page.on('dialog', (dialog) => troubles.push(`a guest has opened a dialog: ${dialog.message()}`));
page.on('response', (reply) => {
    const isOurs = [origin, order.issuer, 'data:', 'blob:'].some((each) =>
        reply.url().startsWith(each),
    );
    if (!isOurs || reply.status() >= 500) troubles.push(`${reply.status()} from ${reply.url()}`);
});

const button = (name, within = page) => within.getByRole('button', {name, exact: true});
const link = (name) => page.getByRole('link', {name, exact: true}).first();
const dialog = page.getByRole('dialog');
const see = (text, within = page) => within.getByText(text).first().waitFor();
const heading = (name) => page.getByRole('heading', {name, exact: true}).first().waitFor();
const open = (view) => page.goto(`${origin}/console${view}`);

/** In both themes, nothing is wrong for a screen reader or for weak eyes. */
async function inspect(name) {
    await page.waitForFunction(() => !document.querySelector('[aria-busy=true], output.empty'));
    await page.evaluate(`window.axe || (() => {${axe.source}})()`);
    for (const colorScheme of ['dark', 'light']) {
        await page.emulateMedia({colorScheme});
        const {violations} = await page.evaluate(() => axe.run({iframes: false}));
        for (const {help, nodes} of violations)
            troubles.push(`${name}, ${colorScheme}: ${help}: ${nodes[0].html.slice(0, 200)}`);
        if (process.env.SCREENSHOTS)
            await page.screenshot({
                path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png`,
                fullPage: true,
            });
    }
}

async function fillIn(opener, fields, submit) {
    await button(opener).click();
    for (const [label, value] of Object.entries(fields))
        await dialog.getByLabel(label, {exact: true}).fill(value);
    await button(submit, dialog).click();
}

async function downloadBy(name) {
    const [download] = await Promise.all([page.waitForEvent('download'), button(name).click()]);
    return readFile(await download.path(), 'utf8');
}

async function runCell(code) {
    if (code) await page.getByLabel('Code', {exact: true}).fill(code);
    const ran = page.waitForResponse((reply) => reply.url().endsWith('/exec'));
    await page.getByLabel('Code', {exact: true}).press('Control+Enter');
    await ran;
    await see(/^exit \d/);
}

async function signInWith(token) {
    await page.getByLabel('Token').fill(token);
    await page.keyboard.press('Enter');
    await button('Sign out').waitFor();
}

async function fromLinkToBill() {
    await page.goto(order.link);
    await heading('Overview');
    assert.equal(page.url(), `${origin}/console/`);
    await link('Tenants').click();
    await fillIn('New tenant', {Name: order.tenant}, 'Create');
    await heading(order.tenant);
    await fillIn('New token', {'What it is for': 'analysts'}, 'Create');
    const token = await dialog.locator('pre').textContent();
    await button('Done').click();
    await button('Sign out').click();
    await inspect('sign-in');
    await signInWith(token);
    assert.equal(await link('Tokens').count(), 0);

    await link('Playground').click();
    await runCell();
    assert.ok((await page.locator('img.result').evaluate((image) => image.naturalWidth)) > 300);
    await inspect('playground');
    const snippets = {};
    for (const name of ['Python', 'TypeScript', 'curl']) {
        await button(name).click();
        snippets[name] = await page.locator('.copyable pre').textContent();
    }
    await runCell('import urllib.request\nurllib.request.urlopen("http://off.test/")');

    await page.locator('main a[href*="/sessions/"]').click();
    const session = await page.getByRole('heading', {level: 1}).textContent();
    await see('off.test', page.getByRole('listitem').filter({hasText: 'Connection refused'}));
    await page.locator('summary', {hasText: 'matplotlib'}).click();
    await page.locator('img.result').waitFor();
    await inspect('timeline');
    await link('Terminal').click();
    await see('/workspace$', page.locator('.screen'));
    await page.keyboard.type('echo $((6 * 7))th | tee typed\n');
    await see('42th', page.locator('.screen'));
    await inspect('terminal');
    await page.keyboard.press('Shift+Escape');
    await link('Files').click();
    assert.equal(await downloadBy('Download typed'), '42th\n');

    await fillIn('Fork', {Copies: '2'}, 'Fork');
    await button('Done').click();
    await link('Overview').click();
    await see('off.test');
    await inspect('tenants-overview');
    await link('Sessions').click();
    await page.locator('tbody tr').nth(2).waitFor();
    for (const id of await page.locator('tbody td:first-child a').allTextContents()) {
        await open(`/sessions/${id}`);
        await fillIn('Delete', {}, 'Delete');
        await see('ended: deleted');
    }
    await link('Usage').click();
    await see('Total');
    await inspect('usage');
    return {session, snippets, csv: await downloadBy('Download CSV')};
}

async function everyPage() {
    await open('/sessions?labels=team%3Dsearch');
    await signInWith(process.env.MAYFLY_TOKEN);
    await link(order.session).waitFor();
    assert.equal(await page.locator('tbody tr').count(), 1);
    for (const [name, view, text] of order.views) {
        await open(view);
        await see(text, page.locator('main'));
        await inspect(name);
    }

    await open(`/tenants/${order.tenant}`);
    await page.getByLabel('Sessions at once').fill('7');
    await button('Save policy').click();
    await see('Saved.');
    await page.getByLabel('Images', {exact: true}).fill('no such name!');
    await button('Save policy').click();
    await page.getByRole('alert').waitFor();

    await open(`/sessions/${order.session}/files`);
    await button('Upload').click();
    await page
        .getByLabel('Files to upload')
        .setInputFiles({name: 'a b+%.txt', mimeType: 'text/plain', buffer: Buffer.from('sent')});
    await button('Upload', dialog).click();
    assert.equal(await downloadBy('Download a b+%.txt'), 'sent');

    // By keyboard alone. Enter on a question does what loses nothing.
    while (!(await button('Pause').evaluate((each) => each === document.activeElement)))
        await page.keyboard.press('Shift+Tab');
    await page.keyboard.press('Enter');
    await see('Resume it first');
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await heading('Delete this session?');
    await inspect('question');
    await page.keyboard.press('Enter');
    await dialog.waitFor({state: 'detached'});
    assert.ok(await button('Delete').evaluate((each) => each === document.activeElement));
}

async function hostileGuest() {
    await page.goto(order.link);
    await heading('Overview');
    await open(`/sessions/${order.session}`);
    await page.locator('summary', {hasText: 'display'}).click();
    await see(order.markup, page.locator('.output'));
    await see('in a frame', page.frameLocator('iframe'));
    await page.locator('img.result').waitFor();
    for (const view of [
        `/sessions/${order.session}/files`,
        '/sessions',
        '/audit',
        '/usage?label=note',
    ]) {
        await open(view);
        await see(order.markup);
    }
    const inline = () => document.body.insertAdjacentHTML('beforeend', '<b>');
    await assert.rejects(page.evaluate(inline), /TrustedHTML/);

    const preview = await context.newPage();
    await preview.goto(order.preview);
    const reach = async (api) => ({
        kept: Object.keys(localStorage),
        read: await fetch(`${api}/v1/identity`, {credentials: 'include'}).then(
            (reply) => reply.status,
            String,
        ),
    });
    return {preview: await preview.evaluate(reach, origin), cookies: await context.cookies(origin)};
}

async function companySignIn() {
    await open('/usage?by=image');
    await page.getByRole('button', {name: 'company'}).click();
    await page.locator('[name=login]').fill(order.login);
    await page.locator('[name=password]').fill('any');
    await page.keyboard.press('Enter');
    await button('Continue').click();
    await heading('Usage');
    assert.equal(page.url(), `${origin}/console/usage?by=image`);
    const account = await page.locator('.account p').textContent();

    await button('Sign out').click();
    await open('/callback?code=planted&state=guessed');
    await see('not begun in this tab');
    return {account};
}

async function manySessions() {
    const asked = [];
    page.on(
        'request',
        (request) => request.url().includes('/v1/sessions') && asked.push(request.url()),
    );
    await page.goto(order.link);
    await link('Sessions').click();
    await page.getByLabel('State').selectOption('Ended');
    await button('Search').click();
    await button('Next page').click();
    await button('First page').click();
    const rows = await page
        .locator('tbody tr')
        .nth(1)
        .waitFor()
        .then(() => page.locator('tbody tr').count());
    await page.getByLabel('Labels').fill('number=1234');
    await page.keyboard.press('Enter');
    await see('1234', page.locator('tbody'));
    return {rows, found: await page.locator('tbody tr').count(), asked};
}

const scenarios = {fromLinkToBill, everyPage, hostileGuest, companySignIn, manySessions};
try {
    const found = await scenarios[process.argv[2]]();
    assert.deepEqual(troubles, []);
    console.log(JSON.stringify(found ?? {}));
} catch (error) {
    console.error(troubles, page.url(), await page.locator('body').innerText());
    throw error;
} finally {
    await browser.close();
}
