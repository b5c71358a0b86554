export { GatewayError, type Status } from '../model/errors.js';
export type { Route, Target } from '../model/route.js';
export { normalizeTarget } from './normalize.js';
export { parseRoute } from './route.js';
