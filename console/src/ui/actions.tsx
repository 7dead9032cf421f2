// Buttons that do something, and the dialogs that they open.
import type {ComponentChildren, VNode} from 'preact';
import {useId, useLayoutEffect, useRef, useState} from 'preact/hooks';
import {call} from '../api/client';
import {Form, type Values} from './forms';
import {Code, Trouble} from './layout';

export function Dialog({
    title,
    onClose,
    children,
}: {title: string; onClose: () => void; children: ComponentChildren}): VNode {
    const dialog = useRef<HTMLDialogElement>(null);
    const id = useId();
    useLayoutEffect(() => {
        const element = dialog.current;
        element?.showModal();
        // Closing it gives the focus back.
        return () => element?.close();
    }, []);
    return (
        <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
            <h2 id={id}>{title}</h2>
            {children}
        </dialog>
    );
}

interface ButtonProps {
    label: string;
    /** For a screen reader, where many buttons have one label. */
    of?: string;
    primary?: boolean;
}

function Button({
    label,
    of,
    primary,
    isBusy,
    onClick,
}: ButtonProps & {isBusy?: boolean; onClick: () => void}): VNode {
    return (
        <button
            type="button"
            class={primary ? 'primary' : undefined}
            aria-label={of && `${label} ${of}`}
            aria-busy={isBusy}
            onClick={() => isBusy || onClick()}
        >
            {label}
        </button>
    );
}

/** It acts at once, and a failure opens a dialog. */
export function Action({run, ...button}: ButtonProps & {run: () => Promise<unknown>}): VNode {
    const [isBusy, setBusy] = useState(false);
    const [error, setError] = useState<unknown>();
    const act = async (): Promise<void> => {
        setBusy(true);
        await run().catch(setError);
        setBusy(false);
    };
    return (
        <>
            <Button {...button} isBusy={isBusy} onClick={act} />
            {error ? (
                <Dialog title={`${button.label} has failed`} onClose={() => setError(undefined)}>
                    <Trouble error={error} />
                    <Form submit="Close" onSubmit={async () => setError(undefined)} />
                </Dialog>
            ) : null}
        </>
    );
}

interface AskProps<Result> extends ButtonProps {
    title: string;
    children: ComponentChildren;
    submit?: string;
    /** The focus then begins on Cancel. */
    danger?: boolean;
    run: (values: Values) => Promise<Result>;
    /** Takes the place of the form, unless it gives nothing. */
    show?: (result: Result) => ComponentChildren;
    onDone?: () => void;
}

/** It asks first: for some fields, or only whether. */
export function Ask<Result>({
    title,
    children,
    submit,
    danger,
    run,
    show,
    onDone,
    ...button
}: AskProps<Result>): VNode {
    const [isOpen, setOpen] = useState(false);
    const [shown, setShown] = useState<ComponentChildren>();
    const close = (): void => {
        if (shown) onDone?.();
        setOpen(false);
        setShown(undefined);
    };
    const act = async (values: Values): Promise<void> => {
        const result = await run(values);
        const rest = show?.(result);
        setShown(rest);
        setOpen(Boolean(rest));
        if (!rest) onDone?.();
    };
    return (
        <>
            <Button {...button} onClick={() => setOpen(true)} />
            {isOpen && (
                <Dialog title={title} onClose={close}>
                    {shown ? (
                        <Form key="result" submit="Done" onSubmit={async () => close()}>
                            {shown}
                        </Form>
                    ) : (
                        <Form
                            submit={submit ?? button.label}
                            danger={danger}
                            onSubmit={act}
                            onCancel={close}
                        >
                            {children}
                        </Form>
                    )}
                </Dialog>
            )}
        </>
    );
}

interface DeleteProps {
    title: string;
    of?: string;
    target: string;
    onDone: () => void;
    /** What is lost. */
    children: ComponentChildren;
}

export function Delete({target, children, ...rest}: DeleteProps): VNode {
    return (
        <Ask label="Delete" danger run={() => call('DELETE', target)} {...rest}>
            <p>{children}</p>
        </Ask>
    );
}

/** Without https, a page has no clipboard, so the text is selected for the user to copy. */
export function Copyable({text, takesFocus}: {text: string; takesFocus?: boolean}): VNode {
    const box = useRef<HTMLDivElement>(null);
    const [copied, setCopied] = useState<string>();
    useLayoutEffect(() => {
        if (takesFocus) box.current?.querySelector('button')?.focus();
    }, [takesFocus]);
    const copy = async (): Promise<void> => {
        getSelection()?.selectAllChildren(box.current?.firstChild as Node);
        if (!isSecureContext) return;
        await navigator.clipboard.writeText(text);
        setCopied(text);
    };
    return (
        <div class="copyable" ref={box}>
            <Code>{text}</Code>
            <Action
                label={copied === text ? 'Copied' : isSecureContext ? 'Copy' : 'Select'}
                run={copy}
            />
        </div>
    );
}

export function ShownOnce({what, text}: {what: string; text: string}): VNode {
    return (
        <>
            <p>Copy the {what} now. It is not shown again.</p>
            <Copyable text={text} takesFocus />
        </>
    );
}
