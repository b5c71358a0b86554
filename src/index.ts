export { type Gateway, type GatewayOptions, type ServiceLinks, startGateway } from './gateway.js';
export { ConfigError, GatewayError, type Status } from './model/errors.js';
export type { GatewayEvent } from './model/event-log.js';
export type { Logger } from './model/logger.js';
