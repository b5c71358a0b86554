export { GatewayError, type Status } from '../model/errors.js';
export type { Route, Target } from '../model/route.js';
export { parseServiceHost, type ServiceHost } from './hostname.js';
export { type Mount, mapUrl } from './map-back.js';
export { normalizeTarget } from './normalize.js';
export { parseRoute } from './route.js';
