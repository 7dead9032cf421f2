import type {VNode} from 'preact';
import {useRef} from 'preact/hooks';
import {Link} from 'wouter-preact';
import {path, call, download, withQuery} from '../../api/client';
import type {Entry, Session} from '../../api/models';
import {Action, Ask} from '../../ui/actions';
import {bytes, time} from '../../ui/format';
import {useQuery} from '../../ui/hooks';
import {PagedTable, usePage} from '../../ui/table';

/** A download passes through the browser's memory. */
const DOWNLOAD_BYTES_MAX = 2 ** 31;

function Crumbs({folder, hrefOf}: {folder: string; hrefOf: (folder: string) => string}): VNode {
    const names = folder.split('/').filter(Boolean);
    const above = names.map((name, index) => ({
        name,
        whole: `/${names.slice(0, index + 1).join('/')}`,
    }));
    return (
        <nav class="crumbs" aria-label="Folder">
            <Link href={hrefOf('/')} aria-label="The root folder">
                /
            </Link>
            {above.map(({name, whole}) => (
                <Link key={whole} href={hrefOf(whole)}>
                    {name}
                </Link>
            ))}
        </nav>
    );
}

export function Files({session}: {session: Session}): VNode {
    const [{folder = session.cwd ?? '/workspace'}] = useQuery();
    const files = path`/v1/sessions/${session.id}/files`;
    const page = usePage<Entry>(files, {path: folder, limit: 200});
    const chooser = useRef<HTMLInputElement>(null);
    const hrefOf = (folder: string): string =>
        withQuery(path`/sessions/${session.id}/files`, {folder});
    const within = (name: string): string => `${folder.replace(/\/$/, '')}/${name}`;
    const upload = async (): Promise<void> => {
        for (const file of chooser.current?.files ?? [])
            await call('PUT', files, {query: {path: within(file.name)}, body: file});
    };
    const save = async ({name, type, size}: Entry): Promise<void> => {
        if (size > DOWNLOAD_BYTES_MAX)
            throw new Error(
                `a browser takes files of up to ${bytes(DOWNLOAD_BYTES_MAX)}. Use mayfly cp`,
            );
        const isFolder = type === 'directory';
        await download(isFolder ? `${name}.tar` : name, files, {
            query: {path: within(name)},
            headers: {Accept: isFolder ? 'application/x-tar' : '*/*'},
        });
    };
    return (
        <>
            <div class="toolbar">
                <Crumbs folder={folder} hrefOf={hrefOf} />
                <div class="actions">
                    <button type="button" onClick={page.reload}>
                        Refresh
                    </button>
                    <Ask
                        label="Upload"
                        title={`Upload to ${folder}`}
                        run={upload}
                        onDone={page.reload}
                    >
                        <p>A file there with the same name is replaced.</p>
                        <input
                            type="file"
                            aria-label="Files to upload"
                            ref={chooser}
                            multiple
                            required
                        />
                    </Ask>
                </div>
            </div>
            <PagedTable
                from={page}
                empty="This folder is empty. Upload a file, or make one in the terminal."
                columns={{
                    Name: ({name, type}) =>
                        type === 'directory' ? (
                            <Link href={hrefOf(within(name))}>{name}/</Link>
                        ) : (
                            name
                        ),
                    Type: (each) => each.type,
                    Mode: (each) => each.mode,
                    '#Size': (each) => each.type === 'file' && bytes(each.size),
                    '#Changed': (each) => time(each.modified_at),
                    _Actions: (each) => (
                        <>
                            {each.type !== 'other' && (
                                <Action label="Download" of={each.name} run={() => save(each)} />
                            )}
                            <Ask
                                label="Delete"
                                of={each.name}
                                title={`Delete ${each.name}?`}
                                danger
                                onDone={page.reload}
                                run={() =>
                                    call('DELETE', files, {
                                        query: {path: within(each.name), recursive: true},
                                    })
                                }
                            >
                                <p>
                                    {each.type === 'directory'
                                        ? 'All that is in it goes too.'
                                        : 'That cannot be undone.'}
                                </p>
                            </Ask>
                        </>
                    ),
                }}
            />
        </>
    );
}
