// Calls to the public API. The token is kept in this origin's storage and sent as a header. There is
// no cookie, so no other origin can act with it, a preview's least of all.
import {createParser} from 'eventsource-parser';
import type {Problem} from './models';

const TOKEN_KEY = 'mayfly.token';
export const SIGNED_OUT = 'mayfly-signed-out';

export type Query = Record<string, string | number | boolean | string[] | undefined>;

export interface Options {
    query?: Query;
    json?: unknown;
    body?: BodyInit;
    headers?: Record<string, string>;
    signal?: AbortSignal;
    keepalive?: boolean;
    /** In place of the one that is kept. With null, none is sent. */
    token?: string | null;
}

export interface Page<Item> {
    items: Item[];
    next: string | null;
    unanswered?: string[];
}

export class ApiError extends Error {
    constructor(
        message: string,
        readonly status: number,
    ) {
        super(message);
    }
}

export function keptToken(): string | null {
    return localStorage.getItem(TOKEN_KEY);
}

export function keepToken(token: string): void {
    localStorage.setItem(TOKEN_KEY, token);
}

export function signOut(): void {
    localStorage.removeItem(TOKEN_KEY);
    dispatchEvent(new Event(SIGNED_OUT));
}

/** A path in which each value is one segment, whatever it holds. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
    return String.raw({raw: parts}, ...values.map(encodeURIComponent));
}

/** The API reads a plus as itself, so a space is never written as one. */
export function withQuery(target: string, query: Query = {}): string {
    const pairs = Object.entries(query).flatMap(([name, value]) =>
        [value ?? '']
            .flat()
            .flatMap((each) => (each === '' ? [] : `${name}=${encodeURIComponent(each)}`)),
    );
    return pairs.length ? `${target}?${pairs.join('&')}` : target;
}

async function errorOf(response: Response): Promise<ApiError> {
    const problem: Partial<Problem> = await response.json().catch(() => ({}));
    return new ApiError(problem.detail ?? `the server answers ${response.status}`, response.status);
}

export async function send(
    method: string,
    target: string,
    options: Options = {},
): Promise<Response> {
    const token = options.token === undefined ? keptToken() : options.token;
    const response = await fetch(withQuery(target, options.query), {
        method,
        headers: {...(token && {Authorization: `Bearer ${token}`}), ...options.headers},
        body: options.json === undefined ? options.body : JSON.stringify(options.json),
        signal: options.signal,
        keepalive: options.keepalive,
        credentials: 'omit',
        cache: 'no-store',
    }).catch((error: Error) => {
        if (error.name === 'AbortError') throw error;
        throw new ApiError('mayfly cannot be reached. Check that its daemon is running', 0);
    });
    if (response.status === 401 && token && token === keptToken()) signOut();
    if (!response.ok) throw await errorOf(response);
    return response;
}

export async function call<Reply = void>(
    method: string,
    target: string,
    options: Options = {},
): Promise<Reply> {
    const headers = {Accept: 'application/json', ...options.headers};
    const text = await (await send(method, target, {...options, headers})).text();
    return text ? JSON.parse(text) : (undefined as Reply);
}

/** A look never resumes a session that has just been paused. */
export function get<Reply>(target: string, query?: Query): Promise<Reply> {
    return call('GET', target, {query, headers: {'Mayfly-Resume': 'false'}});
}

/** For a list that is known to be short. */
export async function getAll<Item>(target: string, query?: Query): Promise<Item[]> {
    const items: Item[] = [];
    for (let cursor: string | null = ''; cursor !== null; ) {
        const page: Page<Item> = await get(target, {...query, limit: 1000, cursor});
        items.push(...page.items);
        cursor = page.next;
    }
    return items;
}

export interface ServerEvent {
    id?: string;
    name: string;
    data: Record<string, unknown>;
}

/** Until the stream ends. */
export async function readEvents(
    response: Response,
    take: (event: ServerEvent) => void,
): Promise<void> {
    const parser = createParser({
        onEvent: ({id, event, data}) => take({id, name: event ?? '', data: JSON.parse(data)}),
    });
    await response.body
        ?.pipeThrough(new TextDecoderStream())
        .pipeTo(new WritableStream({write: (text) => parser.feed(text)}));
}

/** As bytes of no type, so that a browser never shows a guest's file as a page of this origin. */
export async function download(name: string, target: string, options: Options): Promise<void> {
    const bytes = await (await send('GET', target, options)).blob();
    const link = document.createElement('a');
    link.href = URL.createObjectURL(new Blob([bytes], {type: 'application/octet-stream'}));
    link.download = name;
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
