// What a new port-forward sends while the pod's refusal may be on its way, over a real WebSocket.
import { deepEqual } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { WebSocket, WebSocketServer } from 'ws';
import { PodStream } from '../dist/kube/pod-stream.js';

/** `arrived` resolves to the size of each message that has reached the far end. */
async function newTunnel(t) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const socket = new WebSocket(`ws://127.0.0.1:${server.address().port}`);
  const stream = new PodStream(socket);
  const [[far]] = await Promise.all([once(server, 'connection'), once(socket, 'open')]);
  t.after(() => {
    stream.destroy();
    server.close();
  });
  const sizes = [];
  far.on('message', (message) => sizes.push(message.length - 1));
  async function arrived() {
    await new Promise(setImmediate);
    socket.ping();
    await once(socket, 'pong');
    return sizes;
  }
  return { stream, far, arrived };
}

for (const [what, writes, atOnce] of [
  ['a second write', [200, 1], [200]],
  ['a large first write', [4000], []],
]) {
  async function held(t) {
    const tunnel = await newTunnel(t);
    for (const size of writes) tunnel.stream.write(Buffer.alloc(size));
    deepEqual(await tunnel.arrived(), atOnce);
    return tunnel;
  }

  test(`${what} waits until a refusal would have come`, async (t) => {
    const { arrived } = await held(t);
    t.mock.timers.tick(50);
    deepEqual(await arrived(), writes);
  });

  test(`${what} goes once, as soon as the pod has answered`, async (t) => {
    const { stream, far, arrived } = await held(t);
    far.send(Buffer.from([0, 0x90, 0x1f, 1]));
    await once(stream, 'data');
    deepEqual(await arrived(), writes);
    t.mock.timers.tick(50);
    deepEqual(await arrived(), writes);
  });
}
