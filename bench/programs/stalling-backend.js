// The backend of bench/memory.js: node stalling-backend.js PORT
// Under /stall it stops reading, and sends the largest head and a body without end. Under /deaf it only stops reading.
import { randomBytes } from 'node:crypto';
import { createServer } from 'node:net';
import zlib from 'node:zlib';
import { LARGEST_FIELDS, writeWithoutEnd } from '../lib/greedy.js';

const { BROTLI_PARAM_LGWIN, BROTLI_PARAM_QUALITY } = zlib.constants;
// It repeats only at a distance, so it is small in the largest window, and too large for a socket's buffers in a small one.
const PAGE = `<p>${randomBytes(300_000).toString('base64')}</p>`.repeat(50);
const PAGES = {
  '/br': zlib.brotliCompressSync(PAGE, { params: { [BROTLI_PARAM_LGWIN]: 24, [BROTLI_PARAM_QUALITY]: 5 } }),
  '/gzip': zlib.gzipSync(PAGE, { level: 1 }),
};
const SWITCH = 'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n';

function answer(socket, head) {
  const [, path] = head.split(' ', 2);
  const isUpgrade = /^upgrade:/im.test(head);
  if (path === '/deaf') {
    socket.pause();
  } else if (path === '/stall') {
    socket.pause().write(isUpgrade ? SWITCH : `HTTP/1.1 200 OK\r\n${LARGEST_FIELDS.join('\r\n')}\r\n\r\n`);
    writeWithoutEnd(socket);
  } else if (PAGES[path]) {
    const fields = `Content-Type: text/html\r\nContent-Encoding: ${path.slice(1)}\r\nContent-Length: ${PAGES[path].length}`;
    socket.write(`HTTP/1.1 200 OK\r\n${fields}\r\n\r\n`);
    socket.write(PAGES[path]);
  } else {
    socket.write(isUpgrade ? SWITCH : 'HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok');
  }
}

createServer((socket) => {
  let head = '';
  socket.on('error', () => {});
  socket.on('data', (data) => {
    head += data.toString('latin1');
    if (!head.includes('\r\n\r\n')) return;
    answer(socket, head);
    head = '';
  });
}).listen({ port: Number(process.argv[2]), host: '127.0.0.1', backlog: 4096 });
