import { readFileSync } from 'node:fs';

const USUAL_CONNECTIONS = 20_000;
const USUAL_REQUESTS = 4096;
/** For files, probes, the admin listener, and connections that are being refused. */
const SPARE_DESCRIPTORS = 320;

/** Node has raised it to the hard limit at its start. Only Linux says what it is. */
function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}

/** Connections are shared fairly only at their limit, so that must come before descriptors run out. Each takes two. */
export function defaultMaxConnections(): number {
  const limit = descriptorLimit();
  return Math.floor(Math.min(USUAL_CONNECTIONS, Math.max((limit - SPARE_DESCRIPTORS) / 2, limit / 4)));
}

/** The same for a service's requests: the streams of one HTTP/2 connection may each take a descriptor toward the backend. */
export function defaultMaxRequests(): number {
  return Math.min(USUAL_REQUESTS, defaultMaxConnections());
}
