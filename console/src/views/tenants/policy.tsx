// A tenant's policy as a form. An empty field stays out of the policy, and so follows its default.
import type {VNode} from 'preact';
import type {Tenant} from '../../api/models';
import {words} from '../../ui/format';
import {Field, type Values} from '../../ui/forms';

type Tree = Record<string, unknown>;
type Kind = 'number' | 'gib' | 'list' | 'text' | 'switch' | string[];

const GIB = 2 ** 30;
/** What a list that is set and empty is written as. */
const NONE = 'none';

const GROUPS: Record<string, Record<string, [label: string, kind: Kind, hint?: string]>> = {
    Sessions: {
        max_concurrent: ['Sessions at once', 'number'],
        max_paused: ['Paused sessions', 'number'],
        max_cpus: ['vCPUs in a session', 'number'],
        max_memory_mib: ['MiB of memory in a session', 'number'],
        max_timeout_s: ['Longest timeout, in seconds', 'number'],
        max_lifetime_s: ['Longest life, in seconds', 'number'],
        images: ['Images', 'list'],
        sizes: ['Sizes', 'list'],
    },
    Access: {
        'network.allow': [
            'Hosts that sessions may be allowed',
            'list',
            'Such as @pypi or *.example.org.',
        ],
        broker_scopes: ['Broker scopes', 'list'],
        sudo: ['sudo in the guest', 'switch'],
        public_previews: ['Public previews', 'switch'],
        require_kvm: ['Only on KVM', 'switch'],
        tier: ['Tier of hosts', 'text'],
        priority: ['Priority', ['low', 'normal']],
    },
    Quotas: {
        monthly_budget: ['Monthly budget', 'number', 'Past it, creates are refused.'],
        requests_per_s: ['Requests a second', 'number'],
        snapshot_bytes: ['GiB of snapshots', 'gib'],
        volume_bytes: ['GiB of volumes', 'gib'],
        image_bytes: ['GiB of images', 'gib'],
    },
};
const SETTINGS = Object.assign({}, ...Object.values(GROUPS)) as (typeof GROUPS)[string];

/** The object that has, or is to have, the last name of a path. */
function placeOf(tree: Tree, path: string): [Tree, string] {
    const [first = '', second] = path.split('.');
    if (!second) return [tree, first];
    tree[first] ??= {};
    return [tree[first] as Tree, second];
}

function valueAt(tree: Tree, path: string): unknown {
    const [holder, name] = placeOf(structuredClone(tree), path);
    return holder[name];
}

function givenPolicy(tenant: Tenant): Tree {
    return structuredClone(
        Object.fromEntries(Object.entries(tenant).filter(([name]) => tenant.given?.includes(name))),
    );
}

function toText(value: unknown, kind: Kind): string {
    if (value === undefined || value === null) return '';
    if (kind === 'list') return (value as string[]).join(' ') || NONE;
    return kind === 'switch'
        ? value
            ? 'yes'
            : 'no'
        : String(kind === 'gib' ? Number(value) / GIB : value);
}

function fromText(text: string, kind: Kind): unknown {
    if (kind === 'list') return text === NONE ? [] : words(text);
    if (kind === 'gib') return Math.round(Number(text) * GIB);
    return kind === 'switch' ? text === 'yes' : kind === 'number' ? Number(text) : text;
}

export function policyFrom({rest, ...values}: Values): Tree {
    let policy: Tree;
    try {
        policy = JSON.parse(rest || '{}');
    } catch (error) {
        throw new Error(`the other settings are not JSON: ${(error as Error).message}`);
    }
    for (const [path, [, kind]] of Object.entries(SETTINGS)) {
        const text = values[path];
        if (!text) continue;
        const [holder, name] = placeOf(policy, path);
        holder[name] = fromText(text, kind);
    }
    return policy;
}

export function SettingFields({paths, tenant}: {paths: string[]; tenant: Tenant}): VNode {
    const given = givenPolicy(tenant);
    const fields = Object.entries(SETTINGS)
        .filter(([path]) => paths.includes(path))
        .map(([path, [label, kind, hint]]) => {
            const value = toText(valueAt(given, path), kind);
            const usual = value ? '' : toText(valueAt(tenant as Tree, path), kind);
            const choices =
                kind === 'switch' ? ['yes', 'no'] : Array.isArray(kind) ? kind : undefined;
            const isNumber = kind === 'number' || kind === 'gib';
            return (
                <Field
                    key={path}
                    name={path}
                    {...{label, hint, value}}
                    placeholder={usual}
                    type={isNumber ? 'number' : 'text'}
                    step={isNumber ? 'any' : undefined}
                    choices={choices && [['', usual ? `Default: ${usual}` : 'Default'], ...choices]}
                />
            );
        });
    return <>{fields}</>;
}

/** What has no field of its own is kept in one for JSON, so that saving drops nothing. */
export function PolicyFields({tenant, isReadOnly}: {tenant: Tenant; isReadOnly: boolean}): VNode {
    const rest = givenPolicy(tenant);
    for (const path of Object.keys(SETTINGS)) {
        const [holder, name] = placeOf(rest, path);
        delete holder[name];
    }
    const others = Object.fromEntries(
        Object.entries(rest).filter(([, value]) => JSON.stringify(value) !== '{}'),
    );
    return (
        <>
            {Object.entries(GROUPS).map(([title, settings]) => (
                <fieldset key={title} class="fields" disabled={isReadOnly}>
                    <legend>{title}</legend>
                    <SettingFields paths={Object.keys(settings)} tenant={tenant} />
                </fieldset>
            ))}
            <fieldset disabled={isReadOnly}>
                <Field
                    label="Other settings, as JSON"
                    name="rest"
                    rows={3}
                    value={Object.keys(others).length ? JSON.stringify(others, null, 2) : ''}
                    placeholder='{"limits": {"cpu_s": 3600}}'
                />
            </fieldset>
        </>
    );
}
