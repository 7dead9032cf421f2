// What an exec prints and how it ends. All of it is untrusted.
import {ExecFailedError} from './errors.js';
import type {Artifact, CellError, Refusal, Report} from './models.js';

type Bundle = Record<string, string>;
type Output = {text?: string; base64?: string};

export type Event =
    | {name: 'start'; data: {exec_id: string; pid: number}}
    | {name: 'stdout' | 'stderr'; data: Output}
    | {name: 'result'; data: {data: Bundle}}
    | {name: 'error'; data: CellError}
    | {name: 'gap'; data: {reason: string; bytes?: number}}
    | {name: 'paused'; data: {cause: string}}
    | {name: 'exit'; data: Omit<Report, 'stdout' | 'stderr' | 'results' | 'error' | 'state'>};

const POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const STYLE = '*{font:13px sans-serif;background:#fff;border-collapse:collapse}td,th{padding:4px}';

export const outputOf = ({text = '', base64}: Output): Buffer =>
    base64 ? Buffer.from(base64, 'base64') : Buffer.from(text);

const asText = (text: string): string =>
    text.replace(/[&<>"']/g, (each) => `&#${each.charCodeAt(0)};`);

/** A script in a notebook could run code on its machine, so HTML goes in a sandboxed frame. */
function bundleToHtml(bundle: Bundle): string {
    const kind = ['image/png', 'image/jpeg', 'image/svg+xml'].find((each) => each in bundle);
    if (kind) {
        const data =
            kind === 'image/svg+xml' ? Buffer.from(bundle[kind]).toString('base64') : bundle[kind];
        return `<img src="data:${kind};base64,${asText(data)}">`;
    }
    const html = bundle['text/html'];
    if (html === undefined) return `<pre>${asText(bundle['text/plain'] ?? '')}</pre>`;
    const page = `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><style>${STYLE}</style>`;
    const height = Math.min(54 + 26 * html.split('<tr').length, 600);
    return `<iframe sandbox style="width:100%;height:${height}px;border:0" srcdoc="${asText(page + html)}"></iframe>`;
}

export class Result {
    exit_code: number | null = null;
    /** A cell's values, tables and charts, each by MIME type. */
    results: Bundle[] = [];
    error?: CellError;
    timed_out = false;
    oom_killed = false;
    truncated = false;
    duration_ms = 0;
    /** Why the session has ended under it. */
    terminated?: Report['terminated'];
    context_restarted = false;
    refused: Refusal[] = [];
    artifacts: Artifact[] = [];
    #output = {stdout: [] as Buffer[], stderr: [] as Buffer[]};

    bytes(stream: 'stdout' | 'stderr' = 'stdout'): Buffer {
        return Buffer.concat(this.#output[stream]);
    }

    get stdout(): string {
        return this.bytes('stdout').toString();
    }

    get stderr(): string {
        return this.bytes('stderr').toString();
    }

    /** A cell's last value. */
    get text(): string | undefined {
        return this.results.at(-1)?.['text/plain'];
    }

    /** As PNG. */
    get charts(): Buffer[] {
        return this.results.flatMap((each) =>
            'image/png' in each ? [Buffer.from(each['image/png'], 'base64')] : [],
        );
    }

    /** Throws ExecFailedError unless it has succeeded. */
    check(): this {
        if (this.exit_code !== 0) throw new ExecFailedError(this);
        return this;
    }

    add({name, data}: Event): void {
        if (name === 'stdout' || name === 'stderr') this.#output[name].push(outputOf(data));
        else if (name === 'result') this.results.push(data.data);
        else if (name === 'error') this.error = data;
        else if (name === 'gap') this.truncated = true;
        else if (name === 'exit') {
            const ending = Object.entries(data).filter(([field]) => Object.hasOwn(this, field));
            Object.assign(this, Object.fromEntries(ending), {
                truncated: this.truncated || data.truncated,
            });
        }
    }

    /** For Deno's notebooks. */
    [Symbol.for('Jupyter.display')](): Bundle {
        const texts = [this.stdout, this.stderr, this.error?.traceback ?? ''].filter(Boolean);
        const shown = texts.map((text) => `<pre>${asText(text)}</pre>`);
        return {'text/html': [...shown, ...this.results.map(bundleToHtml)].join('')};
    }
}
