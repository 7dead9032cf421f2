import type {VNode} from 'preact';
import {path, call} from '../api/client';
import type {Volume} from '../api/models';
import {Ask, Delete} from '../ui/actions';
import {bytes, time} from '../ui/format';
import {Field, Filters, TenantField} from '../ui/forms';
import {useIdentity, useQuery} from '../ui/hooks';
import {View} from '../ui/layout';
import {PagedTable, usePage} from '../ui/table';
import {SessionLink} from './links';

export function Volumes(): VNode {
    const {tenants} = useIdentity();
    const [{tenant = tenants[0] ?? 'default'}] = useQuery();
    const volumes = path`/v1/tenants/${tenant}/volumes`;
    const page = usePage<Volume>(volumes);
    const create = (
        <Ask
            primary
            label="New volume"
            title={`New volume for ${tenant}`}
            submit="Create"
            onDone={page.reload}
            run={({name, size}) =>
                call('POST', volumes, {
                    json: {
                        name,
                        size_bytes: size ? Math.round(Number(size) * 1024) * 2 ** 20 : null,
                    },
                })
            }
        >
            <Field label="Name" name="name" required />
            <Field
                label="Size, in GiB"
                name="size"
                type="number"
                min={0}
                step="any"
                placeholder="10"
                hint="A session that writes to it can fill it this far."
            />
        </Ask>
    );
    return (
        <View title="Volumes" actions={create}>
            {tenants.length !== 1 && (
                <Filters submit="Show">
                    <TenantField value={tenant} required />
                </Filters>
            )}
            <PagedTable
                from={page}
                empty={
                    <>
                        {tenant} has no volume. Make an empty one here, or upload files with{' '}
                        <code>mayfly volume put</code>.
                    </>
                }
                columns={{
                    Volume: (each) => each.name,
                    Writer: (each) => <SessionLink id={each.writer} />,
                    '#Holds': (each) => bytes(each.bytes),
                    '#Size': (each) => each.size_bytes && bytes(each.size_bytes),
                    '#Created': (each) => time(each.created_at),
                    _Actions: ({name}) => (
                        <Delete
                            title={`Delete ${name}?`}
                            of={name}
                            target={volumes + path`/${name}`}
                            onDone={page.reload}
                        >
                            Its files are lost, once the sessions that have it end.
                        </Delete>
                    ),
                }}
            />
        </View>
    );
}
