// Where the status page, the index and "Try a URL" must agree with what a client gets.
import { deepEqual, doesNotMatch, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { NS, P, pod, rig, service } from '../support/rig.js';
import { Backend, response } from '../support/wire.js';

const OOPS = response('500 Oops');
const PAGE = { headers: ['Accept: text/html'] };

const verdictsOf = async (g) => (await g.admin('/page/overview')).services.map(({ state, why }) => `${state}: ${why}`);
const probe = (g, url) => g.admin(`/page/probe?${new URLSearchParams({ url })}`, { method: 'POST' });
const explain = (g, url) => g.admin(`/page/explain?${new URLSearchParams({ url })}`);

test('"Probe" and "Explain" go by the port and the scheme of the URL, and say that the gateway is not there', async (t) => {
  const [main, other] = [await Backend.start(t), await Backend.start(t)];
  const ports = [
    { name: 'a', containerPort: main.port },
    { name: 'b', containerPort: other.port },
  ];
  const two = service('two', {
    selector: { app: 'web' },
    ports: ports.map(({ name }, i) => ({ name, port: 80 + i, targetPort: name })),
  });
  const web = service('web', { ports: [{ port: 80, targetPort: 'a' }] });
  const g = await rig(t, { objects: [web, two, pod('a', 0, { ports })] });

  const typed = await probe(g, 'http://two.default.localhost:81/x');
  deepEqual([main.seen.length, other.seen[0]?.target], [0, '/x']);
  match(typed.notes[0], /^no answer from this gateway, which is at http:\/\/127.0.0.1:\d+/);
  match((await probe(g, 'http://web.default.localhost:9/')).message, /no service port 9 /);
  match((await explain(g, 'web.default.localhost:9/')).refusal, /no service port 9 /);
  match(`${(await explain(g, `https://web.default.localhost:${g.port}/`)).facts}`, /over https/);
  equal(main.seen.length, 0);

  match((await probe(g, `http://localhost:9${NS}/services/web/proxy/`)).notes[0], /^no answer/);
  for (const url of [`web.default.localhost:${g.port}/`, 'web.default.localhost/', `${NS}/services/web/proxy/`])
    deepEqual((await probe(g, url)).notes, [], url);
});

test('"Probe" sends request-headers by every route', async (t) => {
  const backend = await Backend.start(t);
  const g = await rig(t, { objects: [service(), pod('a', backend.port)], set: 'web:request-headers=X-Key: 1' });
  for (const url of [`${P}/`, `${NS}/services/web/probe/`, `${NS}/pods/a/proxy/`, 'web.default.localhost/'])
    await probe(g, url);
  deepEqual(
    backend.seen.map(({ get }) => get('x-key')),
    ['1', '1', '1', '1'],
  );
});

test('a mistyped URL is explained as a 404, with the nearest name', async (t) => {
  const g = await rig(t, { objects: [service(), pod('web-0', 1)] });
  for (const [url, meant] of [
    [`${NS}/services/wbe/proxy/`, 'default/web'],
    ['wbe.default.localhost/', 'default/web'],
    ['/namespaces/shop/services/web/proxy/', 'default/web'],
    [`${NS}/pods/wbe-0/proxy/`, 'default/web-0'],
  ]) {
    match((await explain(g, url)).refusal, new RegExp(`^404 .*did you mean ${meant}\\?$`));
    match((await probe(g, url)).message, new RegExp(`did you mean ${meant}\\?$`));
  }
  doesNotMatch((await explain(g, `${NS}/services/nothing-like-it/proxy/`)).refusal, /did you mean/);
  match((await explain(g, `${NS}/service/web/proxy/`)).refusal, /^404 /);
  equal((await explain(g, '/healthz')).refusal, undefined);
  doesNotMatch((await g.send(`${NS}/services/wbe/proxy/`)).body, /did you mean/);
});

test("the gateway's own refusals show, with their cause", async (t) => {
  const g = await rig(t, { set: 'web:rate-limit=1/h' });
  deepEqual([(await g.send(`${P}/`)).status, (await g.send(`${P}/`)).status], [200, 429]);
  match((await verdictsOf(g))[0], /^degraded: (some )?requests are being refused: 429 .*rate-limit/);
});

test("with two workers, every service of a pod and the index show its route's failures, and totals outlast a service", async (t) => {
  const backend = await Backend.start(t, { answer: OOPS });
  const objects = [service(), service('twin', { selector: { app: 'web' } }), pod('a', backend.port)];
  const g = await rig(t, { objects, workers: 2 });
  equal((await g.send(`${NS}/pods/a/proxy/`)).status, 500);
  deepEqual(await verdictsOf(g), Array(2).fill(`failing: 127.0.0.1:${backend.port} answered 500`));
  const { tallies } = await g.admin('/page/overview');
  for (const key of ['default/web', 'default/twin']) deepEqual(tallies[key]?.byPodRoutes, { requests: 1, failed: 1 });
  // Connections go to the workers in turn, and only one of them has seen the failure.
  for (let i = 0; i < 2; i++) equal((await g.send('/', PAGE)).body.match(/class="bad">\S+ failing/g)?.length, 2);

  backend.answer = undefined;
  await g.send(`${P}/`);
  await g.save([service('other')]);
  deepEqual((await g.admin('/page/overview')).totals, { requests: 2, failed: 1 });
});

for (const [label, options] of [
  ['without credentials', {}],
  ['under a base path', { externalUrl: 'http://localhost/gw' }],
]) {
  test(`both links of the index lead to an app with keep-prefix, ${label}`, async (t) => {
    const g = await rig(t, { set: 'web:keep-prefix=true', ...options });
    const links = (await g.send('/', PAGE)).body.match(/(?<=href=")http[^"]+/g).map((link) => new URL(link));
    for (const { host, pathname } of links) await g.send(pathname, { host });
    deepEqual(
      g.backend.seen.map(({ target }) => target),
      Array(2).fill(`${options.externalUrl ? '/gw' : ''}${P}/`),
    );
  });
}

test('a service with only UDP ports is not served, which is no failure', async (t) => {
  const g = await rig(t, { objects: [service('dns', { ports: [{ port: 53, protocol: 'UDP' }] })] });
  deepEqual(await verdictsOf(g), ['not served: it declares no TCP port']);
  deepEqual((await g.admin('/page/details?service=default/dns')).problems, []);
});
