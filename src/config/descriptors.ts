import { descriptorLimit } from '../base/process-usage.js';

const USUAL_CONNECTIONS = 20_000;
const USUAL_REQUESTS = 4096;
/** For files, probes, the admin listener, and connections that are being refused. */
const SPARE_DESCRIPTORS = 320;

/** Connections are shared fairly only at their limit, so that must come before descriptors run out. Each takes two. */
export function defaultMaxConnections(): number {
  const limit = descriptorLimit() ?? Infinity;
  return Math.floor(Math.min(USUAL_CONNECTIONS, Math.max((limit - SPARE_DESCRIPTORS) / 2, limit / 4)));
}

/** The same for a service's requests: the streams of one HTTP/2 connection may each take a descriptor toward the backend. */
export function defaultMaxRequests(): number {
  return Math.min(USUAL_REQUESTS, defaultMaxConnections());
}
