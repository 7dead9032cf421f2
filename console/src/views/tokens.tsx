import type {VNode} from 'preact';
import {path, call} from '../api/client';
import type {Token} from '../api/models';
import {Ask, ShownOnce} from '../ui/actions';
import {time, words} from '../ui/format';
import {Field, type Values} from '../ui/forms';
import {useIdentity} from '../ui/hooks';
import {Badge, View} from '../ui/layout';
import {PagedTable, usePage} from '../ui/table';

const ROLES: [string, string][] = [
    ['tenant', 'Tenant'],
    ['admin', 'Admin: everything'],
    ['metrics', 'Metrics alone'],
];

function create({name, role, tenants = '', days}: Values): Promise<Token> {
    const expires_at = days ? new Date(Date.now() + Number(days) * 86_400_000).toISOString() : null;
    return call('POST', '/v1/tokens', {
        json: {name: name || null, role, tenants: words(tenants), expires_at},
    });
}

export function NewToken({tenant, onDone}: {tenant?: string; onDone?: () => void}): VNode {
    return (
        <Ask
            primary
            label="New token"
            title="New token"
            submit="Create"
            run={create}
            show={({token = ''}) => <ShownOnce what="token" text={token} />}
            onDone={onDone}
        >
            <Field label="What it is for" name="name" placeholder="ci" />
            <Field label="Role" name="role" choices={ROLES} />
            <Field
                label="Tenants"
                name="tenants"
                value={tenant}
                hint="One or more, for the role tenant."
            />
            <Field
                label="Days until it expires"
                name="days"
                type="number"
                min={1}
                placeholder="Never"
            />
        </Ask>
    );
}

export function Tokens(): VNode {
    const {id} = useIdentity();
    const page = usePage<Token>('/v1/tokens');
    return (
        <View title="Tokens" actions={<NewToken onDone={page.reload} />}>
            <PagedTable
                from={page}
                empty="There is no token. Make one for each service that calls mayfly."
                columns={{
                    Name: (each) => (
                        <>
                            {each.name} {each.id === id && <Badge text="yours" />}
                        </>
                    ),
                    Id: (each) => <code>{each.id}</code>,
                    Role: (each) => each.role,
                    Tenants: (each) => each.tenants.join(', '),
                    '#Created': (each) => time(each.created_at),
                    '#Expires': (each) => time(each.expires_at) || 'Never',
                    _Actions: (each) => (
                        <Ask
                            label="Revoke"
                            of={each.name ?? each.id}
                            title={`Revoke ${each.name ?? each.id}?`}
                            danger
                            run={() => call('DELETE', path`/v1/tokens/${each.id}`)}
                            onDone={page.reload}
                        >
                            <p>
                                Whatever uses it is cut off at once
                                {each.id === id && ', this console too'}. That cannot be undone.
                            </p>
                        </Ask>
                    ),
                }}
            />
        </View>
    );
}
