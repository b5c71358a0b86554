import { httpLoad, webSocketLoad } from './loads.js';
import { BROWSER_HEADERS, PAGE } from './payloads.js';

const small = { load: httpLoad, path: '/small', connections: 64, leastBytes: 1024 };
const echo = { load: webSocketLoad, path: '/echo', webSocket: true };

/** `targets` are the least multiples of each other proxy's work per CPU second that slashgate must reach. */
export const WORKLOADS = {
  get: {
    ...small,
    title: '1 KiB GET',
    targets: { 'http-proxy': 1.7, '@fastify/http-proxy': 2, caddy: 2, traefik: 1.3, nginx: 0.35 },
  },
  post: { ...small, title: '4 KiB POST', bodyBytes: 4096 },
  browser: { ...small, title: "A browser's headers", headers: BROWSER_HEADERS },
  large: {
    ...small,
    title: '1 MiB bodies',
    path: '/large',
    connections: 16,
    leastBytes: 1 << 20,
    targets: { 'http-proxy': 1.2 },
  },
  connect: { ...small, title: 'A new connection for each request', headers: ['Connection: close'] },
  tls: { ...small, title: '1 KiB GET over TLS', tls: true },
  html: { ...small, title: '32 KiB of HTML, which only slashgate rewrites', path: '/page', leastBytes: PAGE.length },
  websocket: {
    ...echo,
    title: 'WebSocket round trips of 128 bytes',
    connections: 64,
    messageBytes: 128,
    targets: { 'http-proxy': 1 },
  },
  'websocket-bulk': { ...echo, title: 'WebSocket round trips of 1 MiB', connections: 8, messageBytes: 1 << 20 },
};
