// The samples of /metrics, from one host or many.
import {send} from './client';

export interface Sample {
    name: string;
    labels: Record<string, string>;
    value: number;
}

/** The daemon's label values need no escapes. */
export async function readMetrics(host: string): Promise<Sample[]> {
    const text = await (await send('GET', '/metrics', {headers: {'Mayfly-Host': host}})).text();
    return [...text.matchAll(/^mayfly_(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(
        ([, name = '', labels = '', value]) => ({
            name,
            labels: Object.fromEntries(
                [...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, text]) => [key, text]),
            ),
            value: Number(value),
        }),
    );
}

export function sum(
    samples: Sample[],
    name: string,
    labels: Record<string, string | RegExp> = {},
): number {
    const matches = (sample: Sample): boolean =>
        Object.entries(labels).every(([key, wanted]) =>
            typeof wanted === 'string'
                ? sample.labels[key] === wanted
                : wanted.test(sample.labels[key] ?? ''),
        );
    return samples.reduce(
        (total, each) => total + (each.name === name && matches(each) ? each.value : 0),
        0,
    );
}

/** Of what a histogram has counted between two readings, in seconds; null if that is nothing. */
export function quantile(
    now: Sample[],
    before: Sample[],
    name: string,
    part: number,
): number | null {
    const bucket = `${name}_bucket`;
    const upTo = (le: string): number => sum(now, bucket, {le}) - sum(before, bucket, {le});
    const rank = part * upTo('+Inf');
    const bounds = new Set(
        now.filter((each) => each.name === bucket).map((each) => each.labels.le ?? ''),
    );
    let [lower, below] = [0, 0];
    if (rank <= 0) return null;
    for (const bound of bounds) {
        const count = upTo(bound);
        if (count >= rank && bound !== '+Inf')
            return lower + ((Number(bound) - lower) * (rank - below)) / (count - below);
        if (bound !== '+Inf') [lower, below] = [Number(bound), count];
    }
    return lower;
}
