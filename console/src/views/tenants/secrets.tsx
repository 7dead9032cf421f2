import type {VNode} from 'preact';
import {path, call, getAll} from '../../api/client';
import type {ShownSecret} from '../../api/models';
import {Ask, Delete} from '../../ui/actions';
import {words} from '../../ui/format';
import {Field, type Values} from '../../ui/forms';
import {useIdentity, useLoad} from '../../ui/hooks';
import {Card, Loaded} from '../../ui/layout';
import {Table} from '../../ui/table';

export function Secrets({target}: {target: string}): VNode {
    const {isAdmin} = useIdentity();
    const secrets = useLoad(() => getAll<ShownSecret>(target), [target]);
    const put = ({name = '', hosts = '', value, vault, header}: Values): Promise<void> =>
        call('PUT', target + path`/${name}`, {
            json: {
                hosts: words(hosts),
                value: value || null,
                vault: vault || null,
                header: header || null,
            },
        });
    const adding = (
        <Ask
            label="Put secret"
            title="Put a secret"
            submit="Save"
            run={put}
            onDone={secrets.reload}
        >
            <Field
                label="Name"
                name="name"
                required
                placeholder="SEARCH_KEY"
                hint="One with the same name is replaced."
            />
            <Field
                label="Hosts that may get it"
                name="hosts"
                required
                placeholder="api.example.org"
            />
            <Field label="Header" name="header" placeholder="Authorization" />
            <Field label="Value" name="value" type="password" required={!isAdmin} />
            {isAdmin && (
                <Field
                    label="Or its place in the vault"
                    name="vault"
                    placeholder="secret/data/search#key"
                />
            )}
        </Ask>
    );
    return (
        <Card title="Secrets" actions={adding}>
            <Loaded from={secrets}>
                {(items) => (
                    <Table
                        items={items}
                        empty="There is none. Put an API key here, and sessions can use it without seeing it."
                        columns={{
                            Name: (each) => each.name,
                            Hosts: (each) => each.hosts?.join(', '),
                            Header: (each) => each.header,
                            Value: (each) =>
                                each.vault
                                    ? `In the vault: ${each.vault}`
                                    : each.file
                                      ? `In the file ${each.file}`
                                      : 'Stored',
                            _Actions: ({name = ''}) => (
                                <Delete
                                    title={`Delete ${name}?`}
                                    of={name}
                                    target={target + path`/${name}`}
                                    onDone={secrets.reload}
                                >
                                    Running sessions lose it too.
                                </Delete>
                            ),
                        }}
                    />
                )}
            </Loaded>
        </Card>
    );
}
