// The fault run's backend: node fault-backend.js PORT LEDGER
// It writes each POST's id to the ledger before anything else. SIGUSR2 resets all its connections.
import { openSync, writeSync } from 'node:fs';
import { createServer } from 'node:http';
import { WebSocketServer } from 'ws';

const [port, ledgerPath] = process.argv.slice(2);
const ledger = openSync(ledgerPath, 'a');
const SMALL = Buffer.alloc(1024, 'x');
const sockets = new Set();

function stream(response) {
  let left = 20;
  const timer = setInterval(() => (left-- > 0 ? response.write(Buffer.alloc(8192, 'x')) : response.end('END')), 10);
  response.on('close', () => clearInterval(timer));
}

const server = createServer((request, response) => {
  if (request.method === 'POST') writeSync(ledger, `${request.headers['x-id']}\n`);
  if (request.url === '/stream') stream(response);
  else if (request.url !== '/hang') request.resume().on('end', () => response.end(SMALL));
});
server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
new WebSocketServer({ server }).on('connection', (socket) => {
  socket.on('error', () => {}).on('message', (data) => socket.send(data));
});
process.on('SIGUSR2', () => {
  for (const socket of sockets) socket.resetAndDestroy();
});
server.listen(Number(port), '127.0.0.1');
