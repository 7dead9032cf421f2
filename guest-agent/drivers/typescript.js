// Runs TypeScript cells: JavaScript's driver, with the types taken out by Node. They are not checked.
'use strict';

const strip = Reflect.get(require('node:module'), 'stripTypeScriptTypes');

/**
 * Blanking the types keeps every line in its place. Enums and namespaces need more than that.
 * @param {string} source
 */
function toJavaScript(source) {
    if (!strip)
        throw new Error(`TypeScript needs Node 22.13 or later, and this is ${process.version}`);
    const {emitWarning} = process;
    // It would say that the function is experimental.
    process.emitWarning = () => {};
    try {
        return strip(source);
    } catch {
        return strip(source, {mode: 'transform'});
    } finally {
        process.emitWarning = emitWarning;
    }
}

const modules = require('./mayfly_modules.js');
const {rewrite} = modules;
modules.rewrite = (source) => rewrite(toJavaScript(source));
require('./javascript.js');
