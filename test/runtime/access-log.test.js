import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { NS, P, rig } from '../support/rig.js';
import { Backend, closedPort } from '../support/wire.js';

const TRACE = ['traceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01', 'tracestate: a=1'];
const linesOf = (g) => g.logs.filter(({ message }) => message === 'request');

test('the access log has endpoint, timings, attempts and an id, and no query', async (t) => {
  const backend = await Backend.start(t);
  const g = await rig(t, {
    backend,
    accessLog: true,
    service: `web=${backend.url},http://127.0.0.1:${await closedPort()}`,
  });
  const { seen } = await g.send(`${P}/a?token=secret`, { headers: TRACE });
  await g.send(`${P}/b`, { headers: ['X-Request-Id: mine-1'] });
  await g.send(`${NS}/services/nope/proxy/`);
  const [first, second, refused] = linesOf(g);
  const { path, service, status, endpoint, attempts, sentBytes, requestId } = first;
  deepEqual([path, service, status, endpoint, attempts, sentBytes], [`${P}/a`, 'web', 200, backend.address, 2, 2]);
  ok(first.firstByteMs > 0 && first.durationMs >= first.firstByteMs);
  match(requestId, /^[\da-f-]{36}$/);
  deepEqual([seen.get('x-request-id'), second.requestId, refused.status], [requestId, 'mine-1', 404]);
  deepEqual(
    seen.lines.filter((line) => line.startsWith('trace')),
    TRACE,
  );
  ok(!JSON.stringify(g.logs).includes('secret'));
});

test('it is off unless asked for, and then no id is added', async (t) => {
  const g = await rig(t);
  equal((await g.send(`${P}/`)).seen.get('x-request-id'), undefined);
  deepEqual(linesOf(g), []);
});
