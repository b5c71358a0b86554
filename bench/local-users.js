// What it costs to find out whose a new loopback connection is, as the machine's sockets grow. Linux only.
import { once } from 'node:events';
import net from 'node:net';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { LocalUsers } from '../dist/access/local-users.js';

const BURST = 200;

async function listening(onConnection) {
  const server = net.createServer(onConnection).listen({ port: 0, host: '127.0.0.1', backlog: 4096 });
  await once(server, 'listening');
  return server.address().port;
}

const users = await LocalUsers.create([], console.error);
const idlePort = await listening(() => {});
const checkedPort = await listening(async (socket) => {
  if (!(await users.admits(socket))) throw new Error('the owner was refused');
  // A reset leaves no row behind, so the table keeps its size.
  socket.resetAndDestroy();
});

async function msFor(count) {
  const start = performance.now();
  await Promise.all(Array.from({ length: count }, () => once(net.connect(checkedPort, '127.0.0.1').resume(), 'error')));
  return performance.now() - start;
}

async function medianMsFor(count, rounds) {
  const times = [];
  while (times.length < rounds) times.push(await msFor(count));
  return times.sort((a, b) => a - b)[rounds >> 1].toFixed(1);
}

let open = 0;
for (const sockets of [100, 1000, 10_000]) {
  for (; open < sockets; open += 2) await once(net.connect(idlePort, '127.0.0.1'), 'connect');
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  const one = await medianMsFor(1, 101);
  delay.disable();
  const burst = await medianMsFor(BURST, 11);
  const held = (delay.percentile(99) / 1e6).toFixed(1);
  console.log(`${sockets} sockets: one connection ${one} ms, ${BURST} at once ${burst} ms, loop delay p99 ${held} ms`);
}
process.exit(0);
