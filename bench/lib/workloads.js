import { http2Load, httpLoad, webSocketLoad } from './loads.js';
import { BROWSER_HEADERS, PAGE } from './payloads.js';
import { installed } from './processes.js';

const small = { load: httpLoad, path: '/small', connections: 64, leastBytes: 1024 };
const echo = { load: webSocketLoad, path: '/echo', webSocket: true, targets: { 'http-proxy': 1, traefik: 1 } };
const AHEAD_OF_TRAEFIK = { traefik: 2.2, 'traefik-fast': 1.25 };

/**
 * `targets` are the least multiples of each other proxy's work per CPU second that slashgate must reach.
 * `after` names workloads that the same process serves first, since a runtime adapts to what it has seen.
 */
export const WORKLOADS = {
  get: {
    ...small,
    title: '1 KiB GET',
    targets: { 'http-proxy': 1.7, '@fastify/http-proxy': 2, caddy: 2, ...AHEAD_OF_TRAEFIK, nginx: 0.6 },
  },
  post: { ...small, title: '4 KiB POST', bodyBytes: 4096, targets: AHEAD_OF_TRAEFIK },
  browser: { ...small, title: "A browser's headers", headers: BROWSER_HEADERS, targets: AHEAD_OF_TRAEFIK },
  large: {
    ...small,
    title: '1 MiB bodies',
    path: '/large',
    connections: 16,
    leastBytes: 1 << 20,
    after: ['get', 'connect', 'html'],
    targets: { 'http-proxy': 1.2, traefik: 1.2 },
  },
  connect: {
    ...small,
    title: 'A new connection for each request',
    headers: ['Connection: close'],
    targets: { traefik: 1.25, nginx: 0.38 },
  },
  tls: { ...small, title: '1 KiB GET over TLS', tls: true, targets: { traefik: 1.5 } },
  ...(installed('h2load') && {
    http2: {
      ...small,
      title: '1 KiB GET over HTTP/2 and TLS',
      load: http2Load,
      tls: true,
      connections: 8,
      streams: 8,
      targets: { traefik: 1, nginx: 0.37 },
    },
  }),
  html: {
    ...small,
    title: '32 KiB of HTML, which only slashgate rewrites',
    path: '/page',
    leastBytes: PAGE.length,
    targets: { traefik: 0.8 },
  },
  websocket: { ...echo, title: 'WebSocket round trips of 128 bytes', connections: 64, messageBytes: 128 },
  'websocket-bulk': { ...echo, title: 'WebSocket round trips of 1 MiB', connections: 8, messageBytes: 1 << 20 },
};
