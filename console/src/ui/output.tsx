// What an exec has given. All of it is a guest's, so it becomes text, an image, or the contents of a
// frame that has no origin and runs no script.
import type {VNode} from 'preact';
import type {Report} from '../api/models';
import {duration} from './format';
import {Badge, Code} from './layout';

const SHOWN_CHARS_MAX = 200_000;
const FRAME_STYLE = `<style>body{font:14px system-ui;margin:8px}table{border-collapse:collapse}
th,td{border:1px solid #ccc;padding:3px 8px;text-align:right}</style>`;

interface TrustedTypes {
    createPolicy(
        name: string,
        rules: {createHTML(html: string): string},
    ): {createHTML(html: string): string};
}

// The page's policy lets no other code turn text into HTML.
const framePolicy = (globalThis as {trustedTypes?: TrustedTypes}).trustedTypes?.createPolicy(
    'guest-frame',
    {
        createHTML: (html) => html,
    },
);

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it is to find.
const COLOUR_CODES = /\x1b\[[\d;]*[A-Za-z]/g;

export function plain(text: string): string {
    const end = text.slice(-SHOWN_CHARS_MAX).replace(COLOUR_CODES, '');
    return text.length > SHOWN_CHARS_MAX ? `… only the end is shown\n${end}` : end;
}

function Frame({html}: {html: string}): VNode {
    const fill = (frame: HTMLIFrameElement | null): void => {
        if (!frame || frame.srcdoc === FRAME_STYLE + html) return;
        frame.srcdoc = framePolicy?.createHTML(FRAME_STYLE + html) ?? FRAME_STYLE + html;
    };
    return <iframe class="result" title="A result in HTML" sandbox="" ref={fill} />;
}

function Result({bundle}: {bundle: Record<string, string>}): VNode {
    const text = bundle['text/plain'] ?? '';
    const picture = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'].find(
        (type) => bundle[type],
    );
    const drawing = bundle['image/svg+xml'];
    const source = picture
        ? `data:${picture};base64,${bundle[picture]}`
        : drawing && `data:image/svg+xml,${encodeURIComponent(drawing)}`;
    if (source) return <img class="result" src={source} alt={text.slice(0, 200) || 'A result'} />;
    return bundle['text/html'] ? <Frame html={bundle['text/html']} /> : <Code>{plain(text)}</Code>;
}

export type Output = Partial<Report>;

export function ExitBadge({of}: {of: Output}): VNode {
    const cause = of.timed_out
        ? 'timed out'
        : of.oom_killed
          ? 'out of memory'
          : of.terminated && `session ${of.terminated}`;
    const text = cause || (typeof of.exit_code === 'number' ? `exit ${of.exit_code}` : 'no result');
    const took = of.duration_ms === undefined ? '' : ` in ${duration(of.duration_ms)}`;
    return <Badge text={text + took} tone={of.exit_code === 0 ? 'good' : 'bad'} />;
}

export function ExecOutput({of}: {of: Output}): VNode {
    const isSilent = !of.stdout && !of.stderr && !of.results?.length && !of.error;
    return (
        <div class="output">
            {of.stdout && <Code>{plain(of.stdout)}</Code>}
            {of.stderr && <Code tone="waiting">{plain(of.stderr)}</Code>}
            {of.results?.map((bundle, index) => (
                <Result key={`${of.exec_id} ${index}`} bundle={bundle} />
            ))}
            {of.error && (
                <Code tone="bad">
                    {plain(of.error.traceback || `${of.error.name}: ${of.error.value}`)}
                </Code>
            )}
            {of.refused?.map((each) => (
                <p key={each.destination} class="note">
                    {each.detail}
                </p>
            ))}
            {of.truncated && <p class="note">Some of the output was not kept.</p>}
            {isSilent && (
                <p class="muted">It has printed nothing{of.state === 'running' && ' so far'}.</p>
            )}
        </div>
    );
}
