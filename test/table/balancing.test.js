import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { NS, P, pod, rig, service } from '../support/rig.js';
import { Backend, closedPort, until } from '../support/wire.js';

test('a slow endpoint is avoided', async (t) => {
  const [slow, fast] = [await Backend.start(t, { answer: () => {} }), await Backend.start(t)];
  const g = await rig(t, { service: `web=${slow.url},${fast.url}` });
  for (let sent = 1; sent <= 20; sent++) {
    const client = g.open(`${P}/`);
    await until(
      'the request to land',
      () => client.reply() || (slow.seen.length + fast.seen.length === sent && sent <= 2),
    );
  }
  deepEqual([slow.seen.length, fast.seen.length], [1, 19]);
});

test('sessionAffinity keeps a client on one endpoint, and moves only those whose endpoint left', async (t) => {
  const backends = [await Backend.start(t), await Backend.start(t), await Backend.start(t)];
  const objects = [
    service('web', { sessionAffinity: 'ClientIP' }),
    ...backends.map(({ port }, i) => pod(`web-${i}`, port)),
  ];
  const g = await rig(t, { objects, trustedProxies: '127.0.0.1' });
  const placements = async () => {
    for (const backend of backends) backend.seen = [];
    for (let i = 0; i < 30; i++) await g.send(`${P}/${i}`, { headers: [`X-Forwarded-For: 192.0.2.${i}`] });
    return backends.map(({ seen }) => seen.map(({ target }) => target));
  };
  const first = await placements();
  ok(first.every((clients) => clients.length > 0));
  deepEqual(await placements(), first);
  await g.save(objects.slice(0, -1));
  const after = await placements();
  ok([0, 1].every((i) => first[i].every((client) => after[i].includes(client))));
});

test('an endpoint is ejected after connect failures, and returns', async (t) => {
  const [good, port] = [await Backend.start(t), await closedPort()];
  const g = await rig(t, { service: `web=${good.url},http://127.0.0.1:${port}` });
  for (let i = 0; i < 20; i++) equal((await g.send(`${P}/`)).status, 200);
  await g.untilEvent('EndpointEjected', /connection refused/);
  ok((await g.metric('slashgate_retries_total')) < 8);
  const revived = await Backend.start(t, { port });
  await until('its return', async () => (await g.send(`${P}/`)) && revived.seen.length > 0);
});

test('ejection never takes them all', async (t) => {
  const ports = [await closedPort(), await closedPort()];
  const g = await rig(t, { service: `web=${ports.map((port) => `http://127.0.0.1:${port}`)}` });
  for (let i = 0; i < 10; i++) equal((await g.send(`${P}/`)).status, 503);
  const { endpoints } = (await g.admin(`/api/v1${NS}/services/web`)).ports[0];
  ok(endpoints.some(({ ready }) => ready));
  await Backend.start(t, {
    port: ports[
      Math.max(
        0,
        endpoints.findIndex(({ ready }) => !ready),
      )
    ],
  });
  equal((await g.send(`${P}/`)).status, 200);
});

for (const workers of [1, 2]) {
  test(`${workers} worker(s): every place that shows a port's readiness agrees`, async (t) => {
    // The clock stands still in this process, so the endpoint stays passed over here.
    t.mock.method(performance, 'now', () => 1);
    const [backend, dead] = [await Backend.start(t), `127.0.0.1:${await closedPort()}`];
    const g = await rig(t, { backend, workers, service: `web=${backend.url},http://${dead}` });
    await until('a pass-over', async () => (await g.send(`${P}/`)) && (await g.events('EndpointEjected'))[0]);
    const [port] = (await g.admin('/api/v1/namespaces/default/services/web')).ports;
    const [row] = (await g.admin('/page/overview')).services;
    const gauge = await g.metric('slashgate_endpoints{namespace="default",service="web",state="ready"}');
    deepEqual([port.ready, row.ready, gauge, g.gateway.services()[0].ports[0].ready], [1, 1, 1, 1]);
    if (workers === 1) equal((await g.send('/')).json().services[0].ports[0].ready, 1);
    const { facts } = await g.admin(`/page/explain?url=${P}/`);
    for (const reason of [port.endpoints[1].reason, row.why, `${facts}`]) match(reason, /passed over for now/);
  });
}
