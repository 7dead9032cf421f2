import type {ComponentChildren, VNode} from 'preact';
import {type Page, type Query, get} from '../api/client';
import {type Loading, useLoad, useQuery} from './hooks';
import {Empty, Loaded} from './layout';

const PAGE_SIZE = 50;

interface Layout<Item> {
    /** By their headings. One that begins with # is of numbers, and one that begins with _ is unseen. */
    columns: Record<string, ((item: Item) => ComponentChildren) | false>;
    /** What to do, if there is nothing. */
    empty: ComponentChildren;
}

export function Table<Item>({
    items,
    total,
    columns,
    empty,
}: Layout<Item> & {items: Item[]; total?: Item}): VNode {
    const shown = Object.entries(columns).flatMap(([key, cell]) =>
        cell ? {key, cell, kind: {'#': 'number', _: 'row-actions'}[key[0] ?? '']} : [],
    );
    const row = (item: Item, key?: number): VNode => (
        <tr key={key}>
            {shown.map(({key, cell, kind}) => (
                <td key={key} class={kind}>
                    {cell(item)}
                </td>
            ))}
        </tr>
    );
    if (!items.length) return <Empty>{empty}</Empty>;
    return (
        <div class="table">
            <table>
                <thead>
                    <tr>
                        {shown.map(({key, kind}) => (
                            <th key={key} scope="col" class={kind}>
                                <span>{key.replace(/^[#_]/, '')}</span>
                            </th>
                        ))}
                    </tr>
                </thead>
                <tbody>{items.map(row)}</tbody>
                {total && <tfoot>{row(total)}</tfoot>}
            </table>
        </div>
    );
}

/** The page of a list that the address names. The server filters and pages it, so its length costs nothing. */
export function usePage<Item>(
    target: string,
    filters: Query = {},
    period?: number,
): Loading<Page<Item>> {
    const [{cursor}] = useQuery();
    return useLoad(
        () => get(target, {limit: PAGE_SIZE, ...filters, cursor}),
        [target, filters, cursor],
        {period},
    );
}

export function Pager({page}: {page: Page<unknown>}): VNode {
    const [query, setQuery] = useQuery();
    return (
        <>
            {page.unanswered?.length ? (
                <output class="note">
                    These hosts do not answer, so their part is missing:{' '}
                    {page.unanswered.join(', ')}.
                </output>
            ) : null}
            {(query.cursor || page.next) && (
                <nav class="actions pager" aria-label="Pages">
                    <button
                        type="button"
                        disabled={!query.cursor}
                        onClick={() => setQuery({...query, cursor: ''})}
                    >
                        First page
                    </button>
                    <button
                        type="button"
                        disabled={!page.next}
                        onClick={() => setQuery({...query, cursor: page.next ?? ''})}
                    >
                        Next page
                    </button>
                </nav>
            )}
        </>
    );
}

export function PagedTable<Item>({
    from,
    ...layout
}: Layout<Item> & {from: Loading<Page<Item>>}): VNode {
    return (
        <Loaded from={from}>
            {(page) => (
                <>
                    <Table items={page.items} {...layout} />
                    <Pager page={page} />
                </>
            )}
        </Loaded>
    );
}
