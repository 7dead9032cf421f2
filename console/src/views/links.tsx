import type {VNode} from 'preact';
import {Link} from 'wouter-preact';
import {path} from '../api/client';

export function SessionLink({id}: {id?: string | null}): VNode | null {
    return id ? (
        <Link class="id" href={path`/sessions/${id}`}>
            {id}
        </Link>
    ) : null;
}

export function TenantLink({name}: {name?: string | null}): VNode | null {
    return name ? <Link href={path`/tenants/${name}`}>{name}</Link> : null;
}
