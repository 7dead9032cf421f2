// An OpenID Connect provider. Whoever signs in as "GROUP" is GROUP@example.org, and in that group.
// Each line of input is a token to sign with its key or another, and is answered with a line.
import {createHmac, generateKeyPairSync, randomUUID, sign} from 'node:crypto';
import {createInterface} from 'node:readline';
import Provider from 'oidc-provider';

const [issuer, client_secret] = process.argv.slice(2);
const keys = {
    own: generateKeyPairSync('rsa', {modulusLength: 2048}),
    curve: generateKeyPairSync('ec', {namedCurve: 'P-256'}),
    other: generateKeyPairSync('rsa', {modulusLength: 2048}),
};
const ids = {own: randomUUID(), curve: randomUUID()};
const published = Object.entries(ids).map(([name, kid]) => ({
    ...keys[name].privateKey.export({format: 'jwk'}),
    kid,
}));

// Its notices would go among the answers.
console.info = console.error;
const provider = new Provider(issuer, {
    jwks: {keys: published},
    clients: [
        {
            client_id: 'console',
            client_secret,
            // Such a client may have any port of loopback.
            application_type: 'native',
            redirect_uris: ['http://127.0.0.1/console/callback'],
        },
        {
            client_id: 'job',
            client_secret,
            token_endpoint_auth_method: 'client_secret_post',
            grant_types: ['client_credentials'],
            response_types: [],
        },
    ],
    pkce: {required: () => true},
    claims: {email: ['email', 'email_verified'], profile: ['groups']},
    conformIdTokenClaims: false,
    findAccount: (_, sub) => ({
        accountId: sub,
        claims: () => ({sub, email: `${sub}@example.org`, email_verified: true, groups: [sub]}),
    }),
    features: {
        clientCredentials: {enabled: true},
        resourceIndicators: {
            defaultResource: (_, client) => (client.clientId === 'job' ? 'urn:mayfly' : undefined),
            getResourceServerInfo: () => ({
                scope: '',
                audience: 'mayfly',
                accessTokenFormat: 'jwt',
            }),
        },
    },
});
provider.listen(new URL(issuer).port, '127.0.0.1', () => console.log('ready'));

function signatureOf(text, alg, pair) {
    if (alg === 'none') return Buffer.alloc(0);
    if (alg !== 'HS256')
        return sign('sha256', text, {key: pair.privateKey, dsaEncoding: 'ieee-p1363'});
    const secret = pair.publicKey.export({format: 'pem', type: 'spki'});
    return createHmac('sha256', secret).update(text).digest();
}

for await (const line of createInterface({input: process.stdin})) {
    const {header, claims, key} = JSON.parse(line);
    const whole = {alg: key === 'curve' ? 'ES256' : 'RS256', kid: ids[key] ?? ids.own, ...header};
    const parts = [whole, claims].map((each) => Buffer.from(JSON.stringify(each)));
    const text = parts.map((each) => each.toString('base64url')).join('.');
    console.log(
        `${text}.${signatureOf(Buffer.from(text), whole.alg, keys[key]).toString('base64url')}`,
    );
}
