// The parts that every view is made of.
import type {ComponentChildren, VNode} from 'preact';
import {useEffect, useRef} from 'preact/hooks';
import {sentence} from './format';
import type {Loading} from './hooks';

interface Parent {
    children?: ComponentChildren;
}

/** A new view takes the focus, so that the keyboard and a screen reader begin at its top. */
export function View({
    title,
    actions,
    children,
}: Parent & {title: string; actions?: ComponentChildren}): VNode {
    const heading = useRef<HTMLHeadingElement>(null);
    useEffect(() => {
        document.title = `${title} · mayfly`;
        heading.current?.focus();
    }, [title]);
    return (
        <>
            <header class="view-head">
                <h1 ref={heading} tabIndex={-1}>
                    {title}
                </h1>
                <div class="actions">{actions}</div>
            </header>
            {children}
        </>
    );
}

export function Card({
    title,
    actions,
    children,
}: Parent & {title: string; actions?: ComponentChildren}): VNode {
    return (
        <section class="card" aria-label={title}>
            <header>
                <h2>{title}</h2>
                <div class="actions">{actions}</div>
            </header>
            {children}
        </section>
    );
}

export function Empty({children}: Parent): VNode {
    return <p class="empty">{children}</p>;
}

export function Trouble({error, retry}: {error: unknown; retry?: () => void}): VNode {
    return (
        <div class="trouble" role="alert">
            <span>{sentence(error)}</span>
            {retry && (
                <button type="button" onClick={retry}>
                    Try again
                </button>
            )}
        </div>
    );
}

export function Loaded<Data>({
    from,
    children,
}: {from: Loading<Data>; children: (data: Data) => ComponentChildren}): VNode {
    return (
        <>
            {from.error ? <Trouble error={from.error} retry={from.reload} /> : null}
            {from.data !== undefined
                ? children(from.data)
                : !from.error && <output class="empty">Loading…</output>}
        </>
    );
}

export type Tone = 'good' | 'waiting' | 'bad' | 'plain';

const TONES: Record<string, Tone> = {
    running: 'good',
    assigned: 'good',
    live: 'good',
    ready: 'good',
    paused: 'waiting',
    snapshotting: 'waiting',
    importing: 'waiting',
    draining: 'waiting',
    'cut-off': 'waiting',
    failed: 'bad',
    lost: 'bad',
    flagged: 'bad',
    failing: 'bad',
};

export function Badge({text, tone}: {text: string; tone?: Tone}): VNode {
    return <span class={`badge ${tone ?? TONES[text] ?? 'plain'}`}>{text}</span>;
}

export function Labels({labels = {}}: {labels?: Record<string, string>}): VNode {
    return (
        <>
            {Object.entries(labels).map(([name, value]) => (
                <Badge key={name} text={`${name}=${value}`} />
            ))}
        </>
    );
}

/** Names with their values. One without a value is left out. */
export function Facts({
    of,
    large,
}: {of: Record<string, ComponentChildren>; large?: boolean}): VNode {
    return (
        <dl class={large ? 'figures' : 'facts'}>
            {Object.entries(of).map(
                ([name, value]) =>
                    (value || value === 0) && (
                        <div key={name}>
                            <dt>{name}</dt>
                            <dd>{value}</dd>
                        </div>
                    ),
            )}
        </dl>
    );
}

/** It can be scrolled by keyboard. */
export function Code({children, tone}: Parent & {tone?: Tone}): VNode {
    return (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must take the focus.
        <pre class={tone} tabIndex={0}>
            {children}
        </pre>
    );
}
