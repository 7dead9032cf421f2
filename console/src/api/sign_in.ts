// The three ways to sign in: a link, a pasted token and a provider. Each ends with a token that
// expires, and only that is kept.
import {call, keepToken} from './client';
import type {Provider, SignInLink, SignedIn} from './models';

const ATTEMPT_KEY = 'mayfly.sign-in';
const REDIRECT_URI = `${location.origin}/console/callback`;

interface Attempt {
    provider: string;
    state: string;
    verifier: string;
    view: string;
}

async function redeem(json: Record<string, string>): Promise<void> {
    keepToken((await call<SignedIn>('POST', '/v1/sign-in', {json, token: null})).token);
}

export async function signInWithToken(token: string): Promise<void> {
    const {code} = await call<SignInLink>('POST', '/v1/sign-in/links', {token: token.trim()});
    await redeem({code});
}

function base64url(bytes: Uint8Array): string {
    const plain = btoa(String.fromCharCode(...bytes));
    return plain.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

function randomText(): string {
    return base64url(crypto.getRandomValues(new Uint8Array(32)));
}

/** OpenID Connect's authorization code flow, with PKCE. The daemon trades the code. */
export async function goToProvider(provider: Provider): Promise<void> {
    if (!provider.authorization_url) throw new Error(provider.error);
    if (!isSecureContext) throw new Error('signing in with a provider needs https, or localhost');
    const view = location.pathname + location.search;
    const attempt: Attempt = {
        provider: provider.name,
        state: randomText(),
        verifier: randomText(),
        view,
    };
    const digest = await crypto.subtle.digest(
        'SHA-256',
        new TextEncoder().encode(attempt.verifier),
    );
    const url = new URL(provider.authorization_url);
    for (const [name, value] of Object.entries({
        response_type: 'code',
        client_id: provider.client_id,
        scope: provider.scopes,
        redirect_uri: REDIRECT_URI,
        state: attempt.state,
        code_challenge: base64url(new Uint8Array(digest)),
        code_challenge_method: 'S256',
    }))
        url.searchParams.set(name, value);
    sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify(attempt));
    location.assign(url);
}

async function returnFromProvider(): Promise<void> {
    const answer = new URLSearchParams(location.search);
    const attempt: Attempt | null = JSON.parse(sessionStorage.getItem(ATTEMPT_KEY) ?? 'null');
    sessionStorage.removeItem(ATTEMPT_KEY);
    history.replaceState(null, '', attempt?.view ?? '/console/');
    if (!attempt || attempt.state !== answer.get('state'))
        throw new Error('this sign-in was not begun in this tab. Try again');
    const code = answer.get('code');
    if (!code)
        throw new Error(
            `the provider says: ${answer.get('error_description') ?? answer.get('error')}`,
        );
    await redeem({
        provider: attempt.provider,
        code,
        code_verifier: attempt.verifier,
        redirect_uri: REDIRECT_URI,
    });
}

/** Takes a code that the address has, and takes it out of the address. */
export async function signInFromAddress(): Promise<void> {
    if (location.origin + location.pathname === REDIRECT_URI) return returnFromProvider();
    const code = new URLSearchParams(location.hash.slice(1)).get('code');
    if (!code) return;
    history.replaceState(null, '', location.pathname + location.search);
    await redeem({code});
}
