// What surrounds every view, and which address has which.
import type {VNode} from 'preact';
import {Link, Route, Switch, useLocation} from 'wouter-preact';
import {signOut} from './api/client';
import {useIdentity} from './ui/hooks';
import {Empty, View} from './ui/layout';
import {ThemeChoice} from './ui/theme';
import {Audit} from './views/audit';
import {ImageView, Images} from './views/images';
import {HostsOverview} from './views/overview/hosts';
import {TenantsOverview} from './views/overview/tenants';
import {Playground} from './views/playground/page';
import {SessionView} from './views/session/page';
import {Sessions} from './views/sessions';
import {Snapshots} from './views/snapshots';
import {Tenants} from './views/tenants/list';
import {TenantView} from './views/tenants/page';
import {Tokens} from './views/tokens';
import {Usage} from './views/usage';
import {Volumes} from './views/volumes';

const SECTIONS = [
    'Overview',
    'Sessions',
    'Playground',
    'Images',
    'Snapshots',
    'Volumes',
    'Tenants',
    'Tokens',
    'Audit',
    'Usage',
];

function Menu(): VNode {
    const [view] = useLocation();
    const {id, name, role, isAdmin} = useIdentity();
    return (
        <nav class="menu" aria-label="Console">
            <p class="brand">
                <img src="/console/icon.svg" alt="" /> mayfly
            </p>
            <ul>
                {SECTIONS.filter((each) => isAdmin || each !== 'Tokens').map((title) => {
                    const section = title === 'Overview' ? '' : title.toLowerCase();
                    const isCurrent = (view.split('/')[1] ?? '') === section;
                    return (
                        <li key={title}>
                            <Link
                                href={`/${section}`}
                                aria-current={isCurrent ? 'page' : undefined}
                            >
                                {title}
                            </Link>
                        </li>
                    );
                })}
            </ul>
            <div class="account">
                <p title={id}>
                    <b>{name ?? id}</b>
                    <br />
                    <span class="muted">Role: {role}</span>
                </p>
                <ThemeChoice />
                <button type="button" onClick={signOut}>
                    Sign out
                </button>
            </div>
        </nav>
    );
}

export function Shell(): VNode {
    const {isAdmin} = useIdentity();
    return (
        <div class="shell">
            <Menu />
            <main>
                <Switch>
                    <Route path="/" component={isAdmin ? HostsOverview : TenantsOverview} />
                    <Route path="/sessions" component={Sessions} />
                    <Route path="/sessions/:id/:tab?">
                        {({id, tab}) => <SessionView key={id} id={id} tab={tab ?? ''} />}
                    </Route>
                    <Route path="/playground" component={Playground} />
                    <Route path="/images" component={Images} />
                    <Route path="/images/:name">
                        {({name}) => <ImageView reference={decodeURIComponent(name)} />}
                    </Route>
                    <Route path="/snapshots" component={Snapshots} />
                    <Route path="/volumes" component={Volumes} />
                    <Route path="/tenants" component={Tenants} />
                    <Route path="/tenants/:name">
                        {({name}) => <TenantView key={name} name={name} />}
                    </Route>
                    <Route path="/tokens" component={Tokens} />
                    <Route path="/audit" component={Audit} />
                    <Route path="/usage" component={Usage} />
                    <Route>
                        <View title="No such page">
                            <Empty>
                                The console has nothing at this address. Go to{' '}
                                <Link href="/">the overview</Link>.
                            </Empty>
                        </View>
                    </Route>
                </Switch>
            </main>
        </div>
    );
}
