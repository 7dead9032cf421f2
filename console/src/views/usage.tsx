import type {VNode} from 'preact';
import {type Query, download, get} from '../api/client';
import type {UsageReport} from '../api/models';
import {Action} from '../ui/actions';
import {Chart} from '../ui/chart';
import {bytes, decimal, money} from '../ui/format';
import {Field, Filters, TenantField} from '../ui/forms';
import {useLoad, useQuery} from '../ui/hooks';
import {Card, Loaded, View} from '../ui/layout';
import {Table} from '../ui/table';

const DAY_S = 86_400;
const CHART_DAYS_MAX = 400;
const ROWS_MAX = 500;

function dateOf(seconds: number): string {
    return new Date(seconds * 1000).toISOString().slice(0, 10);
}

function secondsOf(date: string): number {
    return Date.parse(date) / 1000;
}

function Daily({query}: {query: Query}): VNode | null {
    const {data} = useLoad(() => get<UsageReport>('/v1/usage', {...query, by: 'day'}), [query]);
    if (!data?.items.length) return null;
    const days = Math.min((secondsOf(data.to) - secondsOf(data.from)) / DAY_S, CHART_DAYS_MAX);
    const times = Array.from(
        {length: days},
        (_, index) => secondsOf(data.to) - (days - index) * DAY_S,
    );
    const rows = times.map((time) => data.items.find((each) => each.key === dateOf(time)));
    const name = data.currency ? `Cost in ${data.currency}` : 'vCPU-seconds';
    const amounts = rows.map((each) => (data.currency ? each?.cost : each?.vcpu_seconds) ?? 0);
    return (
        <Card title="By day">
            <Chart
                daily
                span={6 * DAY_S}
                top={0.001}
                times={times}
                series={{[name]: amounts}}
                format={(value) => decimal(value, value < 1 ? 4 : 1)}
            />
        </Card>
    );
}

function Report({report}: {report: UsageReport}): VNode {
    const {by, items, total, currency, unanswered} = report;
    return (
        <>
            {unanswered?.length ? (
                <output class="note">
                    These hosts do not answer, and count as of their last export:{' '}
                    {unanswered.join(', ')}.
                </output>
            ) : null}
            <Table
                items={items.slice(0, ROWS_MAX)}
                total={{...total, key: 'Total'}}
                empty="Nothing was used in these days. Choose others, or run a session."
                columns={{
                    [by.replace(/^./, (first) => first.toUpperCase())]: (each) =>
                        each.key ?? <span class="muted">None</span>,
                    '#Sessions': (each) => decimal(each.sessions),
                    '#vCPU-seconds': (each) => decimal(each.vcpu_seconds, 1),
                    '#GiB-seconds': (each) => decimal(each.gib_seconds, 1),
                    '#CPU seconds used': (each) => decimal(each.cpu_seconds, 1),
                    '#Sent': (each) => bytes(each.egress_bytes),
                    '#Received': (each) => bytes(each.download_bytes),
                    '#Most stored': (each) => bytes(each.stored_bytes),
                    '#Cost': currency !== undefined && ((each) => money(each.cost ?? 0, currency)),
                }}
            />
            {items.length > ROWS_MAX && (
                <p class="note">
                    These are the first {ROWS_MAX} of {decimal(items.length)} rows. The CSV has all.
                </p>
            )}
            {!currency && (
                <p class="muted">
                    With <code>[prices]</code> in the daemon's config, this shows costs too.
                </p>
            )}
        </>
    );
}

/** People mean both of the days that they pick. The API's `to` is the day after. */
export function Usage(): VNode {
    const today = dateOf(Date.now() / 1000);
    const [{first = `${today.slice(0, 8)}01`, last = today, by = 'tenant', label, tenant}] =
        useQuery();
    const period = {
        from: first,
        to: Number.isNaN(secondsOf(last)) ? last : dateOf(secondsOf(last) + DAY_S),
        tenant,
    };
    const query = {...period, by: label ? `label:${label}` : by};
    const report = useLoad(() => get<UsageReport>('/v1/usage', query), [query]);
    const save = (): Promise<void> =>
        download(`mayfly-usage-${first}-${last}.csv`, '/v1/usage', {
            query: {...query, format: 'csv'},
        });
    return (
        <View title="Usage" actions={<Action primary label="Download CSV" run={save} />}>
            <Filters submit="Show">
                <Field label="First day, in UTC" name="first" type="date" value={first} required />
                <Field label="Last day" name="last" type="date" value={last} required />
                <Field
                    label="By"
                    name="by"
                    value={by}
                    choices={[
                        ['tenant', 'Tenant'],
                        ['day', 'Day'],
                        ['image', 'Image'],
                    ]}
                />
                <Field label="Or by label" name="label" value={label} placeholder="team" />
                <TenantField value={tenant} />
            </Filters>
            <Daily query={period} />
            <Loaded from={report}>{(data) => <Report report={data} />}</Loaded>
        </View>
    );
}
