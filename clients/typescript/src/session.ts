// A session: one sandbox, until it is deleted or times out.
import {Client, newKey, segment} from './client.js';
import {MayflyError} from './errors.js';
import {Files} from './files.js';
import type * as models from './models.js';
import {Process} from './process.js';
import type {Event, Result} from './result.js';

export interface RunOptions extends models.ExecOptions {
    onEvent?: (event: Event) => unknown;
    /** It gives up the wait, and the exec. A cell keeps its variables. */
    signal?: AbortSignal;
}

const program = (command: string | string[]): object =>
    typeof command === 'string' ? {command} : {argv: command};

/** With `await using`, it and its forks are deleted at the end of the block. */
export class Session implements AsyncDisposable {
    readonly id: string;
    readonly files: Files;
    #path: string;
    #forks: Session[] = [];

    constructor(
        readonly client: Client,
        public info: models.SessionInfo,
    ) {
        this.id = info.id;
        this.#path = `sessions/${info.id}`;
        this.files = new Files(client, this.#path);
    }

    static async create(settings: models.NewSession = {}, client = new Client()): Promise<Session> {
        return new Session(
            client,
            await client.call('POST', 'sessions', {json: settings, headers: newKey()}),
        );
    }

    static async connect(id: string, client = new Client()): Promise<Session> {
        return new Session(client, await client.call('GET', `sessions/${segment(id)}`));
    }

    async [Symbol.asyncDispose](): Promise<void> {
        await Promise.all([
            this.delete(),
            ...this.#forks.splice(0).map((each) => each[Symbol.asyncDispose]()),
        ]);
    }

    delete(): Promise<void> {
        return this.client.deleteSession(this.id);
    }

    async #run(what: object, {onEvent, signal, ...options}: RunOptions): Promise<Result> {
        const process = new Process(this.client, this.#path, '', {...what, ...options});
        try {
            return await process.wait(onEvent, signal);
        } catch (error) {
            if (process.id && !(error instanceof MayflyError))
                await Promise.allSettled([process.kill('code' in what ? 'INT' : 'KILL')]);
            throw error;
        }
    }

    /** A line for bash, or a program's arguments. It runs once, whatever breaks meanwhile. */
    run(command: string | string[], options: RunOptions = {}): Promise<Result> {
        return this.#run(program(command), options);
    }

    /** A cell, whose variables stay for the next. */
    runCode(code: string, options: RunOptions = {}): Promise<Result> {
        return this.#run({code}, options);
    }

    /** In the background. */
    async start(command: string | string[], options: models.ExecOptions = {}): Promise<Process> {
        const json = {...program(command), ...options, background: true};
        return this.process((await this.#post<{exec_id: string}>('exec', json)).exec_id);
    }

    process(execId: string): Process {
        return new Process(this.client, this.#path, execId);
    }

    #post<T>(route: string, json: object): Promise<T> {
        return this.client.call('POST', `${this.#path}/${route}`, {json, headers: newKey()});
    }

    async #change(method: string, route: string, json?: object): Promise<models.SessionInfo> {
        this.info = await this.client.call(method, this.#path + route, {json});
        return this.info;
    }

    refresh(): Promise<models.SessionInfo> {
        return this.#change('GET', '');
    }

    update(changes: models.SessionChange): Promise<models.SessionInfo> {
        return this.#change('PATCH', '', changes);
    }

    /** Its next use resumes it. */
    pause({store = false} = {}): Promise<models.SessionInfo> {
        return this.#change('POST', '/pause', {store});
    }

    resume(): Promise<models.SessionInfo> {
        return this.#change('POST', '/resume');
    }

    snapshot(options: models.NewSnapshot = {}): Promise<models.Snapshot> {
        return this.#post('snapshot', options);
    }

    /** Copies, with its memory. With `detach`, they outlive its block. */
    async fork(
        count = 1,
        {detach, ...options}: models.ForkOptions & {detach?: boolean} = {},
    ): Promise<Session[]> {
        const made = await this.#post<{items: models.SessionInfo[]}>('fork', {count, ...options});
        const children = made.items.map((info) => new Session(this.client, info));
        if (!detach) this.#forks.push(...children);
        return children;
    }

    /** A URL at which a browser reaches that port. */
    async preview(port: number, options: models.NewPreview = {}): Promise<string> {
        const json = {port, ...options};
        return (await this.client.call<{url: string}>('POST', `${this.#path}/previews`, {json}))
            .url;
    }

    usage(): Promise<models.Usage> {
        return this.client.call('GET', `${this.#path}/usage`);
    }

    audit(filters: Record<string, string> = {}): Promise<models.AuditRecord[]> {
        return this.client.audit({session: this.id, tenant: this.info.tenant, ...filters});
    }
}
