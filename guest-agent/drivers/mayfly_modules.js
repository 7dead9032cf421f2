// `require` and `import` for JavaScript cells: from the working folder, whatever that now is.
'use strict';

const fs = require('node:fs');
const Module = require('node:module');
const path = require('node:path');

const ACORN = 'internal/deps/acorn/acorn/dist/acorn';

const cellPath = () => path.join(process.cwd(), 'cell.js');

/**
 * Node would remember for good that a package is missing, even once it has been installed.
 * @param {string} name
 */
function insistOnPackage(name) {
    const found = /^(@[^/]+\/)?[\w-][^/:]*(?=\/|$)/.exec(name);
    const folders = found && Module.createRequire(cellPath()).resolve.paths(name);
    const has = (/** @type {string} */ folder) =>
        ['', '.js', '.json'].some((ending) => fs.existsSync(`${folder}/${found?.[0]}${ending}`));
    if (folders && !folders.some(has))
        throw Object.assign(new Error(`Cannot find module '${name}'`), {code: 'MODULE_NOT_FOUND'});
}

/** @param {string} name */
function requireHere(name) {
    insistOnPackage(name);
    return Module.createRequire(cellPath())(name);
}
requireHere.cache = require.cache;
requireHere.resolve = (/** @type {string} */ name) =>
    Module.createRequire(cellPath()).resolve(name);

/**
 * @param {string} name
 * @param {object} [options]
 */
async function load(name, options) {
    insistOnPackage(String(name));
    const importer = new Module(cellPath());
    Reflect.get(importer, '_compile').call(
        importer,
        'module.exports = (a, b) => import(a, b)',
        cellPath(),
    );
    return importer.exports(name, options);
}

/** @param {any} node */
function declarationFor(node) {
    const module = `await _mayfly_import(${node.source.raw})`;
    const bindings = node.specifiers.map((/** @type {any} */ {type, local, imported}) => {
        const name = imported ? imported.name || imported.value : 'default';
        return type === 'ImportNamespaceSpecifier'
            ? `${local.name} = ${module}`
            : `{${JSON.stringify(name)}: ${local.name}} = ${module}`;
    });
    return bindings.length > 0 ? `const ${bindings.join(', ')};` : `void ${module};`;
}

/**
 * Each edit is a start, an end, and what takes their place.
 * @param {any} node
 * @returns {[number, number, string][]}
 */
function editsFor(node) {
    if (!node || typeof node !== 'object') return [];
    if (node.type === 'ImportDeclaration') return [[node.start, node.end, declarationFor(node)]];
    const inner = Object.values(node).flatMap(editsFor);
    if (node.type === 'ImportExpression')
        return [[node.start, node.start + 'import'.length, '_mayfly_import'], ...inner];
    return /^Export/.test(node.type) && node.declaration
        ? [[node.start, node.declaration.start, ''], ...inner]
        : inner;
}

/**
 * Turns a module's syntax into a script's, and moves no line.
 * @param {string} source
 */
function rewrite(source) {
    if (!/\b(import|export)\b/.test(source)) return source;
    let tree;
    try {
        tree = require(ACORN).parse(source, {
            ecmaVersion: 'latest',
            allowAwaitOutsideFunction: true,
            allowImportExportEverywhere: true,
        });
    } catch (error) {
        return source; // V8 will say what is wrong.
    }
    let script = source;
    for (const [start, end, text] of editsFor(tree).sort((a, b) => b[0] - a[0])) {
        const newlines = source.slice(start, end).replace(/[^\n]/g, '');
        script = script.slice(0, start) + text + newlines + script.slice(end);
    }
    return script;
}

module.exports = {require: requireHere, load, rewrite};
