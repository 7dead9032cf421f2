import {createContext} from 'preact';
import {useCallback, useContext, useEffect, useState} from 'preact/hooks';
import {useLocation, useSearch} from 'wouter-preact';
import {type Query, withQuery} from '../api/client';
import type {Identity} from '../api/models';

export interface Loading<Data> {
    data?: Data;
    error?: unknown;
    reload: () => void;
}

interface Outcome<Data> {
    key: string;
    data?: Data;
    error?: unknown;
}

/**
 * Loads afresh whenever `subject` changes. The data stays in view while it is loaded again, which
 * happens when `version` changes, and every `period` milliseconds while the page can be seen.
 */
export function useLoad<Data>(
    load: () => Promise<Data>,
    subject: unknown[],
    {period, version}: {period?: number; version?: unknown} = {},
): Loading<Data> {
    const key = JSON.stringify(subject);
    const [outcome, setOutcome] = useState<Outcome<Data>>({key});
    const [round, setRound] = useState(0);
    // biome-ignore lint/correctness/useExhaustiveDependencies: `load` is new at every render.
    useEffect(() => {
        let isWanted = true;
        let timer: number | undefined;
        const run = async (isFirst: boolean): Promise<void> => {
            try {
                const data = isFirst || !document.hidden ? await load() : undefined;
                if (isWanted && data !== undefined) setOutcome({key, data});
            } catch (error) {
                if (isWanted) setOutcome((last) => ({...(last.key === key && last), key, error}));
            }
            if (isWanted && period) timer = setTimeout(run, period, false);
        };
        run(true);
        return () => {
            isWanted = false;
            clearTimeout(timer);
        };
    }, [key, round, period, version]);
    const reload = useCallback(() => setRound((last) => last + 1), []);
    return {...(outcome.key === key && outcome), reload};
}

/** A view's filters are in its address, so that each has a link. */
export function useQuery(): [Record<string, string | undefined>, (query: Query) => void] {
    const [view, navigate] = useLocation();
    useSearch();
    return [
        Object.fromEntries(new URLSearchParams(location.search)),
        (query) => navigate(withQuery(view, query)),
    ];
}

export const IdentityContext = createContext<Identity | undefined>(undefined);

export function useIdentity(): Identity & {isAdmin: boolean} {
    const identity = useContext(IdentityContext) as Identity;
    return {...identity, isAdmin: identity.role === 'admin'};
}
