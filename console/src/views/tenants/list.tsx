import type {VNode} from 'preact';
import {useLocation} from 'wouter-preact';
import {path, ApiError, call, get} from '../../api/client';
import type {Tenant} from '../../api/models';
import {Ask} from '../../ui/actions';
import {bytes, money, time} from '../../ui/format';
import {Field, type Values} from '../../ui/forms';
import {useIdentity} from '../../ui/hooks';
import {Badge, View} from '../../ui/layout';
import {PagedTable, usePage} from '../../ui/table';
import {TenantLink} from '../links';
import {SettingFields, policyFrom} from './policy';

const FIRST_SETTINGS = ['max_concurrent', 'network.allow'];

/** A PUT would replace the policy of one that exists. */
async function create({name = '', ...values}: Values): Promise<Tenant> {
    const target = path`/v1/tenants/${name}`;
    const exists = await get(target).catch((error) => {
        if (!(error instanceof ApiError && error.status === 404)) throw error;
    });
    if (exists) throw new Error(`there is a tenant ${name} already. Choose another name`);
    return call('PUT', target, {json: policyFrom(values)});
}

export function Tenants(): VNode {
    const {isAdmin} = useIdentity();
    const [, navigate] = useLocation();
    const adding = isAdmin && (
        <Ask
            primary
            label="New tenant"
            title="New tenant"
            submit="Create"
            run={async (values) => navigate(path`/tenants/${(await create(values)).name ?? ''}`)}
        >
            <Field
                label="Name"
                name="name"
                required
                hint="Letters, digits, hyphens, underscores and dots."
            />
            <SettingFields paths={FIRST_SETTINGS} tenant={{}} />
        </Ask>
    );
    return (
        <View title="Tenants" actions={adding}>
            <PagedTable
                from={usePage<Tenant>('/v1/tenants', {}, 5000)}
                empty="This token has no tenant."
                columns={{
                    Tenant: (each) => (
                        <>
                            <TenantLink name={each.name} />{' '}
                            {each.flagged && <Badge text="flagged" />}
                        </>
                    ),
                    '#Sessions': (each) => `${each.sessions} of ${each.max_concurrent}`,
                    '#Paused': (each) => each.paused_sessions,
                    '#In snapshots': (each) => bytes(each.stored_bytes ?? 0),
                    '#Monthly budget': (each) =>
                        typeof each.monthly_budget === 'number' && money(each.monthly_budget),
                    '#Created': (each) => time(each.created_at),
                }}
            />
        </View>
    );
}
