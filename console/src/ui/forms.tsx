import type {ComponentChildren, InputHTMLAttributes, VNode} from 'preact';
import {useId, useState} from 'preact/hooks';
import {getAll} from '../api/client';
import type {Tenant} from '../api/models';
import {useIdentity, useLoad, useQuery} from './hooks';
import {Trouble} from './layout';

export type Values = Record<string, string>;

interface FieldProps
    extends Pick<
        InputHTMLAttributes<HTMLInputElement>,
        'placeholder' | 'required' | 'min' | 'max' | 'step'
    > {
    label: string;
    name: string;
    type?: 'text' | 'number' | 'date' | 'password' | 'url' | 'datetime-local';
    value?: string;
    hint?: string;
    /** Values, or values with their texts. */
    choices?: (string | [string, string])[];
    suggestions?: string[];
    rows?: number;
}

/** It begins with `value`, and its form reads it. */
export function Field({
    label,
    hint,
    choices,
    suggestions,
    rows,
    value,
    type,
    ...rest
}: FieldProps): VNode {
    const id = useId();
    const common = {
        id,
        'aria-describedby': hint && `${id}-hint`,
        name: rest.name,
        required: rest.required,
    };
    const pairs = choices?.map((each) => (typeof each === 'string' ? [each, each] : each));
    return (
        <div class={rows ? 'field wide' : 'field'}>
            <label for={id}>{label}</label>
            {pairs ? (
                <select {...common}>
                    {pairs.map(([key, text]) => (
                        <option key={key} value={key} selected={key === value}>
                            {text}
                        </option>
                    ))}
                </select>
            ) : rows ? (
                <textarea
                    {...common}
                    rows={rows}
                    spellcheck={false}
                    defaultValue={value}
                    placeholder={rest.placeholder}
                />
            ) : (
                <input
                    {...common}
                    {...rest}
                    type={type as 'text'}
                    defaultValue={value}
                    list={suggestions && `${id}-list`}
                    autocomplete="off"
                    spellcheck={false}
                />
            )}
            {suggestions && (
                <datalist id={`${id}-list`}>
                    {suggestions.map((each) => (
                        <option key={each} value={each} />
                    ))}
                </datalist>
            )}
            {hint && <small id={`${id}-hint`}>{hint}</small>}
        </div>
    );
}

/** A token for one tenant is not asked. */
export function TenantField({
    value,
    required,
    placeholder,
}: Pick<FieldProps, 'value' | 'required' | 'placeholder'>): VNode | null {
    const {isAdmin, tenants} = useIdentity();
    const all = useLoad(async () => (isAdmin ? getAll<Tenant>('/v1/tenants') : []), []);
    if (!isAdmin)
        return tenants.length > 1 ? (
            <Field
                label="Tenant"
                name="tenant"
                value={value}
                choices={required ? tenants : [['', 'All'], ...tenants]}
            />
        ) : null;
    const suggestions = all.data?.map((each) => each.name ?? '');
    return (
        <Field
            label="Tenant"
            name="tenant"
            {...{value, required, suggestions}}
            placeholder={placeholder ?? 'All'}
        />
    );
}

export function valuesOf(form: HTMLFormElement): Values {
    return Object.fromEntries(
        [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]),
    );
}

interface FormProps {
    children?: ComponentChildren;
    submit: string;
    onSubmit: (values: Values) => Promise<void>;
    onCancel?: () => void;
    danger?: boolean;
}

/** After a failure it says why, and keeps what was typed. */
export function Form({children, submit, onSubmit, onCancel, danger}: FormProps): VNode {
    const [isBusy, setBusy] = useState(false);
    const [error, setError] = useState<unknown>();
    const run = async (form: HTMLFormElement): Promise<void> => {
        setBusy(true);
        setError(undefined);
        await onSubmit(valuesOf(form)).catch(setError);
        setBusy(false);
    };
    return (
        <form
            onSubmit={(event) => {
                event.preventDefault();
                if (!isBusy) run(event.currentTarget);
            }}
        >
            {children}
            {error ? <Trouble error={error} /> : null}
            <div class="actions">
                {onCancel && (
                    <button type="button" onClick={onCancel}>
                        Cancel
                    </button>
                )}
                <button type="submit" class={danger ? 'danger' : 'primary'} aria-busy={isBusy}>
                    {submit}
                </button>
            </div>
        </form>
    );
}

/** Its fields go into the address. */
export function Filters({
    children,
    submit = 'Search',
}: {children: ComponentChildren; submit?: string}): VNode {
    const [{cursor, ...query}, setQuery] = useQuery();
    return (
        <form
            key={JSON.stringify(query)}
            class="filters"
            onSubmit={(event) => {
                event.preventDefault();
                setQuery(valuesOf(event.currentTarget));
            }}
        >
            {children}
            <button type="submit">{submit}</button>
        </form>
    );
}
