// One session. Only its audit and its readings are polled, since those neither wake it nor keep it
// from being idle. The rest is read again when the audit has news.
import type {VNode} from 'preact';
import {useRef} from 'preact/hooks';
import {Link} from 'wouter-preact';
import {path, type Page, call, get} from '../../api/client';
import type {AuditRecord, Forks, Reading, Session} from '../../api/models';
import {Action, Ask, Delete} from '../../ui/actions';
import {Chart} from '../../ui/chart';
import {bytes, decimal, duration, time} from '../../ui/format';
import {Field} from '../../ui/forms';
import {useLoad} from '../../ui/hooks';
import {Card, Empty, Facts, Labels, Loaded, View} from '../../ui/layout';
import {SessionLink, TenantLink} from '../links';
import {stateOf} from '../sessions';
import {Files} from './files';
import {Previews} from './previews';
import {Terminal} from './terminal';
import {Timeline} from './timeline';

const TABS = {'': 'Timeline', terminal: 'Terminal', files: 'Files', previews: 'Previews'};

interface Props {
    session: Session;
    reload: () => void;
}

function Controls({session, reload}: Props): VNode {
    const base = path`/v1/sessions/${session.id}`;
    const move = session.state === 'paused' ? 'Resume' : 'Pause';
    return (
        <>
            <Action
                label={move}
                run={() => call('POST', `${base}/${move.toLowerCase()}`).then(reload)}
            />
            <Ask
                label="Fork"
                title="Fork this session"
                run={({count}) =>
                    call<Forks>('POST', `${base}/fork`, {json: {count: Number(count)}})
                }
                show={({items}) => (
                    <ul>
                        {items.map(({id}) => (
                            <li key={id}>
                                <SessionLink id={id} />
                            </li>
                        ))}
                    </ul>
                )}
            >
                <Field
                    label="Copies"
                    name="count"
                    type="number"
                    min={1}
                    value="1"
                    required
                    hint="Each begins with this session's files and processes."
                />
            </Ask>
            <Delete title="Delete this session?" target={base} onDone={reload}>
                Its processes are killed and its files are lost. That cannot be undone.
            </Delete>
        </>
    );
}

function Summary({session}: {session: Session}): VNode {
    const {start, network, labels} = session;
    return (
        <Facts
            of={{
                State: stateOf(session),
                Cause:
                    session.cause ??
                    (session.paused_by &&
                        `paused by ${session.paused_by}${session.stored ? ', in the store' : ''}`),
                Tenant: <TenantLink name={session.tenant} />,
                Image: session.image,
                Size: `${session.vcpus} vCPUs, ${bytes(session.memory_bytes ?? 0)}`,
                Host: `${session.host}, on ${session.isolation}`,
                Start: start && `${start.path}, ${duration(start.ms ?? 0)}`,
                'Forked from': session.parent && <SessionLink id={session.parent} />,
                Created: time(session.created_at),
                [session.ended_at ? 'Ended' : 'Expires']: time(
                    session.ended_at ?? session.expires_at,
                ),
                'May reach': network?.allow?.join(', ') || 'nothing',
                Labels: Object.keys(labels ?? {}).length > 0 && <Labels labels={labels} />,
            }}
        />
    );
}

function Readings({id}: {id: string}): VNode {
    const readings = useLoad(() => get<Page<Reading>>(path`/v1/sessions/${id}/readings`), [id], {
        period: 3000,
    });
    return (
        <Loaded from={readings}>
            {({items}) => {
                const times = items.map((each) => Date.parse(each.time) / 1000);
                return (
                    <div class="grid">
                        <Card title="CPU">
                            <Chart
                                times={times}
                                series={{'Of one CPU': items.map((each) => each.cpu_percent)}}
                                format={(value) => `${decimal(value)}%`}
                                top={100}
                            />
                        </Card>
                        <Card title="Memory">
                            <Chart
                                times={times}
                                series={{
                                    'On the host': items.map((each) => each.memory_bytes / 2 ** 20),
                                }}
                                format={(value) => `${decimal(value)} MiB`}
                                top={8}
                            />
                        </Card>
                    </div>
                );
            }}
        </Loaded>
    );
}

/** A terminal that was opened stays, so that a look at another tab does not end its shell. */
function Tab({tab, session, reload, newest}: Props & {tab: string; newest?: number}): VNode {
    const hasTerminal = useRef(false);
    const isAwake = !session.ended_at && session.state !== 'paused';
    hasTerminal.current =
        !session.ended_at && (hasTerminal.current || (isAwake && tab === 'terminal'));
    const needsGuest = tab === 'terminal' || tab === 'files';
    return (
        <>
            {hasTerminal.current && (
                <Terminal id={session.id} isShown={tab === 'terminal'} isPaused={!isAwake} />
            )}
            {tab && session.ended_at ? (
                <Empty>The session has ended, and only its timeline is left.</Empty>
            ) : needsGuest && !isAwake ? (
                <Empty>The session is paused. Resume it first.</Empty>
            ) : tab === 'files' ? (
                <Files session={session} />
            ) : tab === 'previews' ? (
                <Previews session={session} reload={reload} />
            ) : (
                tab !== 'terminal' && (
                    <Timeline session={session} isAwake={isAwake} newest={newest} />
                )
            )}
        </>
    );
}

export function SessionView({id, tab}: {id: string; tab: string}): VNode {
    const tenant = useRef<string>();
    const news = useLoad(
        async () =>
            tenant.current
                ? ((
                      await get<Page<AuditRecord>>('/v1/audit', {
                          session: id,
                          tenant: tenant.current,
                          order: 'desc',
                          limit: 1,
                      })
                  ).items[0]?.number ?? 0)
                : 0,
        [id],
        {period: 1500},
    );
    const loading = useLoad(() => get<Session>(path`/v1/sessions/${id}`), [id], {
        version: news.data,
    });
    const {data: session, reload} = loading;
    tenant.current = session?.tenant;
    return (
        <View
            title={id}
            actions={session && !session.ended_at && <Controls session={session} reload={reload} />}
        >
            <Loaded from={loading}>
                {(session) => (
                    <>
                        <Summary session={session} />
                        {!session.ended_at && !session.stored && <Readings id={id} />}
                        <nav class="tabs" aria-label="Session">
                            {Object.entries(TABS).map(([name, title]) => (
                                <Link
                                    key={name}
                                    href={path`/sessions/${id}/${name}`}
                                    aria-current={name === tab ? 'page' : undefined}
                                >
                                    {title}
                                </Link>
                            ))}
                        </nav>
                        <Tab tab={tab} session={session} reload={reload} newest={news.data} />
                    </>
                )}
            </Loaded>
        </View>
    );
}
