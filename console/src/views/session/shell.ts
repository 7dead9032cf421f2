// A shell on a terminal in a guest.
import {path, ApiError, type ServerEvent, call, readEvents, send} from '../../api/client';

const COMMAND = 'if command -v bash >/dev/null; then exec bash -l; else exec sh -l; fi';
const RETRY_PERIOD = 1000;

export interface Size {
    rows: number;
    cols: number;
}

export class RemoteShell {
    private readonly closing = new AbortController();
    private unsent = '';
    private isSending = false;

    private constructor(private readonly exec: string) {}

    static async start(id: string, pty: Size): Promise<RemoteShell> {
        const json = {command: COMMAND, pty, background: true, env: {TERM: 'xterm-256color'}};
        const {exec_id} = await call<{exec_id: string}>('POST', path`/v1/sessions/${id}/exec`, {
            json,
        });
        return new RemoteShell(path`/v1/sessions/${id}/execs/${exec_id}`);
    }

    /** Until the shell exits. After a restart of the daemon, it goes on where it was. */
    async follow(write: (data: string | Uint8Array) => void): Promise<void> {
        let last = '0';
        let isOver = false;
        const take = ({id, name, data}: ServerEvent): void => {
            last = id ?? last;
            // Attaching again would resume a session that has been paused.
            isOver ||= name === 'exit' || (name === 'problem' && data.cause !== 'restart');
            if (name === 'stdout')
                write(
                    (data.text as string) ??
                        Uint8Array.from(atob(data.base64 as string), (each) => each.charCodeAt(0)),
                );
        };
        const {signal} = this.closing;
        while (!isOver && !signal.aborted) {
            try {
                await readEvents(
                    await send('GET', `${this.exec}/events`, {
                        headers: {'Last-Event-ID': last},
                        signal,
                    }),
                    take,
                );
            } catch (error) {
                if (error instanceof ApiError && error.status >= 400 && error.status < 500)
                    throw error;
            }
            if (!isOver) await new Promise((resolve) => setTimeout(resolve, RETRY_PERIOD));
        }
    }

    /** One request at a time, so that keys arrive in order. */
    async type(keys: string): Promise<void> {
        this.unsent += keys;
        if (this.isSending) return;
        this.isSending = true;
        try {
            while (this.unsent) {
                const body = this.unsent;
                this.unsent = '';
                await call('POST', `${this.exec}/stdin`, {body});
            }
        } finally {
            this.isSending = false;
        }
    }

    resize({rows, cols}: Size): Promise<void> {
        return call('POST', `${this.exec}/resize`, {json: {rows, cols}});
    }

    detach(): void {
        this.closing.abort();
    }

    /** It works while the page is being closed too. */
    hangUp(): Promise<void> {
        this.detach();
        return call('POST', `${this.exec}/signal`, {json: {signal: 'HUP'}, keepalive: true});
    }
}
