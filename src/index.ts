export type { PortLinks, ServiceLinks } from './api/links.js';
export { type Gateway, type GatewayOptions, startGateway } from './gateway.js';
export { ConfigError, GatewayError, type Status } from './model/errors.js';
export type { GatewayEvent } from './model/event-log.js';
export type { Logger } from './model/logger.js';
