// The overview for an admin.
import type {VNode} from 'preact';
import {Link} from 'wouter-preact';
import {getAll, withQuery} from '../../api/client';
import {type Sample, quantile, readMetrics, sum} from '../../api/metrics';
import type {Member} from '../../api/models';
import {Chart} from '../../ui/chart';
import {bytes, decimal, duration} from '../../ui/format';
import {useQuery} from '../../ui/hooks';
import {Badge, Card, Facts, Loaded, View} from '../../ui/layout';
import {Table} from '../../ui/table';
import {type History, PERIOD, useHistory} from './history';

const READINGS_IN_MINUTE = 60_000 / PERIOD;

type Series = Record<string, number | null>;

interface Reading {
    hosts: Member[];
    /** By host. Only the last minute's readings keep theirs. */
    samples?: Map<string, Sample[]>;
    charts: Record<string, Series>;
}

const percent = (value: number): string => `${decimal(value, 1)}%`;
const count = (value: number): string => decimal(value, 1);
const FORMATS: Record<string, (value: number) => string> = {
    'Capacity in use': percent,
    'Start latency, last minute': duration,
};

function chartsOf(now: Sample[], growing: Sample[], before: Sample[]): Record<string, Series> {
    const share = (resource: string): number =>
        (100 * sum(now, 'committed', {resource})) / (sum(now, 'capacity', {resource}) || 1);
    const rise = (name: string, labels?: Record<string, RegExp>): number =>
        Math.max(sum(growing, name, labels) - sum(before, name, labels), 0);
    const latency = (part: number): number | null => {
        const seconds = quantile(growing, before, 'start_seconds', part);
        return seconds && 1000 * seconds;
    };
    return {
        Sessions: {
            Running: sum(now, 'sessions') - sum(now, 'paused_sessions'),
            Paused: sum(now, 'paused_sessions'),
        },
        'Capacity in use': {
            vCPUs: share('vcpus'),
            Memory: share('memory_bytes'),
            Disk: share('disk_bytes'),
        },
        'Warm sandboxes': {Ready: sum(now, 'pool_ready'), Target: sum(now, 'pool_target')},
        'Start latency, last minute': {Median: latency(0.5), p99: latency(0.99)},
        'Refusals, last minute': {
            Requests: rise('denials_total'),
            Connections: rise('egress_refusals_total'),
        },
        'Failures, last minute': {
            Starts: rise('start_failures_total'),
            Crashes: rise('sessions_ended_total', {reason: /crashed|host-lost|store-failed/}),
            '5xx': rise('replies_total', {status: /^5/}),
        },
    };
}

/** A counter rises only on a host that was read both times. */
async function read(earlier: Reading[], zone?: string, host?: string): Promise<Reading> {
    const hosts = await getAll<Member>('/v1/hosts');
    const chosen = hosts.filter(
        (each) =>
            each.state === 'live' &&
            each.zone === (zone ?? each.zone) &&
            each.name === (host ?? each.name),
    );
    const answers = await Promise.allSettled(
        chosen.map(async ({name}) => [name, await readMetrics(name)] as const),
    );
    const samples = new Map(
        answers.flatMap((each) => (each.status === 'fulfilled' ? [each.value] : [])),
    );
    const before = (earlier.at(-READINGS_IN_MINUTE) ?? earlier[0])?.samples ?? samples;
    const both = [...samples.keys()].filter((name) => before.has(name));
    const of = (all: Map<string, Sample[]>): Sample[] =>
        both.flatMap((name) => all.get(name) ?? []);
    for (const old of earlier.slice(0, -READINGS_IN_MINUTE)) old.samples = undefined;
    return {
        hosts,
        samples,
        charts: chartsOf([...samples.values()].flat(), of(samples), of(before)),
    };
}

function Charts({times, readings, latest}: History<Reading>): VNode {
    return (
        <div class="grid">
            {Object.entries(latest.charts).map(([title, lines]) => {
                const series = Object.keys(lines).map((line) => [
                    line,
                    readings.map((each) => each.charts[title]?.[line] ?? null),
                ]);
                return (
                    <Card key={title} title={title}>
                        <Chart
                            times={times}
                            series={Object.fromEntries(series)}
                            format={FORMATS[title] ?? count}
                            top={4}
                        />
                    </Card>
                );
            })}
        </div>
    );
}

function Pools({samples}: {samples: Sample[]}): VNode {
    const pools = new Map(
        samples
            .filter((each) => each.name === 'pool_target')
            .map(({labels}) => [`${labels.image} ${labels.size}`, labels]),
    );
    return (
        <Table
            items={[...pools.values()]}
            empty="There is no warm pool. Name one in [pool] warm, and its sessions start at once."
            columns={{
                Image: (pool) => pool.image,
                Size: (pool) => pool.size,
                '#Ready': (pool) => sum(samples, 'pool_ready', pool),
                '#Target': (pool) => sum(samples, 'pool_target', pool),
            }}
        />
    );
}

function Zones({hosts}: {hosts: Member[]}): VNode {
    const total = (zone: string, amount: (host: Member) => number | undefined): string =>
        decimal(hosts.reduce((all, host) => all + ((host.zone === zone && amount(host)) || 0), 0));
    return (
        <Table
            items={[...new Set(hosts.map((each) => each.zone))].sort()}
            empty="No host has joined."
            columns={{
                Zone: (zone) => <Link href={withQuery('/', {zone})}>{zone}</Link>,
                '#Live hosts': (zone) =>
                    `${total(zone, (host) => Number(host.state === 'live'))} of ${total(zone, () => 1)}`,
                '#Sessions': (zone) => total(zone, (host) => host.sessions),
                '#Room for': (zone) => total(zone, (host) => host.room),
            }}
        />
    );
}

function Hosts({hosts}: {hosts: Member[]}): VNode {
    return (
        <Table
            items={hosts}
            empty="No host has joined."
            columns={{
                Host: (host) => <Link href={withQuery('/', {host: host.name})}>{host.name}</Link>,
                State: (host) => <Badge text={host.draining ? 'draining' : host.state} />,
                Zone: (host) => host.zone,
                Tier: (host) => host.tier,
                Isolation: (host) => host.isolation,
                Release: (host) => host.version,
                '#Sessions': (host) => host.sessions,
                '#Room for': (host) => host.room,
                '#Warm': (host) => host.pool,
            }}
        />
    );
}

export function HostsOverview(): VNode {
    const [{zone, host}] = useQuery();
    const history = useHistory<Reading>((earlier) => read(earlier, zone, host), [zone, host]);
    const part = host ?? zone;
    return (
        <View
            title={part ? `Overview of ${part}` : 'Overview'}
            actions={part && <Link href="/">All hosts</Link>}
        >
            <Loaded from={history}>
                {(data) => {
                    const samples = [...(data.latest.samples?.values() ?? [])].flat();
                    const median = quantile(samples, [], 'start_seconds', 0.5);
                    return (
                        <>
                            <Facts
                                large
                                of={{
                                    'Live sessions': decimal(sum(samples, 'sessions')),
                                    'Their memory': bytes(sum(samples, 'session_memory_bytes')),
                                    'Warm sandboxes': decimal(sum(samples, 'pool_ready')),
                                    'Median start': median === null ? '–' : duration(1000 * median),
                                    'Hosts that answer': data.latest.samples?.size,
                                }}
                            />
                            <Charts {...data} />
                            <Card title="Hosts">
                                <Hosts hosts={data.latest.hosts} />
                            </Card>
                            <div class="grid">
                                <Card title="Zones">
                                    <Zones hosts={data.latest.hosts} />
                                </Card>
                                <Card title="Pools">
                                    <Pools samples={samples} />
                                </Card>
                            </div>
                        </>
                    );
                }}
            </Loaded>
        </View>
    );
}
