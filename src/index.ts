export type { PortLinks, ServiceLinks } from './api/links.js';
export type { Duration, ServiceSettings } from './config/option-types.js';
export { createGateway, startGateway } from './library/gateways.js';
export type {
  Gateway,
  GatewayControls,
  GatewayOptions,
  KubernetesObjects,
  MountedGateway,
  MountOptions,
} from './library/types.js';
export type { AccessQuestion, Authorize } from './model/authorize.js';
export { ConfigError, GatewayError, type Status } from './model/errors.js';
export type { GatewayEvent } from './model/event-log.js';
export type { User } from './model/identity.js';
export type { Logger } from './model/logger.js';
