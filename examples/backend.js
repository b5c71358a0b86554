// A backend to try things on: node examples/backend.js [PORT] [HOST]
// It prints and echoes each request, and echoes WebSocket messages. POST /fail breaks /healthz until POST /recover.
import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { WebSocketServer } from 'ws';

const [port = 3000, host = '127.0.0.1'] = process.argv.slice(2);
let healthy = true;

const server = createServer(({ method, url, headers }, response) => {
  if (method === 'POST' && (url === '/fail' || url === '/recover')) healthy = url === '/recover';
  if (url !== '/healthz') console.log(method, url, JSON.stringify(headers));
  response.writeHead(url === '/healthz' && !healthy ? 500 : 200, { 'Content-Type': 'application/json' });
  response.end(`${JSON.stringify({ from: hostname(), method, url, healthy })}\n`);
});

new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('error', console.error).on('message', (data, binary) => socket.send(data, { binary }));
});

server.listen(Number(port), host, () => console.log(`listening on port ${server.address().port}`));
process.on('SIGTERM', () => process.exit(0));
