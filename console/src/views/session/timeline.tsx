// A session's audit, newest first, with the commands and the output that only its guest has.
import type {ComponentChildren, VNode} from 'preact';
import {useState} from 'preact/hooks';
import {path, type Page, get, getAll} from '../../api/client';
import type {AuditRecord, ExecSummary, Report, Session} from '../../api/models';
import {bytes, time} from '../../ui/format';
import {useLoad, useQuery} from '../../ui/hooks';
import {Badge, Empty, Loaded, type Tone} from '../../ui/layout';
import {ExecOutput, ExitBadge, type Output} from '../../ui/output';
import {Pager} from '../../ui/table';
import {detailsOf} from '../audit';
import {SessionLink} from '../links';

const RECORDS_ON_PAGE = 200;

type Story = [title: string, tone: Tone, rest?: ComponentChildren];

const times = (count: unknown): string => (Number(count) > 1 ? `, ${count} times` : '');

const STORIES: Record<string, (record: AuditRecord) => Story> = {
    'session.created': ({parent, image}) => [
        'Created',
        'good',
        parent ? (
            <>
                as a fork of <SessionLink key="parent" id={String(parent)} />
            </>
        ) : (
            `from ${image}`
        ),
    ],
    'session.paused': ({cause}) => ['Paused', 'waiting', cause ? `by the host, for ${cause}` : ''],
    'session.stored': () => ['Stored', 'waiting'],
    'session.resumed': ({from}) => ['Resumed', 'good', `from ${from}`],
    'session.forked': ({children}) => [
        'Forked',
        'good',
        (children as string[]).map((id) => <SessionLink key={id} id={id} />),
    ],
    'session.ended': ({reason, cause}) => [
        'Ended',
        reason === 'deleted' ? 'plain' : 'bad',
        [reason, cause].filter(Boolean).join(': '),
    ],
    'egress.allowed': ({destination}) => ['Connection allowed', 'good', String(destination)],
    'egress.denied': ({destination, reason, count}) => [
        'Connection refused',
        'bad',
        `${destination} (${reason}${times(count)})`,
    ],
    'egress.traffic': (each) => [
        'Traffic',
        'plain',
        `${each.destination}: ${bytes(Number(each.egress_bytes))} out, ${bytes(Number(each.download_bytes))} in`,
    ],
    'file.upload': ({path}) => ['Upload', 'plain', String(path)],
    'file.download': ({path}) => ['Read', 'plain', String(path)],
    'file.delete': ({path}) => ['Deleted', 'plain', String(path)],
    'exec.exited': (each) => ['Exec ended', 'plain', <ExitBadge key="exit" of={each as Output} />],
    denied: ({route, reason, count}) => [
        'Request refused',
        'bad',
        `${route} (${reason}${times(count)})`,
    ],
    abuse: (each) => ['Abuse', 'bad', detailsOf(each)],
};

function KeptOutput({id, exec}: {id: string; exec: ExecSummary}): VNode {
    const period = exec.state === 'running' ? 2000 : undefined;
    const report = useLoad(
        () => get<Report>(path`/v1/sessions/${id}/execs/${exec.exec_id}`),
        [exec.exec_id],
        {period},
    );
    return <Loaded from={report}>{(data) => <ExecOutput of={data} />}</Loaded>;
}

interface ExecProps {
    session: Session;
    started: AuditRecord;
    exited?: AuditRecord;
    kept?: ExecSummary;
}

function Exec({session, started, exited, kept}: ExecProps): VNode {
    const [isOpen, setOpen] = useState(false);
    return (
        <details onToggle={(event) => setOpen(event.currentTarget.open)}>
            <summary>
                <code>{kept?.command ?? `${started.form}, as ${started.user}`}</code>{' '}
                {exited ? (
                    <ExitBadge of={exited as Output} />
                ) : (
                    kept?.state === 'running' && <Badge text="running" />
                )}
            </summary>
            {isOpen && kept && <KeptOutput id={session.id} exec={kept} />}
            {!kept && (
                <p class="muted">
                    Only the guest keeps commands and output, and only of its last execs.
                    {session.state === 'paused' && ' Resume the session to see them.'}
                </p>
            )}
        </details>
    );
}

/** An exec's end is told with its start. A transfer's is told only if it has failed. */
function isTold(record: AuditRecord, started: Set<unknown>): boolean {
    if (record.kind === 'exec.exited') return !started.has(record.exec_id);
    return record.kind !== 'file.result' || !(Number(record.status) < 300);
}

export function Timeline({
    session,
    isAwake,
    newest,
}: {session: Session; isAwake: boolean; newest?: number}): VNode {
    const {id, tenant} = session;
    const [{cursor}] = useQuery();
    const page = useLoad(
        () =>
            get<Page<AuditRecord>>('/v1/audit', {
                session: id,
                tenant,
                order: 'desc',
                limit: RECORDS_ON_PAGE,
                cursor,
            }),
        [id, cursor],
        {version: newest},
    );
    const records = page.data?.items ?? [];
    const lastExec = records.find((each) => each.exec_id)?.number;
    const execs = useLoad(
        async () =>
            isAwake && lastExec ? getAll<ExecSummary>(path`/v1/sessions/${id}/execs`) : [],
        [id, isAwake],
        {version: lastExec},
    );
    const started = new Set(
        records.filter((each) => each.kind === 'exec.started').map((each) => each.exec_id),
    );
    const tell = (record: AuditRecord): Story => {
        if (record.kind !== 'exec.started')
            return (
                STORIES[record.kind ?? '']?.(record) ?? [
                    record.kind ?? '',
                    'plain',
                    detailsOf(record),
                ]
            );
        const exited = records.find(
            (each) => each.kind === 'exec.exited' && each.exec_id === record.exec_id,
        );
        const kept = execs.data?.find((each) => each.exec_id === record.exec_id);
        return ['Exec', 'plain', <Exec key="exec" {...{session, exited, kept}} started={record} />];
    };
    return (
        <Loaded from={page}>
            {(data) => (
                <>
                    {!records.length && <Empty>The audit no longer has this session.</Empty>}
                    <ol class="timeline" aria-label="Timeline">
                        {records
                            .filter((each) => isTold(each, started))
                            .map((record) => {
                                const [title, tone, rest] = tell(record);
                                return (
                                    <li key={record.hash}>
                                        <time dateTime={record.time}>{time(record.time)}</time>
                                        <span>
                                            <Badge text={title} tone={tone} />
                                        </span>
                                        <div>{rest}</div>
                                    </li>
                                );
                            })}
                    </ol>
                    <Pager page={data} />
                </>
            )}
        </Loaded>
    );
}
