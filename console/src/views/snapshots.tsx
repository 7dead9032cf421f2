import type {VNode} from 'preact';
import {useLocation} from 'wouter-preact';
import {path, call} from '../api/client';
import type {Session, Snapshot} from '../api/models';
import {Action, Delete} from '../ui/actions';
import {bytes, time} from '../ui/format';
import {Field, Filters, TenantField} from '../ui/forms';
import {useQuery} from '../ui/hooks';
import {View} from '../ui/layout';
import {PagedTable, usePage} from '../ui/table';
import {SessionLink, TenantLink} from './links';

export function Snapshots(): VNode {
    const [{tenant, session, name}] = useQuery();
    const [, navigate] = useLocation();
    const page = usePage<Snapshot>('/v1/snapshots', {tenant, session, name});
    const start = async ({id, tenant}: Snapshot): Promise<void> => {
        const made = await call<Session>('POST', '/v1/sessions', {json: {snapshot: id, tenant}});
        navigate(path`/sessions/${made.id}`);
    };
    return (
        <View title="Snapshots">
            <Filters>
                <Field label="Name" name="name" value={name} />
                <Field label="Session" name="session" value={session} />
                <TenantField value={tenant} />
            </Filters>
            <PagedTable
                from={page}
                empty={
                    <>
                        No snapshot is found. Take one with <code>mayfly snapshot SESSION</code>.
                    </>
                }
                columns={{
                    Snapshot: (each) => (
                        <span class="id" title={each.id}>
                            {each.name ?? each.id}
                        </span>
                    ),
                    Kind: (each) => each.kind,
                    Tenant: (each) => <TenantLink name={each.tenant} />,
                    Session: (each) => <SessionLink id={each.session} />,
                    '#Size': (each) => bytes(each.bytes),
                    '#Expires': (each) => time(each.expires_at),
                    _Actions: (each) => (
                        <>
                            <Action
                                label="Start"
                                of={each.name ?? each.id}
                                run={() => start(each)}
                            />
                            <Delete
                                title="Delete this snapshot?"
                                of={each.name ?? each.id}
                                target={path`/v1/snapshots/${each.id}`}
                                onDone={page.reload}
                            >
                                No session can start from {each.name ?? each.id} any more. That
                                cannot be undone.
                            </Delete>
                        </>
                    ),
                }}
            />
        </View>
    );
}
