// A sleep or a lost VPN, played by a relay in front of the API server. The test ticks the monitor's clock.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { test } from 'node:test';
import { ClusterApi } from '../../dist/kube/cluster-api.js';
import { ConnectionMonitor } from '../../dist/kube/connection-monitor.js';
import { apiServer, kubeconfig } from '../support/kubeconfigs.js';
import { tempFile } from '../support/rig.js';
import { listen, until } from '../support/wire.js';

const NEVER = new AbortController().signal;

/** One connection through the relay. While it is held, nothing passes in either direction. */
class Path {
  held = false;
  #waiting = [];

  constructor(client, port) {
    this.client = client;
    const server = connect(port, '127.0.0.1');
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      from.on('data', (data) => this.#pass(() => to.write(data)));
      from.on('close', () => this.#pass(() => to.destroy())).on('error', () => {});
    }
  }

  release() {
    this.held = false;
    for (const step of this.#waiting.splice(0)) step();
  }

  #pass(step) {
    if (this.held) this.#waiting.push(step);
    else step();
  }
}

function pausedClock() {
  let [now, wake] = [0, undefined];
  return {
    now: () => now,
    tick: () => new Promise((resolve) => (wake = resolve)),
    async advance(ticks, msEach = 1000) {
      for (let i = 0; i < ticks; i++) {
        now += msEach;
        wake();
        await new Promise(setImmediate);
      }
    },
  };
}

/** A client with one idle connection, and the monitor's sentinel beside it. */
async function laptop(t) {
  const answer = ({ url }, reply) =>
    url.includes('watch') ? reply.flushHeaders() : reply.writeHead(401, { 'Content-Length': 0 }).end();
  const server = await apiServer(t, { answer });
  const network = { paths: [], holdsNew: false };
  const relay = createServer((client) =>
    network.paths.push(Object.assign(new Path(client, server.port), { held: network.holdsNew })),
  );
  const cluster = { ...server.cluster, server: `https://127.0.0.1:${await listen(t, relay)}` };
  const [clock, warnings] = [pausedClock(), []];
  const file = tempFile(t, 'config', JSON.stringify(kubeconfig(cluster, { token: 'a' })));
  const api = new ClusterApi({ kubeconfig: file, warn: (message) => warnings.push(message) }, clock);
  t.after(() => api.close());
  const idle = await api.connect(NEVER);
  await until('the sentinel', () => network.paths[1]);
  /** A new connection and a request on it take longer than anything that the monitor began before. */
  const settle = async () => {
    const direct = new ClusterApi({ kubeconfig: file, server: server.cluster.server }, pausedClock());
    for (let i = 0; i < 4; i++) await rejects(direct.get('/version', NEVER), { statusCode: 401 });
    direct.close();
  };
  const pass = async (ticks, msEach) => {
    for (let i = 0; i < ticks; i++) {
      await clock.advance(1, msEach);
      await settle();
    }
  };
  await settle();
  const hold = () => network.paths.map((path) => Object.assign(path, { held: true }));
  return { api, idle, network, relay, warnings, pass, hold };
}

test('when only new connections work, the old ones are destroyed, watches too', async (t) => {
  const { api, idle, warnings, pass, hold } = await laptop(t);
  let watch;
  await new Promise((onOpen) => {
    watch = api.watch('/pods', {}, NEVER, { onOpen }).catch((error) => error);
  });
  hold();
  await pass(6);
  const newer = await api.connect(NEVER);
  await pass(6);
  match(idle.errored?.message, /connection to the API server was lost: the network has changed/);
  match((await watch).message, /the network has changed/);
  await pass(20);
  deepEqual([newer.destroyed, warnings.length], [false, 1]);
  match(warnings[0], /^closed 2 connections to https:/);
});

test('when nothing answers for 15 ticks, connections are destroyed, and later ones are guarded again', async (t) => {
  const { api, idle, network, pass, hold } = await laptop(t);
  hold();
  network.holdsNew = true;
  await pass(19);
  equal(idle.destroyed, false);
  await pass(1);
  match(idle.errored?.message, /the API server has stopped answering/);
  network.holdsNew = false;
  await pass(1);
  const next = await api.connect(NEVER);
  await pass(1);
  hold();
  await pass(12);
  match(next.errored?.message, /the network has changed/);
});

test('a hiccup cuts nothing, even if a new connection recovers first', async (t) => {
  const { idle, network, warnings, pass, hold } = await laptop(t);
  const old = hold();
  network.holdsNew = true;
  await pass(9);
  for (const path of network.paths.slice(old.length)) path.release();
  await pass(4);
  for (const path of old) path.release();
  network.holdsNew = false;
  await pass(20);
  deepEqual([idle.destroyed, warnings], [false, []]);
});

test('after a sleep, connections that still work are kept, and a reset one condemns the rest at once', async (t) => {
  const { idle, network, pass } = await laptop(t);
  await pass(1, 3_600_000);
  await pass(2);
  equal(idle.destroyed, false);
  network.paths[1].client.resetAndDestroy();
  await pass(1, 3_600_000);
  await pass(1);
  match(idle.errored?.message, /this machine has slept/);
});

test('a server that closes the sentinel, or drains and refuses new connections, keeps the rest', async (t) => {
  const { idle, network, relay, pass } = await laptop(t);
  network.paths[1].client.resetAndDestroy();
  await pass(7);
  equal(network.paths.length, 3);
  relay.close();
  network.paths[2].client.destroy();
  await pass(25);
  equal(idle.destroyed, false);
});

test('a connection that is still receiving outlives a dead sentinel', async (t) => {
  const { api, idle, network, pass } = await laptop(t);
  const busy = await api.connect(NEVER);
  network.paths[1].held = true;
  await pass(6);
  await once(busy.write('HEAD / HTTP/1.1\r\nHost: a\r\n\r\n') && busy, 'data');
  await pass(6);
  deepEqual([idle.destroyed, busy.destroyed], [true, false]);
});

test('the sentinel goes with the last connection', async (t) => {
  const { idle, network, pass } = await laptop(t);
  idle.destroy();
  await pass(2);
  await until('both to close', () => network.paths.every(({ client }) => client.destroyed));
  equal(network.paths.length, 2);
});

test('a machine with no route at all loses its connections', async (t) => {
  const clock = pausedClock();
  const socket = connect(await listen(t, createServer()), '127.0.0.1').on('error', () => {});
  const noRoute = () => Promise.reject(Object.assign(new Error('no route'), { code: 'ENETUNREACH' }));
  new ConnectionMonitor({ server: 'https://api.test', connect: noRoute, warn() {}, clock }).add(socket);
  await clock.advance(19);
  ok(!socket.destroyed);
  await clock.advance(1);
  match(socket.errored?.message, /stopped answering/);
});
