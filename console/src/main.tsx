import {type VNode, render} from 'preact';
import {useEffect, useState} from 'preact/hooks';
import {Router} from 'wouter-preact';
import {ApiError, SIGNED_OUT, get, keptToken, signOut} from './api/client';
import type {Identity} from './api/models';
import {signInFromAddress} from './api/sign_in';
import {Shell} from './shell';
import {IdentityContext, useLoad} from './ui/hooks';
import {Loaded} from './ui/layout';
import {applyTheme} from './ui/theme';
import {SignIn} from './views/sign_in';
import './style.css';

function App(): VNode {
    const [refusal, setRefusal] = useState<unknown>();
    const identity = useLoad(async (): Promise<Identity | null> => {
        await signInFromAddress().catch(setRefusal);
        if (!keptToken()) return null;
        return get<Identity>('/v1/identity').catch((error) => {
            if (!(error instanceof ApiError && [401, 403].includes(error.status))) throw error;
            setRefusal(error);
            signOut();
            return null;
        });
    }, []);
    // Another tab may sign in or out, and a link may be opened in this one.
    useEffect(() => {
        const events = [SIGNED_OUT, 'storage', 'hashchange'];
        for (const name of events) addEventListener(name, identity.reload);
        return () => {
            for (const name of events) removeEventListener(name, identity.reload);
        };
    }, [identity.reload]);
    const onSignedIn = (): void => {
        setRefusal(undefined);
        identity.reload();
    };
    return (
        <Loaded from={identity}>
            {(who) =>
                who ? (
                    <IdentityContext.Provider value={who}>
                        <Router base="/console">
                            <Shell key={who.id} />
                        </Router>
                    </IdentityContext.Provider>
                ) : (
                    <SignIn refusal={refusal} onSignedIn={onSignedIn} />
                )
            }
        </Loaded>
    );
}

applyTheme();
render(<App />, document.getElementById('app') as HTMLElement);
