// The benchmarks' Node backend: node backend.js PORT
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';
import { PAGE } from '../lib/payloads.js';

const BODIES = { '/large': Buffer.alloc(1 << 20, 'x'), '/page': Buffer.from(PAGE) };
const SMALL = Buffer.alloc(1024, 'x');

const server = createServer({ keepAliveTimeout: 75_000 }, (request, response) => {
  const body = BODIES[request.url] ?? SMALL;
  const type = request.url === '/page' ? 'text/html' : 'application/octet-stream';
  request
    .resume()
    .on('end', () => response.writeHead(200, { 'Content-Type': type, 'Content-Length': body.length }).end(body));
});
new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('error', () => {}).on('message', (data) => socket.send(data));
});
server.listen({ port: Number(process.argv[2]), host: '127.0.0.1', backlog: 4096 });
