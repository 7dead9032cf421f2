// A session's files. A relative path starts from /workspace, and ~ is the user's home.
import {createReadStream, createWriteStream} from 'node:fs';
import fs from 'node:fs/promises';
import {basename, dirname, join, matchesGlob, resolve} from 'node:path';
import {pipeline} from 'node:stream/promises';
import * as tar from 'tar';
import {type Client, type Query, connectionFailure} from './client.js';
import {MayflyError, UnsafeArchiveError} from './errors.js';
import type {Entry} from './models.js';

const TAR = 'application/x-tar';

interface AsUser {
    user?: string;
}

function queryFor(path: string, more: Query): Query {
    return {path: /^(\/|~$|~\/)/.test(path) ? path : `/workspace/${path}`, ...more};
}

const tame = (mode: number): number => (mode & 0o755) | 0o400;

/** tar writes nothing outside the folder, and leaves out a link that leads there. It would also
 * unpack an archive that is compressed, so the files' own sizes are counted too. */
async function unpack(file: string, folder: string, maxBytes: number): Promise<void> {
    let size = 0;
    const filter = (_: string, entry: {size: number; mode?: number}): boolean => {
        entry.mode = tame(entry.mode ?? 0);
        size += entry.size;
        return size <= maxBytes;
    };
    await fs.mkdir(folder, {recursive: true});
    await tar.extract({file, cwd: folder, preserveOwner: false, filter});
    if (size > maxBytes) throw new UnsafeArchiveError('the folder is over max_bytes');
}

export class Files {
    #client: Client;
    #path: string;

    constructor(client: Client, sessionPath: string) {
        [this.#client, this.#path] = [client, `${sessionPath}/files`];
    }

    /** Wholly or not at all, with any missing folders. */
    write(
        path: string,
        data: string | Uint8Array,
        {mode, user}: AsUser & {mode?: number} = {},
    ): Promise<void> {
        const query = queryFor(path, {mode: mode?.toString(8), user});
        return this.#client.call('PUT', this.#path, {body: () => data, query});
    }

    async read(path: string, {user}: AsUser = {}): Promise<Buffer> {
        const reply = await this.#client.send('GET', this.#path, {query: queryFor(path, {user})});
        const bytes = await this.#client.read(reply);
        if (reply.headers.get('Content-Type') === 'application/json')
            throw new MayflyError(`${path} is a folder`);
        return bytes;
    }

    async readText(path: string, options?: AsUser): Promise<string> {
        return (await this.read(path, options)).toString();
    }

    list(path = '.', {user}: AsUser = {}): Promise<Entry[]> {
        return this.#client.items(this.#path, queryFor(`${path}/.`, {user}));
    }

    async delete(
        path: string,
        {recursive, user}: AsUser & {recursive?: boolean} = {},
    ): Promise<void> {
        if (!path) throw new TypeError('name what to delete');
        await this.#client.call('DELETE', this.#path, {query: queryFor(path, {recursive, user})});
    }

    /** A file or a folder becomes `path`. A pattern in `exclude` is for a name at any depth, or for
     * a path within the folder. */
    async upload(
        source: string,
        path = basename(resolve(source)),
        {exclude = [], user}: AsUser & {exclude?: string[]} = {},
    ): Promise<void> {
        const status = await fs.stat(source);
        if (!status.isDirectory()) {
            const query = queryFor(path, {mode: (status.mode & 0o777).toString(8), user});
            return this.#client.call('PUT', this.#path, {
                body: () => createReadStream(source),
                query,
            });
        }
        const filter = (name: string): boolean =>
            !exclude.some((pattern) =>
                [join(name), basename(name)].some((each) => matchesGlob(each, pattern)),
            );
        const body = () => tar.create({cwd: source, filter, strict: true}, ['.']);
        await this.#client.call('PUT', this.#path, {
            body,
            query: queryFor(path, {extract: true, user}),
        });
    }

    /** A file or a folder becomes `destination`. Nothing is written outside that. */
    async download(
        path: string,
        destination: string,
        {max_bytes = 10 * 2 ** 30, user}: AsUser & {max_bytes?: number} = {},
    ): Promise<void> {
        await fs.mkdir(dirname(destination), {recursive: true});
        const drafts = await fs.mkdtemp(join(dirname(destination), '.mayfly-'));
        const draft = join(drafts, 'draft');
        try {
            const {body, headers} = await this.#client.send('GET', this.#path, {
                query: queryFor(path, {user}),
                headers: {Accept: TAR},
            });
            await pipeline(async function* () {
                let size = 0;
                for await (const piece of body ?? []) {
                    size += piece.length;
                    if (size > max_bytes) throw new UnsafeArchiveError(`${path} is over max_bytes`);
                    yield piece;
                }
            }, createWriteStream(draft));
            if (headers.get('Content-Type') === TAR)
                return await unpack(draft, destination, max_bytes);
            await fs.chmod(draft, tame(Number.parseInt(headers.get('Mayfly-Mode') ?? '644', 8)));
            await fs.rename(draft, destination);
        } catch (cause) {
            throw connectionFailure(cause, this.#client.url);
        } finally {
            await fs.rm(drafts, {recursive: true});
        }
    }
}
