// Following one exec to its end, through broken connections, pauses and restarts of the daemon.
import {setTimeout as sleep} from 'node:timers/promises';
import {EventSourceParserStream} from 'eventsource-parser/stream';
import {type Client, connectionFailure, newKey, segment} from './client.js';
import * as errors from './errors.js';
import type {SessionInfo} from './models.js';
import {type Event, Result} from './result.js';

const POLL_MS = 500;
const PASSING = [
    errors.ConnectionFailedError,
    errors.RequestInterruptedError,
    errors.GuestUnresponsiveError,
];

export class Process {
    #client: Client;
    #sessionPath: string;
    #body?: object;
    #key = newKey();
    #hasBegun = false;

    /** With a `body` in place of an id, the exec starts when its events are first read. */
    constructor(
        client: Client,
        sessionPath: string,
        public id: string,
        body?: object,
    ) {
        [this.#client, this.#sessionPath, this.#body] = [client, sessionPath, body];
    }

    get #path(): string {
        return `${this.#sessionPath}/execs/${segment(this.id)}`;
    }

    async *#read(after: string, signal?: AbortSignal): AsyncGenerator<[string, Event]> {
        const reply = await (this.id
            ? this.#client.send('GET', `${this.#path}/events`, {
                  headers: {'Last-Event-ID': after},
                  signal,
              })
            : this.#client.send('POST', `${this.#sessionPath}/exec`, {
                  json: this.#body,
                  headers: this.#key,
                  signal,
              }));
        this.#hasBegun = true;
        const text = reply.body?.pipeThrough(new TextDecoderStream());
        const events = text?.pipeThrough(new EventSourceParserStream()) ?? [];
        try {
            for await (const {id = after, event, data} of events) {
                if (event === 'problem') throw errors.errorFor(JSON.parse(data));
                yield [id, {name: event, data: JSON.parse(data)} as Event];
            }
        } catch (cause) {
            throw connectionFailure(cause, this.#client.url);
        }
        throw new errors.ConnectionFailedError('the stream has ended before its exec');
    }

    /** Attaching would undo somebody's pause. */
    async #awaitResume(signal?: AbortSignal): Promise<void> {
        while ((await this.#client.call<SessionInfo>('GET', this.#sessionPath)).state === 'paused')
            await sleep(POLL_MS, undefined, {signal});
    }

    /** From the start, each once. A command that is waited for outlasts a timeout's pause. */
    async *events(signal?: AbortSignal): AsyncGenerator<Event> {
        for (let [after, deadline] = ['0', 0]; ; ) {
            let cause: string | undefined;
            try {
                for await (const [id, event] of this.#read(after, signal)) {
                    [after, deadline] = [id, 0];
                    if (event.name === 'start') this.id = event.data.exec_id;
                    yield event;
                    cause = event.name === 'paused' ? event.data.cause : undefined;
                    if (cause === 'timeout' && this.#body) break;
                    if (event.name === 'exit') return;
                }
            } catch (error) {
                deadline ||= performance.now() + 1000 * this.#client.patience_s;
                const isPassing = this.#hasBegun && PASSING.some((kind) => error instanceof kind);
                if (!isPassing || performance.now() > deadline) throw error;
                if (error instanceof errors.ApiError) cause = error.problem.cause;
                await sleep(POLL_MS, undefined, {signal});
            }
            if (cause && cause !== 'restart' && !(cause === 'timeout' && this.#body))
                await this.#awaitResume(signal);
        }
    }

    async wait(onEvent?: (event: Event) => unknown, signal?: AbortSignal): Promise<Result> {
        const result = new Result();
        for await (const event of this.events(signal)) {
            result.add(event);
            await onEvent?.(event);
        }
        return result;
    }

    /** To its standard input, which needs stdin_open. */
    send(data: string | Uint8Array, {close = false} = {}): Promise<void> {
        return this.#client.call('POST', `${this.#path}/stdin`, {body: () => data, query: {close}});
    }

    kill(signal = 'KILL'): Promise<void> {
        return this.#client.call('POST', `${this.#path}/signal`, {json: {signal}});
    }
}
