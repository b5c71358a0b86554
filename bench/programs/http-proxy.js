// node http-proxy.js PORT BACKEND_PORT [CERT KEY]
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import httpProxy from 'http-proxy';
import { PREFIX } from '../lib/payloads.js';

const [port, backend, cert, key] = process.argv.slice(2);
const agent = new http.Agent({ keepAlive: true, maxFreeSockets: 256 });
const proxy = httpProxy.createProxyServer({ target: { host: '127.0.0.1', port: backend }, agent, xfwd: true });
proxy.on('error', (_error, _request, response) => response.destroy());

const stripped = (request) => Object.assign(request, { url: request.url.slice(PREFIX.length) });
const server = cert ? https.createServer({ cert: readFileSync(cert), key: readFileSync(key) }) : http.createServer();
server.on('request', (request, response) => proxy.web(stripped(request), response));
server.on('upgrade', (request, socket, head) => proxy.ws(stripped(request), socket, head));
server.listen({ port: Number(port), host: '127.0.0.1', backlog: 4096 });
