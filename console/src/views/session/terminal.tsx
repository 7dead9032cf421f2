import {FitAddon} from '@xterm/addon-fit';
import {Terminal as Xterm} from '@xterm/xterm';
import '@xterm/xterm/css/xterm.css';
import type {VNode} from 'preact';
import {useEffect, useRef, useState} from 'preact/hooks';
import {Trouble} from '../../ui/layout';
import {RemoteShell} from './shell';

function openScreen(box: HTMLElement, onLeave: () => void): {screen: Xterm; close: () => void} {
    // A guest's links lead nowhere.
    const screen = new Xterm({
        fontSize: 13,
        fontFamily: 'ui-monospace, monospace',
        theme: {background: '#0d1117'},
        linkHandler: {activate: () => {}},
        minimumContrastRatio: 4.5,
    });
    const fit = new FitAddon();
    const sizes = new ResizeObserver(() => box.offsetWidth && fit.fit());
    screen.loadAddon(fit);
    screen.open(box);
    fit.fit();
    sizes.observe(box);
    screen.attachCustomKeyEventHandler((event) => {
        const leaves = event.key === 'Escape' && event.shiftKey;
        if (leaves) onLeave();
        return !leaves;
    });
    const close = (): void => {
        sizes.disconnect();
        screen.dispose();
    };
    return {screen, close};
}

export function Terminal({
    id,
    isShown,
    isPaused,
}: {id: string; isShown: boolean; isPaused: boolean}): VNode {
    const box = useRef<HTMLDivElement>(null);
    const hint = useRef<HTMLParagraphElement>(null);
    const current = useRef<Xterm>();
    const paused = useRef(isPaused);
    const [round, setRound] = useState(0);
    const [ending, setEnding] = useState<unknown>();
    paused.current = isPaused;
    // biome-ignore lint/correctness/useExhaustiveDependencies: each round has a new shell.
    useEffect(() => {
        const {screen, close} = openScreen(box.current as HTMLElement, () => hint.current?.focus());
        const started = RemoteShell.start(id, {rows: screen.rows, cols: screen.cols});
        let isOver = false;
        const report = (error: unknown): void => void (isOver || setEnding(error));
        const use = (act: (shell: RemoteShell) => unknown): void =>
            void (isOver || started.then(act).catch(report));
        // A signal would resume a session that is paused.
        const leave = (): void => {
            use((shell) => (paused.current ? shell.detach() : shell.hangUp()));
            isOver = true;
        };
        current.current = screen;
        setEnding(undefined);
        screen.onData((keys) => use((shell) => shell.type(keys)));
        screen.onResize((size) => use((shell) => shell.resize(size)));
        use(async (shell) => {
            await shell.follow((data) => screen.write(data));
            report('the shell has ended. Try again for a new one');
            isOver = true;
        });
        addEventListener('pagehide', leave);
        return () => {
            removeEventListener('pagehide', leave);
            leave();
            close();
        };
    }, [id, round]);
    // biome-ignore lint/correctness/useExhaustiveDependencies: a new shell takes the focus too.
    useEffect(() => {
        if (isShown && !isPaused) current.current?.focus();
    }, [isShown, isPaused, round]);
    return (
        <div hidden={!isShown || isPaused}>
            {ending ? <Trouble error={ending} retry={() => setRound(round + 1)} /> : null}
            <div class="screen">
                <div ref={box} />
            </div>
            <p class="muted" ref={hint} tabIndex={-1}>
                <kbd>Shift</kbd>+<kbd>Esc</kbd> takes the keyboard out of the terminal. The shell
                ends when you leave this session's page.
            </p>
        </div>
    );
}
