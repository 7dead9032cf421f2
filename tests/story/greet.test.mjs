import assert from 'node:assert/strict';
import {existsSync} from 'node:fs';
import test from 'node:test';
import postgres from 'postgres';
import {greet} from './greet.mjs';

test('it greets by name', () => assert.equal(greet('you'), 'Hello, you'));

test('a greeting can be stored', {skip: !existsSync('/run/docker.sock')}, async () => {
    const sql = postgres('postgres://postgres@127.0.0.1', {connect_timeout: 300});
    await sql`create table if not exists greetings (text text)`;
    await sql`insert into greetings values (${greet('table')})`;
    const rows = await sql`select text from greetings`;
    await sql.end();
    assert.equal(rows[0].text, 'Hello, table');
    console.log(`rows: ${rows.length}`);
});
