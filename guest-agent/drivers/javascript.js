// Runs JavaScript cells, as docs/internals/protocols.md says: `node --expose-internals javascript.js FOLDER`.
// The inspector evaluates them as a browser's console does: with await at the top level, and with
// names that may be declared again.
'use strict';

const fs = require('node:fs');
const inspector = require('node:inspector');
const net = require('node:net');
const util = require('node:util');
const vm = require('node:vm');
const modules = require('./mayfly_modules.js');

const EVENTS_FD = 3;
const ORDERS_FD = 4;
const RECEIPTS_FD = 5;
// What node:crypto draws ahead.
const CACHED_UUIDS = 128;
const CACHED_INTEGERS = 1024;
const TEXT_MAX = 32768;
const PNG_SIGNATURE = Buffer.from('89504e47', 'hex');

const folder = process.argv[2];
const session = new inspector.Session();
let cellCount = 0;
let hasServed = false;
/** @type {(error: Error) => void} */
let interrupt = () => {};

/** @param {string} text */
function clip(text) {
    const half = TEXT_MAX / 2;
    return text.length > TEXT_MAX ? `${text.slice(0, half)}...${text.slice(-half)}` : text;
}

/**
 * Going through a buffer mends a string that is not Unicode.
 * @param {string} kind
 * @param {unknown} event
 */
function send(kind, event) {
    const json = JSON.stringify({[kind]: event}, (key, value) =>
        typeof value === 'string' ? Buffer.from(value).toString() : value,
    );
    fs.writeFileSync(EVENTS_FD, `\n${json}\n`);
    if (kind === 'result') fs.readSync(RECEIPTS_FD, Buffer.alloc(1), 0, 1, null);
}

/**
 * @param {unknown} value
 * @param {string} [type] The value's own MIME type, if it is text or bytes of one.
 */
function bundle(value, type) {
    const isBytes = Buffer.isBuffer(value);
    const own = type || (isBytes && value.indexOf(PNG_SIGNATURE) === 0 && 'image/png');
    /** @type {Record<string, string>} */
    const data = {'text/plain': own ? `<${own}>` : clip(util.inspect(value, {depth: 4}))};
    if (own) data[own] = isBytes ? value.toString('base64') : String(value);
    return data;
}

/**
 * @param {unknown} value
 * @param {string} [type]
 */
function display(value, type) {
    send('result', {data: bundle(value, type)});
}

/** @param {unknown} thrown */
function report(thrown) {
    const error = thrown instanceof Error ? thrown : {name: 'Error', message: util.inspect(thrown)};
    const isOurs = (/** @type {string} */ line) =>
        /^\s+at /.test(line) && (line.includes(__dirname) || /node:(inspector|vm)/.test(line));
    const lines = util
        .inspect(thrown)
        .split('\n')
        .filter((line) => !isOurs(line));
    send('error', {
        name: String(error.name),
        value: clip(String(error.message)),
        traceback: clip(lines.join('\n')),
    });
}

/**
 * The value that the inspector describes.
 * @param {inspector.Runtime.RemoteObject} remote
 */
function fetchValue(remote) {
    const {objectId, unserializableValue, value} = remote;
    if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
    const functionDeclaration = 'function () { "use strict"; globalThis._mayfly_value = this; }';
    session.post('Runtime.callFunctionOn', {objectId, functionDeclaration});
    session.post('Runtime.releaseObject', {objectId});
    const fetched = Reflect.get(globalThis, '_mayfly_value');
    Reflect.deleteProperty(globalThis, '_mayfly_value');
    return fetched;
}

/**
 * A signal stops code that runs within the script, and otherwise reaches the process's listener.
 * @param {string} source
 * @returns {Promise<unknown>}
 */
function evaluate(source) {
    const expression = `${modules.rewrite(source)}\n//# sourceURL=cell-${++cellCount}`;
    const request = {expression, replMode: true, awaitPromise: true};
    return new Promise((resolve, reject) => {
        interrupt = reject;
        const post = () =>
            session.post('Runtime.evaluate', request, (error, /** @type {any} */ outcome) => {
                // Only a termination is an error here, and the script's own exception says more.
                if (!error)
                    setImmediate(() => {
                        const thrown = outcome.exceptionDetails;
                        const value = fetchValue(thrown?.exception || outcome.result);
                        thrown ? reject(value) : Promise.resolve(value).then(resolve, reject);
                    });
            });
        Reflect.set(globalThis, Symbol.for('mayfly'), post);
        vm.runInThisContext('globalThis[Symbol.for("mayfly")]()', {
            breakOnSigint: true,
            displayErrors: false,
            filename: __filename,
        });
    });
}

// V8 cannot be made to draw a new seed, so Math.random becomes a generator that can: sfc32.
function reseed() {
    const seed = new Int32Array(4);
    const urandom = fs.openSync('/dev/urandom', 'r');
    fs.readSync(urandom, seed, 0, seed.byteLength, null);
    fs.closeSync(urandom);
    let [a, b, c, count] = seed;
    const next = () => {
        count = (count + 1) | 0;
        const sum = (a + b + count) | 0;
        [a, b, c] = [b ^ (b >>> 9), (c + (c << 3)) | 0, (((c << 21) | (c >>> 11)) + sum) | 0];
        return sum >>> 0;
    };
    Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}

// A base's clones need none of this, since their OpenSSL finds its generators stale. A fork's does not.
function reseedCrypto() {
    try {
        Reflect.get(process, 'dlopen')({exports: {}}, `${__dirname}/reseed-openssl.so`);
    } catch {
        // It is no addon, and has done its work by being loaded.
    }
    const crypto = require('node:crypto');
    for (let i = 0; i < CACHED_UUIDS; i++) crypto.randomUUID();
    for (let i = 0; i < CACHED_INTEGERS; i++) crypto.randomInt(2);
}

// A stream ends only once, and each cell has input of its own.
function renewInput() {
    /** @type {fs.ReadStream | undefined} */
    let stream;
    const get = () => {
        stream = stream || fs.createReadStream('', {fd: 0, autoClose: false});
        return stream;
    };
    Object.defineProperty(process, 'stdin', {configurable: true, get});
}

async function takeOrder() {
    const [flags, cwd, ...changes] = fs.readFileSync(`${folder}/order`, 'utf8').split('\0');
    for (const change of changes.slice(0, -1)) {
        const [name, ...value] = change.split('=');
        if (value.length > 0) process.env[name] = value.join('=');
        else delete process.env[name];
    }
    if (flags.includes('s')) reseed();
    if (flags.includes('s') && hasServed) reseedCrypto();
    hasServed ||= !flags.includes('w');
    renewInput();
    try {
        if (cwd) process.chdir(cwd);
        const cell = fs.readFileSync(`${folder}/cell`, 'utf8');
        const value = await evaluate(flags.includes('w') ? `;{\n${cell}\n}` : cell);
        if (value !== undefined) send('result', {data: bundle(value), is_value: true});
        send('done', 0);
    } catch (error) {
        report(error);
        send('done', 1);
    }
}

for (const stream of [process.stdout, process.stderr])
    Reflect.get(stream, '_handle').setBlocking(true);
Object.assign(globalThis, {display, require: modules.require, _mayfly_import: modules.load});
process.argv.length = 1;
process.execArgv.length = 0;
process.on('SIGINT', () => interrupt(new Error('Script execution was interrupted by `SIGINT`')));
process.on('uncaughtException', (error) => console.error('Uncaught', error));
session.connect();
new net.Socket({fd: ORDERS_FD, readable: true, writable: false}).on('data', takeOrder);
send('ready', true);
