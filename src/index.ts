export type { PortLinks, ServiceLinks } from './api/links.js';
export type { Forward } from './config/forward-options.js';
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
export type { Duration } from './model/inputs.js';
export type { Logger } from './model/logger.js';
export type { AttemptSummary, RequestSummary } from './model/request-record.js';
export type { ServiceSettings } from './model/settings.js';
