// Workers that die, freeze or run out of descriptors, and what a connection keeps on its way to one.
import { deepEqual, equal, match, notEqual, ok } from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import http2 from 'node:http2';
import { test } from 'node:test';
import { serve } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { list, NS, P, pod, rig, secureRig, service, tempFile } from '../support/rig.js';
import { Backend, response, UPGRADE, until } from '../support/wire.js';
import { childrenOf, freeze, isRunning } from '../support/workers.js';

async function withWorkers(t, args = [], options = {}) {
  const backend = await Backend.start(t, options);
  const g = await serve(t, ['--service', `web=${backend.url}`, '--workers=2', ...args], { backend });
  return Object.assign(g, { workers: childrenOf(g.child) });
}

const statusOf = (client) => client.reply()?.status;

test('a frozen worker holds up one connection, and is replaced', async (t) => {
  const g = await withWorkers(t);
  const [frozen, other] = g.workers;
  freeze(t, frozen);
  const clients = Array.from({ length: 6 }, () => g.open(`${P}/`, { client: g.connect({ allowHalfOpen: false }) }));
  await until('five replies', () => clients.filter(statusOf).length === 5);
  await until('the sixth to be closed', () => clients.some(({ closed }) => closed), 30_000);
  await g.untilEvent('WorkerDied', /killed after 10 s without an answer/);
  await until('a new worker', () => childrenOf(g.child).length === 2);
  deepEqual([isRunning(frozen), isRunning(other)], [false, true]);
});

test('a connection on its way to a worker that dies is closed', async (t) => {
  const g = await withWorkers(t);
  freeze(t, g.workers[0]);
  const clients = [1, 2, 3].map(() => g.open(`${P}/`, { client: g.connect({ allowHalfOpen: false }) }));
  await until('two replies', () => clients.filter(statusOf).length === 2);
  process.kill(g.workers[0], 'SIGKILL');
  await until('the third to be closed', () => clients.some(({ closed }) => closed));
  equal(g.backend.seen.length, 2);
});

test('with no worker alive /readyz fails, and the port waits for the new ones', async (t) => {
  const g = await withWorkers(t);
  for (const pid of g.workers) process.kill(pid, 'SIGKILL');
  const { message } = await until('/readyz to fail', async () => {
    const reply = await fetch(`${g.adminUrl}/readyz`);
    return reply.status === 503 && reply.json();
  });
  match(message, /no worker is alive/);
  equal((await g.send(`${P}/`)).status, 200);
  equal((await fetch(`${g.adminUrl}/readyz`)).status, 200);
});

test('a connection that a worker has no descriptor for goes to another', needing('prlimit'), async (t) => {
  const g = await withWorkers(t);
  const limit = (count) => execFileSync('prlimit', [`--pid=${g.workers[0]}`, `--nofile=${count}:`]);
  const open = readdirSync(`/proc/${g.workers[0]}/fd`).length;
  limit(3);
  for (let i = 0; i < 3; i++) equal((await g.send(`${P}/`)).status, 200);
  limit(open + 100);
  // Each worker has its own connection to the backend.
  await until('both to serve', async () => (await g.send(`${P}/`)).status === 200 && g.backend.peers.length === 2);
});

test('workers end when the primary is killed', async (t) => {
  const g = await withWorkers(t);
  await g.send(`${P}/`, { headers: UPGRADE });
  g.child.kill('SIGKILL');
  await until('the workers to end', () => g.workers.length === 2 && !g.workers.some(isRunning));
});

test('two gateways in one process keep their traffic apart', async (t) => {
  const start = async (name) =>
    rig(t, { workers: 2, service: `web=${(await Backend.start(t, { answer: response('200 OK', [], name) })).url}` });
  const gateways = { a: await start('a'), b: await start('b') };
  notEqual(gateways.a.port, gateways.b.port);
  for (const [name, g] of Object.entries(gateways)) {
    for (let i = 0; i < 4; i++) equal((await g.send(`${P}/`)).body, name);
  }
});

test('a client that half-closes a tunnel still gets what the backend sends', async (t) => {
  const g = await withWorkers(t);
  const { client, seen } = await g.send(`${P}/`, { headers: UPGRADE });
  client.socket.end();
  await until('the half-close', () => seen.peer.socket.readableEnded);
  const last = once(client.socket, 'data');
  seen.peer.write('after');
  equal(`${await Promise.race([last, once(client.socket, 'close')])}`, 'after');
});

test('TLS carries HTTP/1.1, HTTP/2 and tunnels, and a call outlasts the start of a shutdown', async (t) => {
  const g = await secureRig(t, { workers: 2, shutdownTimeout: '20s' });
  deepEqual([(await g.send(`${P}/`)).status, (await g.send(`${P}/`, { headers: UPGRADE })).status], [200, 101]);
  for (const { socket } of [...g.clients, ...g.backend.peers]) socket.destroy();
  await g.untilAtRest();
  g.backend.answer = () => {};
  const session = http2.connect(g.url, { ca: g.ca });
  t.after(() => session.destroy());
  const body = session.request({ ':path': `${P}/slow` }).toArray();
  await g.backend.untilHit('/slow');
  const closed = g.gateway.close();
  await once(session, 'goaway');
  g.backend.seen.at(-1).peer.write(response('200 OK', [], 'finished'));
  equal(`${await body}`, 'finished');
  await closed;
});

test('a table and counters of many pages reach every worker and come back whole', async (t) => {
  const backend = await Backend.start(t, { answer: response('200 OK', ['Connection: close']) });
  const names = Array.from({ length: 600 }, (_, i) => `s${i}`);
  const objects = [pod('web-0', backend.port), ...names.map((name) => service(name, { selector: { app: 'web' } }))];
  const g = await serve(t, ['-f', tempFile(t, 'm.json', list(objects)), '--workers=2'], { backend });
  const askAll = async () => {
    const client = g.connect();
    for (const name of names) g.open(`${NS}/services/${name}/proxy/`, { client });
    await until('the replies', () => client.text.split('HTTP/1.1 200').length > names.length, 30_000);
  };
  const counts = async () => {
    const text = await (await fetch(`${g.adminUrl}/metrics`)).text();
    return [...text.matchAll(/^slashgate_requests_total.* (\d+)$/gm)].map(([, count]) => Number(count));
  };
  await Promise.all([askAll(), askAll()]);
  for (const seen of await Promise.all([counts(), counts()])) deepEqual(seen, Array(600).fill(2));
  for (const pid of childrenOf(g.child)) process.kill(pid, 'SIGKILL');
  await until('both deaths', async () => (await g.events('WorkerDied'))[0]?.count === 2);
  await askAll();
  deepEqual(await counts(), Array(600).fill(3));
  ok((await g.admin('/page/overview')).tallies['default/s599']);
});
