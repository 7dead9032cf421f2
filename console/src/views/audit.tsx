import type {ComponentChildren, VNode} from 'preact';
import type {AuditRecord} from '../api/models';
import {time} from '../ui/format';
import {Field, Filters, TenantField} from '../ui/forms';
import {useIdentity, useQuery} from '../ui/hooks';
import {Badge, Code, View} from '../ui/layout';
import {PagedTable, usePage} from '../ui/table';
import {SessionLink} from './links';

const USUAL_KINDS = [
    'session.created',
    'session.ended',
    'exec.started',
    'egress.allowed',
    'egress.denied',
    'denied',
    'abuse',
    'signed_in',
    'token.created',
];

export function detailsOf({
    number,
    hash,
    time,
    kind,
    actor,
    tenant,
    session,
    recorded_by,
    ...rest
}: AuditRecord): string {
    return Object.entries(rest)
        .map(
            ([name, value]) =>
                `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
        )
        .join(' ');
}

export const auditColumns: Record<string, (record: AuditRecord) => ComponentChildren> = {
    Time: (each) => <time dateTime={each.time}>{time(each.time)}</time>,
    Kind: ({kind = ''}) => (
        <Badge text={kind} tone={/denied|abuse|failed/.test(kind) ? 'bad' : 'plain'} />
    ),
    Tenant: (each) => each.tenant,
    Session: (each) => <SessionLink id={each.session} />,
    Details: (each) => (
        <details class="record">
            <summary>{detailsOf(each).slice(0, 200) || `actor=${each.actor}`}</summary>
            <Code>{JSON.stringify(each, null, 2)}</Code>
        </details>
    ),
};

export function Audit(): VNode {
    const {tenants} = useIdentity();
    const [{kind, session, destination, since, tenant = tenants[0]}] = useQuery();
    const page = usePage<AuditRecord>('/v1/audit', {
        kind,
        session,
        destination,
        since,
        tenant,
        order: 'desc',
    });
    return (
        <View
            title="Audit"
            actions={
                <button type="button" onClick={page.reload}>
                    Refresh
                </button>
            }
        >
            <Filters>
                <Field
                    label="Kind"
                    name="kind"
                    value={kind}
                    suggestions={USUAL_KINDS}
                    placeholder="All"
                />
                <TenantField value={tenant} required={tenants.length > 1} />
                <Field label="Session" name="session" value={session} />
                <Field
                    label="Destination"
                    name="destination"
                    value={destination}
                    placeholder="HOST or HOST:PORT"
                />
                <Field label="Since, in UTC" name="since" type="date" value={since} />
            </Filters>
            <PagedTable
                from={page}
                columns={auditColumns}
                empty="No record matches. Try fewer filters, or an earlier date."
            />
        </View>
    );
}
