// A browser that takes orders, one to a line: "open URL", or "see TEXT". It answers each with a line.
import {createInterface} from 'node:readline';
import {chromium} from 'playwright-core';

const browser = await chromium.launch({executablePath: '/usr/bin/chromium'});
let page;
for await (const line of createInterface({input: process.stdin})) {
    if (line.startsWith('open ')) {
        await page?.close();
        page = await browser.newPage();
        page.setDefaultTimeout(600_000);
        const connected = page.waitForEvent('console', (each) => each.text().includes('connected'));
        await page.goto(line.slice(5));
        await connected;
    } else {
        await page.getByText(line.slice(4)).waitFor();
    }
    console.log(await page.locator('h1').textContent());
}
await browser.close();
