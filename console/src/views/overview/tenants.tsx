// The overview for a tenant's token, which sees nothing of the hosts.
import type {VNode} from 'preact';
import {type Page, get, getAll} from '../../api/client';
import type {AuditRecord, Session, Tenant, UsageReport} from '../../api/models';
import {Chart} from '../../ui/chart';
import {bytes, decimal, duration, money} from '../../ui/format';
import {useIdentity, useLoad} from '../../ui/hooks';
import {Card, Facts, Loaded, View} from '../../ui/layout';
import {Table} from '../../ui/table';
import {auditColumns} from '../audit';
import {useHistory} from './history';

interface Reading {
    running: number;
    paused: number;
    limit: number;
    stored: number;
    start: number | null;
}

async function read(): Promise<Reading> {
    const [tenants, newest] = await Promise.all([
        getAll<Tenant>('/v1/tenants'),
        get<Page<Session>>('/v1/sessions', {order: 'desc', limit: 21}),
    ]);
    const total = (amount: (tenant: Tenant) => number | undefined): number =>
        tenants.reduce((all, each) => all + (amount(each) ?? 0), 0);
    const starts = newest.items.flatMap((each) => each.start?.ms ?? []).sort((a, b) => a - b);
    return {
        running: total((each) => each.sessions),
        paused: total((each) => each.paused_sessions),
        limit: total((each) => each.max_concurrent),
        stored: total((each) => each.stored_bytes),
        start: starts[Math.floor(starts.length / 2)] ?? null,
    };
}

async function readRefusals(tenants: string[]): Promise<AuditRecord[]> {
    const since = new Date(Date.now() - 3_600_000).toISOString();
    const asked = tenants.flatMap((tenant) =>
        ['denied', 'egress.denied'].map((kind) => ({
            tenant,
            kind,
            since,
            order: 'desc',
            limit: 10,
        })),
    );
    const pages = await Promise.all(
        asked.map((query) => get<Page<AuditRecord>>('/v1/audit', query)),
    );
    return pages
        .flatMap((each) => each.items)
        .sort((a, b) => String(b.time).localeCompare(String(a.time)))
        .slice(0, 10);
}

export function TenantsOverview(): VNode {
    const {tenants} = useIdentity();
    const history = useHistory(read, []);
    const month = useLoad(() => get<UsageReport>('/v1/usage'), [], {period: 60_000}).data;
    const refusals = useLoad(() => readRefusals(tenants.slice(0, 10)), [], {period: 15_000});
    return (
        <View title="Overview">
            <Loaded from={history}>
                {({times, readings, latest}) => (
                    <>
                        <Facts
                            large
                            of={{
                                'Running sessions': `${decimal(latest.running)} of ${decimal(latest.limit)}`,
                                'Paused sessions': decimal(latest.paused),
                                'In snapshots': bytes(latest.stored),
                                'Sessions this month': month && decimal(month.total.sessions),
                                'Cost this month':
                                    month?.currency && money(month.total.cost ?? 0, month.currency),
                            }}
                        />
                        <div class="grid">
                            <Card title="Sessions">
                                <Chart
                                    times={times}
                                    format={(value) => decimal(value, 1)}
                                    top={4}
                                    series={{
                                        Running: readings.map((each) => each.running),
                                        Paused: readings.map((each) => each.paused),
                                    }}
                                />
                            </Card>
                            <Card title="Start latency of the newest sessions">
                                <Chart
                                    times={times}
                                    format={duration}
                                    top={4}
                                    series={{Median: readings.map((each) => each.start)}}
                                />
                            </Card>
                        </div>
                    </>
                )}
            </Loaded>
            <Card title="Refusals in the last hour">
                <Loaded from={refusals}>
                    {(items) => (
                        <Table
                            items={items}
                            columns={auditColumns}
                            empty="No request and no connection has been refused."
                        />
                    )}
                </Loaded>
            </Card>
        </View>
    );
}
