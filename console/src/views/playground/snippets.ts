// The playground's cell as a program, in each way to call mayfly.

export interface Cell {
    image: string;
    language: string;
    code: string;
    tenant?: string;
    allow: string[];
}

/** Even with no host on its list, a session then says which it has been refused. */
export function optionsOf({image, tenant, allow}: Cell): object {
    return {image, tenant, network: {mode: 'allow_list', allow}};
}

/** JSON's strings are Python's and JavaScript's too. */
const quoted = JSON.stringify;

function python(cell: Cell): string {
    const {language, code} = cell;
    const options = Object.entries(optionsOf(cell))
        .filter(([, value]) => value)
        .map(([name, value]) => `${name}=${quoted(value)}`);
    const text = `"""\\\n${code.replaceAll('\\', '\\\\').replaceAll('"""', '\\"\\"\\"')}\n"""`;
    return `from mayfly import Session

CODE = ${text}

with Session.create(${options.join(', ')}) as session:
    result = session.run_code(CODE, language=${quoted(language)}).check()
    print(result.stdout, result.text or "", sep="")
`;
}

function typescript(cell: Cell): string {
    const {language, code} = cell;
    return `import {Session} from 'mayfly-client';

const code = \`${code.replace(/[\\`]|\$(?=\{)/g, '\\$&')}\`;

const session = await Session.create(${quoted(optionsOf(cell))});
try {
    const result = (await session.runCode(code, {language: ${quoted(language)}})).check();
    console.log(result.stdout + (result.text ?? ''));
} finally {
    await session.delete();
}
`;
}

function curl(cell: Cell): string {
    const {language, code} = cell;
    const argument = (body: unknown): string => `'${quoted(body).replaceAll("'", "'\\''")}'`;
    return `api() { curl -fsS -H "Authorization: Bearer $MAYFLY_TOKEN" "$MAYFLY_URL/v1/$1" "\${@:2}"; }

id=$(api sessions -d ${argument(optionsOf(cell))} | jq -r .id)
api sessions/$id/exec -H 'Accept: application/json' -d ${argument({language, code})}
api sessions/$id -X DELETE
`;
}

export const SNIPPETS: Record<string, (cell: Cell) => string> = {
    Python: python,
    TypeScript: typescript,
    curl,
};
