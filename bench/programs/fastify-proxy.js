// node fastify-proxy.js PORT BACKEND_PORT [CERT KEY]
import { readFileSync } from 'node:fs';
import proxy from '@fastify/http-proxy';
import Fastify from 'fastify';
import { PREFIX } from '../lib/payloads.js';

const [port, backend, cert, key] = process.argv.slice(2);
const app = Fastify(cert ? { https: { cert: readFileSync(cert), key: readFileSync(key) } } : {});
// The router reads ":http" as a parameter, which matches here all the same.
app.register(proxy, {
  upstream: `http://127.0.0.1:${backend}`,
  prefix: PREFIX,
  websocket: true,
  undici: { connections: 256 },
});
await app.listen({ port: Number(port), host: '127.0.0.1', backlog: 4096 });
