// The connection to a daemon, and the calls that are about no one session.
import {randomUUID} from 'node:crypto';
import {setTimeout as sleep} from 'node:timers/promises';
import * as errors from './errors.js';
import type {AuditRecord, Problem, Secret, SessionInfo, Snapshot} from './models.js';

export interface ClientOptions {
    /** MAYFLY_URL by default. */
    url?: string;
    /** MAYFLY_TOKEN by default. */
    token?: string;
    /** For how long a request that was refused for now, or cut off, is repeated. 60 by default. */
    patience_s?: number;
}

export type Query = Record<string, string | number | boolean | string[] | undefined>;

export interface CallOptions {
    json?: unknown;
    /** It is called for each try. */
    body?: () => RequestInit['body'];
    query?: Query;
    headers?: Record<string, string>;
    signal?: AbortSignal;
}

export const newKey = (): Record<string, string> => ({'Idempotency-Key': randomUUID()});

export function segment(name: string): string {
    if (['', '.', '..'].includes(name)) throw new TypeError(`"${name}" is no name`);
    return encodeURIComponent(name);
}

async function refusalIn(reply: Response): Promise<errors.ApiError> {
    const {status, statusText: title} = reply;
    if (reply.headers.get('Content-Type') === 'application/problem+json')
        return errors.errorFor((await reply.json()) as Problem);
    await reply.body?.cancel();
    return new errors.ApiError({type: '', title, status, detail: `${status} ${title}`});
}

function mayRepeat(error: errors.ApiError, isSafe: boolean): boolean {
    if (error instanceof errors.RequestInterruptedError)
        return isSafe || error.problem.began === false;
    return [429, 503].includes(error.status) || (isSafe && error.status === 502);
}

/** Fetch gives a network's errors this form. Any other is thrown again. */
export function connectionFailure(error: unknown, url: string): errors.ConnectionFailedError {
    if (!(error instanceof TypeError && error.cause)) throw error;
    return new errors.ConnectionFailedError(`cannot reach ${url}: ${error.cause}`, {
        cause: error.cause,
    });
}

export class Client {
    readonly url: string;
    readonly patience_s: number;
    #token: string;
    #hasReached = false;

    constructor({url, token, patience_s = 60}: ClientOptions = {}) {
        this.url = (url || process.env.MAYFLY_URL || 'http://127.0.0.1:7411').replace(/\/+$/, '');
        this.patience_s = patience_s;
        this.#token = (token || process.env.MAYFLY_TOKEN || '').trim();
        if (!this.#token) throw new errors.MayflyError('set MAYFLY_TOKEN, or pass a token');
    }

    #fetch(method: string, path: string, options: CallOptions): Promise<Response> {
        const {json, body, query = {}, headers, signal} = options;
        const pairs = Object.entries(query).flatMap(([name, value]) =>
            [value ?? []].flat().map((each) => `${name}=${encodeURIComponent(each)}`),
        );
        return fetch(`${this.url}/v1/${path}${pairs.length ? '?' : ''}${pairs.join('&')}`, {
            method,
            headers: {Authorization: `Bearer ${this.#token}`, ...headers},
            body: body ? body() : JSON.stringify(json),
            duplex: 'half',
            redirect: 'error',
            signal,
        });
    }

    /** For any route under /v1. It repeats no request that might then happen twice. */
    async send(method: string, path: string, options: CallOptions = {}): Promise<Response> {
        const isSafe = method !== 'POST' || 'Idempotency-Key' in (options.headers ?? {});
        const deadline = performance.now() + 1000 * this.patience_s;
        for (let delay = 100; ; delay = Math.min(2 * delay, 2000)) {
            let error: Error;
            let isPassing: boolean;
            let wait = delay;
            try {
                const reply = await this.#fetch(method, path, options);
                this.#hasReached = true;
                if (reply.ok) return reply;
                const refusal = await refusalIn(reply);
                [error, isPassing] = [refusal, mayRepeat(refusal, isSafe)];
                wait = 1000 * Number(reply.headers.get('Retry-After')) || delay;
            } catch (cause) {
                error = connectionFailure(cause, this.url);
                const code = (error.cause as NodeJS.ErrnoException).code ?? '';
                const wasCut = ['UND_ERR_SOCKET', 'ECONNRESET', 'EPIPE'].includes(code);
                isPassing =
                    code === 'ECONNREFUSED'
                        ? this.#hasReached
                        : isSafe && (wasCut || this.#hasReached);
            }
            if (!isPassing || performance.now() + wait > deadline) throw error;
            await sleep(wait * (1 + Math.random() / 2), undefined, {signal: options.signal});
        }
    }

    /** The same, for an answer in JSON or with no body. */
    async call<T = void>(method: string, path: string, options?: CallOptions): Promise<T> {
        const text = await this.read(await this.send(method, path, options));
        return (text.length ? JSON.parse(text.toString()) : undefined) as T;
    }

    async read(reply: Response): Promise<Buffer> {
        try {
            return Buffer.from(await reply.arrayBuffer());
        } catch (cause) {
            throw connectionFailure(cause, this.url);
        }
    }

    /** Of all the pages of a list. */
    async items<T>(path: string, query: Query = {}): Promise<T[]> {
        const found: T[] = [];
        let cursor: string | undefined;
        do {
            const page = await this.call<{items: T[]; next: string | null}>('GET', path, {
                query: {...query, limit: 1000, cursor},
            });
            found.push(...page.items);
            cursor = page.next ?? undefined;
        } while (cursor);
        return found;
    }

    sessions(labels: Record<string, string> = {}, state?: string): Promise<SessionInfo[]> {
        const label = Object.entries(labels).map((pair) => pair.join('='));
        return this.items('sessions', {label, state});
    }

    deleteSession(id: string): Promise<void> {
        return this.call('DELETE', `sessions/${segment(id)}`);
    }

    snapshots(name?: string): Promise<Snapshot[]> {
        return this.items('snapshots', {name});
    }

    deleteSnapshot(id: string): Promise<void> {
        return this.call('DELETE', `snapshots/${segment(id)}`);
    }

    putSecret(tenant: string, name: string, secret: Secret): Promise<void> {
        return this.call('PUT', `tenants/${segment(tenant)}/secrets/${segment(name)}`, {
            json: secret,
        });
    }

    deleteSecret(tenant: string, name: string): Promise<void> {
        return this.call('DELETE', `tenants/${segment(tenant)}/secrets/${segment(name)}`);
    }

    /** By session, tenant, destination, kind or since. */
    audit(filters: Record<string, string> = {}): Promise<AuditRecord[]> {
        return this.items('audit', filters);
    }
}
