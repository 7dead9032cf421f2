import type {VNode} from 'preact';
import {call} from '../api/client';
import type {Providers} from '../api/models';
import {goToProvider, signInWithToken} from '../api/sign_in';
import {Action} from '../ui/actions';
import {Field, Form} from '../ui/forms';
import {useLoad} from '../ui/hooks';
import {Trouble, View} from '../ui/layout';

export function SignIn({refusal, onSignedIn}: {refusal: unknown; onSignedIn: () => void}): VNode {
    const offered = useLoad(() => call<Providers>('GET', '/v1/sign-in', {token: null}), []);
    return (
        <main class="sign-in card">
            <View title="Sign in to mayfly">
                {refusal ? <Trouble error={refusal} /> : null}
                {offered.data?.providers.map((each) => (
                    <Action
                        key={each.name}
                        primary
                        label={`Sign in with ${each.name}`}
                        run={() => goToProvider(each)}
                    />
                ))}
                <p>
                    Run <code>mayfly console</code> and open the link that it prints, or paste a
                    token.
                </p>
                <Form
                    submit="Sign in"
                    onSubmit={({token = ''}) => signInWithToken(token).then(onSignedIn)}
                >
                    <Field
                        label="Token"
                        name="token"
                        type="password"
                        required
                        hint="This browser keeps only a stand-in for it, which lasts 12 hours."
                    />
                </Form>
            </View>
        </main>
    );
}
