// What the SDK tests share. tests/e2e/test_sdks.py runs them, in a sealed network namespace.
import assert from 'node:assert/strict';
import os from 'node:os';
import {setTimeout as sleep} from 'node:timers/promises';

// With either unset, the SDKs would call the public service, unless they have a domain of ours.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL'])
    if (process.env[name] || process.env.E2B_DOMAIN !== 'own.test')
        assert.match(process.env[name], /^https?:\/\/(127\.0\.0\.1|api\.own\.test):/);
assert.ok(Object.keys(os.networkInterfaces()).every((name) => ['lo', 'wan'].includes(name)));

export const hasKvm = process.env.ISOLATION === 'kvm';
// The release that is half a year old lacks some calls and options.
export const isOlder = Boolean(process.env.IS_OLDER);
export const patient = {requestTimeoutMs: 300_000};

export async function eventually(condition) {
    for (const deadline = Date.now() + 90_000; !(await condition()); await sleep(100))
        assert.ok(Date.now() < deadline, `waited in vain for ${condition}`);
}

/** A sandbox that is killed when the test ends. */
export async function sandboxFor(test, Sandbox, template, options = {}) {
    const made = await Sandbox.create({...patient, ...options, ...(template && {template})});
    test.after(() => made.kill());
    return made;
}

/** Our own API. */
export async function api(path, method = 'GET', fields = undefined) {
    const headers = {Authorization: `Bearer ${process.env.MAYFLY_TOKEN}`};
    const body = JSON.stringify(fields);
    const reply = await fetch(`${process.env.MAYFLY_URL}/v1/${path}`, {method, headers, body});
    assert.ok(reply.ok, path);
    return reply.status === 204 ? undefined : reply.json();
}
