import type {VNode} from 'preact';
import {useRef} from 'preact/hooks';
import {Link, useLocation} from 'wouter-preact';
import {path, type Page, call, get, withQuery} from '../api/client';
import type {Image, LogLine} from '../api/models';
import {Ask, Delete} from '../ui/actions';
import {bytes, time} from '../ui/format';
import {useIdentity, useLoad} from '../ui/hooks';
import {Badge, Card, Code, Empty, Facts, Loaded, Trouble, View} from '../ui/layout';
import {plain} from '../ui/output';
import {PagedTable, Table, usePage} from '../ui/table';
import {TenantLink} from './links';

const referenceOf = (image: Image): string => `${image.name}@${image.version}`;
const ownerOf = (image: Image): VNode | string =>
    image.tenant ? <TenantLink name={image.tenant} /> : image.built_in ? 'Built in' : 'The host';

export function Images(): VNode {
    return (
        <View title="Images">
            <PagedTable
                from={usePage<Image>('/v1/images', {}, 5000)}
                empty="This token may use no image. An admin can add one to the tenant's policy."
                columns={{
                    Image: (each) => (
                        <Link href={path`/images/${referenceOf(each)}`}>{referenceOf(each)}</Link>
                    ),
                    State: (each) => (
                        <>
                            <Badge text={each.state} />
                            {each.current && <Badge text="current" />}
                        </>
                    ),
                    Owner: ownerOf,
                    '#Size': (each) => bytes(each.bytes),
                }}
            />
            <p class="muted">
                To add one, run <code>mayfly image build</code> or <code>mayfly image import</code>.
                Its log appears here as it is built.
            </p>
        </View>
    );
}

function BuildLog({image}: {image: Image}): VNode {
    const lines = useRef<LogLine[]>([]);
    const read = async (): Promise<string> => {
        for (let hasMore = true; hasMore; ) {
            const after = lines.current.at(-1)?.number ?? 0;
            const {items} = await get<Page<LogLine>>(path`/v1/images/${referenceOf(image)}/log`, {
                after,
            });
            lines.current = [...lines.current.filter((each) => each.number <= after), ...items];
            hasMore = items.length > 0;
        }
        return lines.current.map((each) => each.text).join('\n');
    };
    const log = useLoad(read, [], {period: image.state === 'importing' ? 1500 : undefined});
    return (
        <Loaded from={log}>
            {(text) =>
                text ? (
                    <Code>{plain(text)}</Code>
                ) : (
                    <Empty>
                        There is no log. Only an image that is built from a Dockerfile has one.
                    </Empty>
                )
            }
        </Loaded>
    );
}

export function ImageView({reference}: {reference: string}): VNode {
    const {isAdmin} = useIdentity();
    const [, navigate] = useLocation();
    const target = path`/v1/images/${reference}`;
    const loading = useLoad(() => get<Image>(target), [target], {period: 3000});
    const image = loading.data;
    const mayChange = image && (isAdmin || image.tenant);
    const actions = image && (
        <>
            {image.state === 'ready' && (
                <Link
                    href={withQuery('/playground', {
                        image: image.current ? image.name : referenceOf(image),
                    })}
                >
                    Try it
                </Link>
            )}
            {mayChange && image.state === 'ready' && !image.current && (
                <Ask
                    label="Publish"
                    title={`Publish ${reference}?`}
                    run={() => call('POST', `${target}/publish`)}
                    onDone={loading.reload}
                >
                    <p>New sessions of {image.name} will get this version.</p>
                </Ask>
            )}
            {mayChange && !image.built_in && (
                <Delete
                    title={`Delete ${reference}?`}
                    target={target}
                    onDone={() => navigate('/images')}
                >
                    No new session can use it. Those that have it go on.
                </Delete>
            )}
        </>
    );
    return (
        <View title={reference} actions={actions}>
            <Loaded from={loading}>
                {(image) => (
                    <>
                        {image.error && <Trouble error={image.error} />}
                        <Facts
                            of={{
                                State: <Badge text={image.state} />,
                                Owner: ownerOf(image),
                                Size: bytes(image.bytes),
                                Source: image.source,
                                User: image.user,
                                'Start command': image.start,
                                Created: time(image.created_at),
                                Digest: image.digest?.slice(0, 23),
                            }}
                        />
                        {image.findings?.length ? (
                            <Card title="Findings">
                                <Table
                                    items={image.findings}
                                    empty=""
                                    columns={{
                                        Kind: (each) => each.kind,
                                        Place: (each) => each.place,
                                    }}
                                />
                            </Card>
                        ) : null}
                        <Card title="Build log">
                            <BuildLog key={referenceOf(image)} image={image} />
                        </Card>
                    </>
                )}
            </Loaded>
        </View>
    );
}
