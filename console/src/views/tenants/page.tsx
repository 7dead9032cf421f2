import type {VNode} from 'preact';
import {useState} from 'preact/hooks';
import {Link, useLocation} from 'wouter-preact';
import {path, call, get, withQuery} from '../../api/client';
import type {Tenant} from '../../api/models';
import {Ask, Delete} from '../../ui/actions';
import {bytes, time} from '../../ui/format';
import {Form} from '../../ui/forms';
import {useIdentity, useLoad} from '../../ui/hooks';
import {Card, Code, Facts, Loaded, View} from '../../ui/layout';
import {NewToken} from '../tokens';
import {PolicyFields, policyFrom} from './policy';
import {Secrets} from './secrets';
import {Webhooks} from './webhooks';

function Policy({
    tenant,
    target,
    reload,
}: {tenant: Tenant; target: string; reload: () => void}): VNode {
    const {isAdmin} = useIdentity();
    const [outcome, setOutcome] = useState('');
    const fields = (
        <PolicyFields key={JSON.stringify(tenant)} tenant={tenant} isReadOnly={!isAdmin} />
    );
    const save = async (json: unknown): Promise<void> => {
        setOutcome('');
        const {dropped} = await call<Tenant>('PUT', target, {json});
        setOutcome(
            dropped ? `Saved. These are back at their defaults: ${dropped.join(', ')}.` : 'Saved.',
        );
        reload();
    };
    return (
        <Card title="Policy">
            <p class="muted">
                {isAdmin
                    ? 'An empty field follows its default, which is shown in grey.'
                    : 'Only an admin can change it.'}
            </p>
            {isAdmin ? (
                <Form submit="Save policy" onSubmit={async (values) => save(policyFrom(values))}>
                    {fields}
                </Form>
            ) : (
                fields
            )}
            <output>{outcome}</output>
        </Card>
    );
}

export function TenantView({name}: {name: string}): VNode {
    const {isAdmin} = useIdentity();
    const [, navigate] = useLocation();
    const target = path`/v1/tenants/${name}`;
    const loading = useLoad(() => get<Tenant>(target), [target]);
    const actions = isAdmin && loading.data && (
        <>
            <NewToken tenant={name} />
            <Delete title={`Delete ${name}?`} target={target} onDone={() => navigate('/tenants')}>
                Its snapshots, volumes, images and secrets are lost, and its tokens stop working.
                Its usage stays.
            </Delete>
        </>
    );
    const linkTo = (view: string, text: string): VNode => (
        <Link href={withQuery(view, {tenant: name})}>{text}</Link>
    );
    return (
        <View title={name} actions={actions}>
            <Loaded from={loading}>
                {(tenant) => (
                    <>
                        <Facts
                            of={{
                                Sessions: linkTo(
                                    '/sessions',
                                    `${tenant.sessions} running, ${tenant.paused_sessions} paused`,
                                ),
                                Snapshots: linkTo('/snapshots', bytes(tenant.stored_bytes ?? 0)),
                                Volumes: linkTo('/volumes', 'List'),
                                Usage: linkTo('/usage', 'This month'),
                                Audit: linkTo('/audit', 'Search'),
                                Created: time(tenant.created_at),
                            }}
                        />
                        {tenant.flag && (
                            <Card
                                title="Flagged for abuse"
                                actions={
                                    <Ask
                                        label="Clear flag"
                                        title="Clear the flag?"
                                        run={() => call('DELETE', `${target}/flag`)}
                                        onDone={loading.reload}
                                    >
                                        <p>That says that its abuse has been reviewed.</p>
                                    </Ask>
                                }
                            >
                                <Code>{JSON.stringify(tenant.flag, null, 2)}</Code>
                            </Card>
                        )}
                        <Policy tenant={tenant} target={target} reload={loading.reload} />
                        <Secrets target={`${target}/secrets`} />
                        <Webhooks target={`${target}/webhooks`} />
                    </>
                )}
            </Loaded>
        </View>
    );
}
