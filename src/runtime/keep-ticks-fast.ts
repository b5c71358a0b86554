import { createHook } from 'node:async_hooks';

/**
 * Holds one of `process.nextTick`'s records for good. When a full collection finds none alive, V8 forgets their
 * shape, and from then on builds each by a slow path. That costs a tenth of the gateway's CPU, and sets in
 * after any idle spell or large manifest.
 */
const kept: object[] = [];

const hook = createHook({ init: (_id, _type, _trigger, record) => kept.push(record) }).enable();
process.nextTick(() => {});
hook.disable();

/** Importing this module is what has the effect. The export keeps the record reachable. */
export { kept as keptTick };
