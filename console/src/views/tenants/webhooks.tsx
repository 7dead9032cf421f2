import type {VNode} from 'preact';
import {path, call, getAll} from '../../api/client';
import type {Webhook} from '../../api/models';
import {Ask, Delete, ShownOnce} from '../../ui/actions';
import {time, words} from '../../ui/format';
import {Field, type Values} from '../../ui/forms';
import {useLoad} from '../../ui/hooks';
import {Badge, Card, Loaded} from '../../ui/layout';
import {Table} from '../../ui/table';

export function Webhooks({target}: {target: string}): VNode {
    const webhooks = useLoad(() => getAll<Webhook>(target), [target], {period: 5000});
    const put = ({name = '', url, types}: Values): Promise<Webhook> =>
        call('PUT', target + path`/${name}`, {json: {url, types: types ? words(types) : null}});
    const adding = (
        <Ask
            label="Put webhook"
            title="Put a webhook"
            submit="Save"
            run={put}
            show={({secret}) => secret && <ShownOnce what="signing secret" text={secret} />}
            onDone={webhooks.reload}
        >
            <Field
                label="Name"
                name="name"
                required
                hint="One with the same name is changed, and keeps its secret."
            />
            <Field label="URL" name="url" type="url" required />
            <Field
                label="Types of events"
                name="types"
                placeholder="All"
                hint="Such as session.created or session.ended."
            />
        </Ask>
    );
    return (
        <Card title="Webhooks" actions={adding}>
            <Loaded from={webhooks}>
                {(items) => (
                    <Table
                        items={items}
                        empty="There is none. Put one to be told when sessions start, pause and end."
                        columns={{
                            Name: (each) => each.name,
                            URL: (each) => each.url,
                            Events: (each) => each.types?.join(', ') ?? 'All',
                            State: (each) =>
                                each.error ? (
                                    <>
                                        <Badge text="failing" /> since {time(each.failing_since)}:{' '}
                                        {each.error}
                                    </>
                                ) : (
                                    <Badge text="ready" />
                                ),
                            _Actions: ({name}) => (
                                <Delete
                                    title={`Delete ${name}?`}
                                    of={name}
                                    target={target + path`/${name}`}
                                    onDone={webhooks.reload}
                                >
                                    Events that it has yet to get are dropped.
                                </Delete>
                            ),
                        }}
                    />
                )}
            </Loaded>
        </Card>
    );
}
