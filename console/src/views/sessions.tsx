import type {VNode} from 'preact';
import {Link, Redirect} from 'wouter-preact';
import {path} from '../api/client';
import type {Session} from '../api/models';
import {bytes, time} from '../ui/format';
import {Field, Filters, TenantField} from '../ui/forms';
import {useQuery} from '../ui/hooks';
import {Badge, Labels, View} from '../ui/layout';
import {PagedTable, usePage} from '../ui/table';
import {SessionLink, TenantLink} from './links';

const STATES: [string, string][] = [
    ['', 'All that live'],
    ['running', 'Running'],
    ['assigned', 'Not yet used'],
    ['paused', 'Paused'],
    ['terminated', 'Ended'],
];

export function stateOf(session: Session): VNode {
    const hasFailed = session.reason && !['deleted', 'timeout', 'idle'].includes(session.reason);
    return (
        <Badge
            text={session.reason ? `ended: ${session.reason}` : session.state}
            tone={hasFailed ? 'bad' : undefined}
        />
    );
}

export function Sessions(): VNode {
    const [{id, state, tenant, labels = ''}] = useQuery();
    const label = labels.split(',').map((each) => each.trim());
    const page = usePage<Session>(
        '/v1/sessions',
        {state, tenant, label, order: 'desc', load: true},
        3000,
    );
    if (id) return <Redirect replace href={path`/sessions/${id}`} />;
    return (
        <View title="Sessions">
            <Filters>
                <Field
                    label="Labels"
                    name="labels"
                    value={labels}
                    placeholder="team=search, run=7"
                />
                <Field label="State" name="state" value={state} choices={STATES} />
                <TenantField value={tenant} />
                <Field label="Or an id" name="id" />
            </Filters>
            <PagedTable
                from={page}
                empty={
                    state || tenant || labels ? (
                        <>
                            No session matches. <Link href="/sessions">Show all that live</Link>.
                        </>
                    ) : (
                        <>
                            No session is live. Start one in{' '}
                            <Link href="/playground">the playground</Link>, or see{' '}
                            <Link href="/sessions?state=terminated">those that have ended</Link>.
                        </>
                    )
                }
                columns={{
                    Session: (each) => <SessionLink id={each.id} />,
                    State: stateOf,
                    Tenant: (each) => <TenantLink name={each.tenant} />,
                    Image: (each) => each.image,
                    Labels: (each) => <Labels labels={each.labels} />,
                    '#CPU': (each) => each.load && `${each.load.cpu_percent}%`,
                    '#Memory': (each) => each.load && bytes(each.load.memory_bytes),
                    '#Created': (each) => time(each.created_at),
                }}
            />
        </View>
    );
}
