// Checks requests with the library of Standard Webhooks. It fails at the first that is not signed.
import {json} from 'node:stream/consumers';
import {Webhook} from 'standardwebhooks';

const {secret, requests} = await json(process.stdin);
for (const {body, headers} of requests) new Webhook(secret).verify(body, headers);
