import type {VNode} from 'preact';
import {path, call} from '../../api/client';
import type {Preview, Session} from '../../api/models';
import {Ask, Delete, ShownOnce} from '../../ui/actions';
import {time} from '../../ui/format';
import {Field} from '../../ui/forms';
import {Table} from '../../ui/table';

/** It opens in a tab of its own, on another origin, with no way back to this one. */
function showUrl({url = ''}: Preview): VNode {
    return (
        <>
            <ShownOnce what="URL" text={url} />
            <p>
                <a href={url} target="_blank" rel="noopener noreferrer">
                    Open it in a new tab
                </a>
            </p>
        </>
    );
}

export function Previews({session, reload}: {session: Session; reload: () => void}): VNode {
    const previews = path`/v1/sessions/${session.id}/previews`;
    const make = (port: string, isPublic: boolean): Promise<Preview> =>
        call('POST', previews, {json: {port: Number(port), public: isPublic}});
    return (
        <>
            <div class="toolbar">
                <span class="muted">A preview is a URL for a web server in the session.</span>
                <Ask
                    label="New preview"
                    title="New preview"
                    submit="Create"
                    run={({port = '', access}) => make(port, access === 'public')}
                    show={showUrl}
                    onDone={reload}
                >
                    <Field
                        label="Port"
                        name="port"
                        type="number"
                        min={1}
                        max={65535}
                        value="8000"
                        required
                    />
                    <Field
                        label="Open to"
                        name="access"
                        choices={[
                            ['private', 'Whoever has its secret URL'],
                            ['public', 'Anyone'],
                        ]}
                    />
                </Ask>
            </div>
            <Table
                items={Object.entries(session.previews ?? {})}
                empty="There is no preview. Start a server in the terminal, and make one for its port."
                columns={{
                    Port: ([port]) => (port === '*' ? 'All' : port),
                    'Open to': ([, each]) => (each.public ? 'Anyone' : 'Its secret URL'),
                    Expires: ([, each]) => time(each.expires_at),
                    _Actions: ([port, each]) => (
                        <>
                            {port !== '*' && (
                                <Ask
                                    label="New URL"
                                    of={port}
                                    title={`Another URL for port ${port}`}
                                    run={() =>
                                        call<Preview>('POST', previews, {
                                            json: {
                                                port: Number(port),
                                                public: each.public,
                                                host_header: each.host_header,
                                            },
                                        })
                                    }
                                    show={showUrl}
                                    onDone={reload}
                                >
                                    <p>Its earlier URLs go on working.</p>
                                </Ask>
                            )}
                            <Delete
                                title="Delete this preview?"
                                of={port}
                                target={previews + path`/${port}`}
                                onDone={reload}
                            >
                                All its URLs stop working.
                            </Delete>
                        </>
                    ),
                }}
            />
        </>
    );
}
