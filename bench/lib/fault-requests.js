// What the fault run's clients have in common.
export const HTTP1_BACKENDS = ['http', 'https'];
export const BACKENDS = [...HTTP1_BACKENDS, 'h2c', 'h2'];
export const GRPC_BACKENDS = ['grpc', 'grpcs'];

let lastId = 0;
export const nextId = () => ++lastId;

export const prefixOf = (service) => `/namespaces/default/services/${service}:app/proxy`;
export const head = (line, ...headers) => `${line} HTTP/1.1\r\n${['Host: localhost', ...headers].join('\r\n')}\r\n\r\n`;
/** No checksum matches, so the backend reports it if such an upload ever looks complete. */
export const unfinished = (prefix, framing) => head(`POST ${prefix}/`, `X-Id: ${nextId()}`, 'X-Sum: none', framing);
export const HANDSHAKE = [
  'Connection: Upgrade',
  'Upgrade: websocket',
  'Sec-WebSocket-Version: 13',
  'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==',
];
