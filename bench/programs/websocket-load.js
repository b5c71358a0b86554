// WebSocket round trips, one at a time on each connection. It takes its job as JSON, and prints the result as JSON.
import { WebSocket } from 'ws';

const { url, seconds, connections, messageBytes } = JSON.parse(process.argv[2]);
const message = Buffer.alloc(messageBytes, 'x');
const result = { count: 0, errors: 0 };

for (let i = 0; i < connections; i++) {
  // A mask of zeros spares both ends the masking, which would make this core the limit.
  const socket = new WebSocket(url, { generateMask: (mask) => mask.fill(0) });
  socket.on('open', () => socket.send(message));
  socket.on('message', (echo) => {
    result[echo.equals(message) ? 'count' : 'errors']++;
    socket.send(message);
  });
  for (const event of ['error', 'close']) socket.on(event, () => result.errors++);
}

setTimeout(() => {
  console.log(JSON.stringify(result));
  process.exit(0);
}, seconds * 1000);
