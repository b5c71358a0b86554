// Sends one WebSocket message and prints the answer: node examples/websocket.js URL MESSAGE
import { WebSocket } from 'ws';

const [url, message = 'hello'] = process.argv.slice(2);
const socket = new WebSocket(url);
socket.on('open', () => socket.send(message));
socket.on('message', (data) => {
  console.log(`received: ${data}`);
  socket.close();
});
socket.on('error', (error) => {
  console.error(`${url}: ${error.message}`);
  process.exitCode = 1;
});
