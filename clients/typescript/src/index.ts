export {Client, type ClientOptions} from './client.js';
export * from './errors.js';
export type {Files} from './files.js';
export type * from './models.js';
export type {Process} from './process.js';
export {type Event, outputOf, Result} from './result.js';
export {type RunOptions, Session} from './session.js';
