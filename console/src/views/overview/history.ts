import {useRef} from 'preact/hooks';
import {type Loading, useLoad} from '../../ui/hooks';

export const PERIOD = 3000;
const READINGS_MAX = 200;

export interface History<Reading> {
    times: number[];
    readings: Reading[];
    latest: Reading;
}

/** Readings since the view was opened, for live charts. `read` gets the earlier ones. */
export function useHistory<Reading>(
    read: (earlier: Reading[]) => Promise<Reading>,
    subject: unknown[],
): Loading<History<Reading>> {
    const kept = useRef(new Map<string, History<Reading>>());
    const key = JSON.stringify(subject);
    return useLoad(
        async () => {
            const {times = [], readings = []} = kept.current.get(key) ?? {};
            const latest = await read(readings);
            const history = {
                times: [...times, Date.now() / 1000].slice(-READINGS_MAX),
                readings: [...readings, latest].slice(-READINGS_MAX),
                latest,
            };
            kept.current.set(key, history);
            return history;
        },
        subject,
        {period: PERIOD},
    );
}
