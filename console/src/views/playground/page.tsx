import type {VNode} from 'preact';
import {useRef, useState} from 'preact/hooks';
import {path, ApiError, type ServerEvent, call, getAll, readEvents, send} from '../../api/client';
import type {CellError, Image, Session} from '../../api/models';
import {Action, Ask, Copyable} from '../../ui/actions';
import {words} from '../../ui/format';
import {Field, Form, TenantField, type Values, valuesOf} from '../../ui/forms';
import {useIdentity, useLoad, useQuery} from '../../ui/hooks';
import {Card, Empty, Loaded, View} from '../../ui/layout';
import {ExecOutput, ExitBadge, type Output} from '../../ui/output';
import {SessionLink} from '../links';
import {type Cell, SNIPPETS, optionsOf} from './snippets';

const LANGUAGES = ['python', 'javascript', 'typescript', 'java', 'r', 'bash'];
const CHART_IMAGE = 'python-ds';
const CHART = `import matplotlib.pyplot as plt

months = ["Jan", "Feb", "Mar", "Apr", "May"]
plt.figure(figsize=(6, 3))
plt.bar(months, [12, 19, 15, 27, 31])
plt.title("Orders")
plt.show()`;
const KEPT_CHARS_MAX = 400_000;

interface Kept {
    cell?: Cell;
    session?: Session;
    /** What that was made with. */
    options?: string;
    output?: Output;
}

/** By who is signed in. It outlasts the view, so that a look at the session's page loses nothing. */
const kept = new Map<string, Kept>();

function withEvent(output: Output, {name, data}: ServerEvent): Output {
    if (name === 'stdout' || name === 'stderr')
        return {
            ...output,
            [name]: ((output[name] ?? '') + (data.text ?? '\ufffd')).slice(-KEPT_CHARS_MAX),
        };
    if (name === 'result')
        return {
            ...output,
            results: [...(output.results ?? []), data.data as Record<string, string>],
        };
    if (name === 'error') return {...output, error: data as unknown as CellError};
    if (name === 'problem') throw new Error(String(data.detail));
    return name === 'start'
        ? {...output, ...data}
        : name === 'exit'
          ? {...output, ...data, state: 'exited'}
          : output;
}

function cellOf({image = '', language = '', code = '', tenant, allow = ''}: Values): Cell {
    return {image, language, code, tenant: tenant || undefined, allow: words(allow)};
}

function Snippets({cell}: {cell: Cell}): VNode {
    const [chosen, choose] = useState('Python');
    const buttons = Object.keys(SNIPPETS).map((name) => (
        <button
            key={name}
            type="button"
            aria-pressed={name === chosen}
            onClick={() => choose(name)}
        >
            {name}
        </button>
    ));
    return (
        <Card title="The same from your code" actions={buttons}>
            <Copyable text={SNIPPETS[chosen]?.(cell) ?? ''} />
            <p class="muted">
                It reads MAYFLY_URL and MAYFLY_TOKEN, which <code>mayfly env</code> prints.
            </p>
        </Card>
    );
}

function Bench({images}: {images: string[]}): VNode {
    const {id, tenants} = useIdentity();
    const [query] = useQuery();
    const [state, setState] = useState(kept.get(id) ?? {});
    const update = (change: Kept): void => {
        kept.set(id, {...kept.get(id), ...change});
        setState(kept.get(id) ?? {});
    };
    const image =
        query.image ??
        state.cell?.image ??
        [CHART_IMAGE, 'python'].find((name) => images.includes(name)) ??
        images[0] ??
        '';
    const first = useRef<Cell>({
        language: 'python',
        code: image === CHART_IMAGE ? CHART : 'sum(n * n for n in range(10))',
        tenant: tenants.length > 1 ? tenants[0] : undefined,
        allow: [],
        ...state.cell,
        image,
    }).current;
    const {session, output} = state;
    const base = path`/v1/sessions/${session?.id ?? ''}`;

    // One with other options would only run on until its timeout.
    const sessionFor = async (cell: Cell): Promise<Session> => {
        const options = JSON.stringify(optionsOf(cell));
        const old = kept.get(id)?.session;
        if (old && kept.get(id)?.options === options) return old;
        if (old) await call('DELETE', path`/v1/sessions/${old.id}`);
        update({session: undefined});
        const json = {...optionsOf(cell), labels: {from: 'playground'}};
        const made = await call<Session>('POST', '/v1/sessions', {json});
        update({session: made, options});
        return made;
    };
    const run = async (cell: Cell): Promise<void> => {
        update({cell, output: {state: 'running'}});
        try {
            const target = path`/v1/sessions/${(await sessionFor(cell)).id}/exec`;
            const response = await send('POST', target, {
                json: {code: cell.code, language: cell.language},
            });
            await readEvents(response, (event) =>
                update({output: withEvent(kept.get(id)?.output ?? {}, event)}),
            );
        } catch (error) {
            update({output: undefined});
            if (
                !(
                    error instanceof ApiError &&
                    [404, 410].includes(error.status) &&
                    kept.get(id)?.session
                )
            )
                throw error;
            update({session: undefined});
            throw new Error(
                'the session has ended, and its variables with it. Run again for a new one',
            );
        }
    };
    const controls = session && (
        <>
            <SessionLink id={session.id} />
            <Ask
                label="End session"
                title="End this session?"
                danger
                run={() => call('DELETE', base)}
                onDone={() => update({session: undefined})}
            >
                <p>Its variables and files are lost. The next run starts afresh.</p>
            </Ask>
        </>
    );
    const status =
        output?.state === 'running'
            ? output.exec_id && (
                  <Action
                      label="Interrupt"
                      run={() =>
                          call('POST', base + path`/execs/${output.exec_id ?? ''}/signal`, {
                              json: {signal: 'INT'},
                          })
                      }
                  />
              )
            : output && <ExitBadge of={output} />;
    const formOf = (event: Event): HTMLFormElement =>
        (event.target as HTMLInputElement).form as HTMLFormElement;
    return (
        <View title="Playground" actions={controls}>
            <div class="grid halves">
                <Card title="Cell">
                    <div
                        onInput={(event) => update({cell: cellOf(valuesOf(formOf(event)))})}
                        onKeyDown={(event) =>
                            event.key === 'Enter' &&
                            (event.ctrlKey || event.metaKey) &&
                            formOf(event).requestSubmit()
                        }
                    >
                        <Form submit="Run" onSubmit={(values) => run(cellOf(values))}>
                            <div class="fields">
                                <Field
                                    label="Image"
                                    name="image"
                                    value={first.image}
                                    choices={images}
                                />
                                <Field
                                    label="Language"
                                    name="language"
                                    value={first.language}
                                    choices={LANGUAGES}
                                />
                                <TenantField
                                    value={first.tenant}
                                    required={tenants.length > 1}
                                    placeholder="default"
                                />
                                <Field
                                    label="May reach"
                                    name="allow"
                                    value={first.allow.join(' ')}
                                    placeholder="No host"
                                />
                            </div>
                            <Field
                                label="Code"
                                name="code"
                                rows={11}
                                value={first.code}
                                required
                                hint="Ctrl+Enter runs it. Variables last from run to run, until you change the image, the tenant or the hosts."
                            />
                        </Form>
                    </div>
                </Card>
                <Card title="Output" actions={status}>
                    <div aria-live="polite">
                        {output ? (
                            <ExecOutput of={output} />
                        ) : (
                            <Empty>Run the cell, and what it prints or draws appears here.</Empty>
                        )}
                    </div>
                </Card>
            </div>
            <Snippets cell={state.cell ?? first} />
        </View>
    );
}

export function Playground(): VNode {
    const images = useLoad(() => getAll<Image>('/v1/images'), []);
    const names = [
        ...new Set(
            images.data
                ?.filter((each) => each.state === 'ready')
                .map((each) => (each.current ? each.name : `${each.name}@${each.version}`)),
        ),
    ];
    if (names.length) return <Bench images={names} />;
    return (
        <View title="Playground">
            <Loaded from={images}>
                {() => (
                    <Empty>
                        This token may use no image. An admin can add one to the tenant's policy.
                    </Empty>
                )}
            </Loaded>
        </View>
    );
}
