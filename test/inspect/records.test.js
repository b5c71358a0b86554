import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { Shelves } from '../../dist/inspect/shelves.js';
import { launch, MAIN, slashgate } from '../support/cli.js';
import { flood, latest, listed, posting, REQUESTS, replay, textAt } from '../support/inspector.js';
import { mountedRig } from '../support/mounted.js';
import { NS, P, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, closedPort, response, responseHead, until } from '../support/wire.js';

const byPath = (_, { target }) => response(`${/^\/(\d{3})/.exec(target)?.[1] ?? 200} X`, [], 'said');
const paths = (items) => items.map(({ path }) => path.replace(P, ''));

test('a request is listed with each attempt, and with nothing private', async (t) => {
  const [backend, dead] = [await Backend.start(t), await closedPort()];
  const g = await rig(t, { backend, service: `web=http://127.0.0.1:${dead},${backend.url}` });
  const before = Date.now();
  for (let i = 0; i < 2; i++) await g.send(`${P}/a;jsessionid=hush?q=hush`, posting('hush', ['X-Note: hush']));
  const items = await listed(g);
  const { id, time, attempts, durationMs, ...rest } = items.find((item) => item.attempts.length === 2);
  deepEqual(rest, {
    method: 'POST',
    path: `${P}/a;jsessionid=***masked***`,
    status: 200,
    failed: false,
    namespace: 'default',
    service: 'web',
    endpoint: backend.address,
    sentBytes: 2,
    captured: false,
  });
  deepEqual(
    attempts.map(({ endpoint, status }) => [endpoint, status]),
    [
      [`127.0.0.1:${dead}`, undefined],
      [backend.address, 200],
    ],
  );
  match(attempts[0].cause, /connection refused/);
  ok(attempts[1].startMs > 0 && attempts[1].startMs <= durationMs && Date.parse(time) >= before - 2);
  for (const part of ['', '/har', `/${id}`, `/${id}/har`]) ok(!(await textAt(g, REQUESTS + part)).includes('hush'));
  match((await g.admin(`${REQUESTS}/${id}/curl`)).message, /has no capture; turn capture on/);
  equal((await g.admin(`${REQUESTS}/${id}0`)).code, 404);
});

test('refusals, broken replies and clients that leave are failures, and own pages are not listed', async (t) => {
  const g = await rig(t, { set: 'web:rate-limit=2/h' });
  await g.send(`${P}/cut`, { answer: (peer) => void peer.socket.end(`${responseHead(200, ['Content-Length: 9'])}a`) });
  const leaving = g.open(`${P}/left`, { answer: () => undefined });
  await g.backend.untilHit('/left');
  leaving.socket.resetAndDestroy();
  await latest(g, 'status=499');
  for (const target of [`${P}/many`, `${NS}/services/wbe/proxy/${'a'.repeat(9000)}`, '/healthz', '/'])
    await g.send(target);
  const items = await listed(g, 'status=failed');
  deepEqual(await listed(g), items);
  deepEqual(
    items.map(({ status, service, attempts }) => [status, service, attempts.length]),
    [
      [404, 'wbe', 0],
      [429, 'web', 0],
      [499, 'web', 1],
      [200, 'web', 1],
    ],
  );
  for (const [i, cause] of [/not found/, /rate-limit/, /client left/, /broken reply/].entries())
    match(items[i].error, cause);
  match(items[0].path, /^.{512}…$/);
});

test('neither a path nor an error that quotes the request shows a credential', async (t) => {
  const g = await rig(t, { tokenAuthFile: tempFile(t, 'tokens', 'alice-0123456789abcdef,alice,1\n') });
  await g.send('/a', { host: 'alice:hush@localhost' });
  await g.send('/.slashgate/sign-in?to=http://127.0.0.1:1/?a=hush');
  await g.send(`${P}/reset-password/hush9f86d081884c7d659a2f/form`);
  await g.send(`${P}/bot123:hush9f86d081884c7d659a2f/send`);
  await g.send(`${P}/a/eyJhush.eyJ${'hush'.repeat(200)}.hush`);
  await g.send('/a/eyJhush.eyJhush.hush', { headers: ['Slashgate-Token: alice-0123456789abcdef'] });
  await g.send(`${P}/orders/9f86d081884c7d659a2feaa0`);
  const items = await listed(g);
  deepEqual([items.length, paths(items)[0]], [7, '/orders/9f86d081884c7d659a2feaa0']);
  deepEqual(
    items.filter((item) => JSON.stringify(item).includes('hush')),
    [],
  );
});

test('a sign-in that cannot begin is a failure', async (t) => {
  const g = await rig(t, {
    oidcIssuerUrl: `http://127.0.0.1:${await closedPort()}`,
    oidcClientId: 'gateway',
    oidcEmailDomains: 'example.com',
  });
  const { status } = await g.send('/.slashgate/sign-in', { host: `localhost:${new URL(g.url).port}` });
  deepEqual([status, (await listed(g, 'status=failed'))[0]?.status], [503, 503]);
});

test('a request that hangs is listed first, and its link outlasts it', async (t) => {
  const [g, workers] = await Promise.all([rig(t, { inspect: true }), rig(t, { inspect: true, workers: 2 })]);
  const check = async (g) => {
    g.open(`${P}/stream`, { answer: responseHead('200 OK', ['Transfer-Encoding: chunked']) });
    await g.backend.untilHit('/stream');
    const client = g.open(`${P}/hangs`, { ...posting('sent'), answer: () => undefined });
    const { peer } = await g.backend.untilHit('/hangs');
    const { id, status, waiting, error, capture } = await latest(g, 'service=web&status=failed');
    deepEqual([status, waiting, capture.request.body.text], [0, true, 'sent']);
    equal(error, `still waiting for a reply from ${g.backend.address}`);
    await g.send(`${P}/later`, { answer: response('200 OK') });
    const { items, metadata } = await g.admin(REQUESTS);
    deepEqual([paths(items), items[0].id], [['/hangs', '/later'], id]);
    deepEqual(await listed(g, `after=${metadata.cursor}`), []);
    peer.socket.write(response('503 X'));
    await until('the reply', () => client.text);
    deepEqual(paths(await listed(g, `after=${metadata.cursor}`)), ['/hangs']);
    const ended = await g.admin(`${REQUESTS}/${id}`);
    deepEqual([ended.status, ended.waiting], [503, undefined]);
  };
  await Promise.all([g, workers].map(check));
});

test("a POST's failure outlasts its service's other failures", async (t) => {
  const g = await rig(t, { backend: await Backend.start(t, { answer: byPath }), inspect: true });
  await g.send(`${P}/422`, posting('a'));
  await g.send(`${P}/500`, posting('a'));
  await flood(g, 420, (i) => `${P}/${i % 2 ? 404 : 500}`);
  deepEqual(
    (await listed(g, 'search=POST')).map(({ captured }) => captured),
    [true, true],
  );
});

test("a failure outlasts floods of successes, of its service's 404s and of other failures", async (t) => {
  const backend = await Backend.start(t, { answer: byPath });
  const g = await rig(t, { backend, services: { 'web:http': backend.port, other: backend.port } });
  await g.send(`${P}/500`);
  await g.send(`${P}/early`);
  const { cursor } = (await g.admin(REQUESTS)).metadata;
  const floods = [
    () => `${P}/`,
    () => `${P}/404`,
    () => `${NS}/services/other/proxy/500`,
    (i) => `${NS}/services/x${i}/proxy/`,
  ];
  await flood(g, 1100, (i) => floods[i % 4](i));
  deepEqual(paths(await listed(g, 'service=default/web&status=5xx')), ['/500']);
  deepEqual(await listed(g, 'search=early'), []);
  const { items, metadata } = await g.admin(`${REQUESTS}?after=${cursor}&limit=900`);
  deepEqual([items.length, metadata.missed], [900, 200]);
});

test('shelves keep to their budget, and take room from those that hold much', () => {
  const shelves = new Shelves(10_000, 1000);
  const total = () => [...shelves.numbers()].reduce((sum, number) => sum + shelves.get(number).bytes, 0);
  shelves.add('quiet', { number: 0, bytes: 10 });
  for (let number = 1; number < 3000; number++) {
    shelves.add(number < 1000 ? 'loud' : `${number}`, { number, bytes: 50 + ((number * 37) % 400) });
    ok(total() <= 10_000 && shelves.get(number) && shelves.get(0), `after ${number}`);
  }
  shelves.add('huge', { number: 3000, bytes: 10_001 });
  ok(total() <= 10_000 && shelves.get(0));
});

test("a list is filtered, and a pod's route counts for each of the pod's services", async (t) => {
  const backend = await Backend.start(t, { answer: byPath });
  const objects = [service(), service('also', { selector: { app: 'web' } }), pod('web-0', backend.port)];
  const g = await rig(t, { backend, objects });
  const POD = `${NS}/pods/web-0/proxy/503`;
  for (const target of [`${P}/Fine`, `${P}/404`, POD]) await g.send(target);
  for (const [query, expected] of Object.entries({
    'service=web': [POD, '/404', '/Fine'],
    'service=default/also': [POD],
    'service=other/web': [],
    'namespace=other': [],
    'status=404,5xx': [POD, '/404'],
    'search=get+fINE': ['/Fine'],
    'since=1h&limit=1': [POD],
    'since=2999-01-01T00:00:00Z': [],
  }))
    deepEqual(paths(await listed(g, query)), expected, query);
  equal((await latest(g)).pod, 'web-0');
  for (const query of ['status=bad', 'since=today', 'since=2030-99-99T', 'limit=0', 'after=x'])
    match((await g.admin(`${REQUESTS}?${query}`)).message, new RegExp(`^${query.split('=')[0]}: `));
});

test('a read-only listener shows requests only with tokens, and changes nothing', async (t) => {
  const open = await rig(t, { adminReadOnly: true, inspect: true });
  const ids = [];
  open.gateway.on('request', ({ id }) => ids.push(id));
  await open.send(`${P}/`);
  for (const path of ['', '/har', `/${ids[0]}`, `/${ids[0]}/curl`, `/${ids[0]}/har`, '/../captures'])
    match((await open.admin(REQUESTS + path)).message, /shows no requests/);

  const g = await rig(t, {
    adminReadOnly: true,
    inspect: true,
    adminTokenFile: tempFile(t, 'a', 'admin-token-0123456789,root,1\n'),
  });
  const headers = { authorization: 'Bearer admin-token-0123456789' };
  await g.send(`${P}/`);
  equal((await g.admin(REQUESTS)).code, 401);
  const [item] = (await g.admin(REQUESTS, { headers })).items;
  equal((await g.admin('/api/v1/captures', { headers })).writable, false);
  equal((await replay(g, item, {}, headers)).code, 403);
  equal((await g.admin('/api/v1/captures/default/web', { method: 'PUT', headers })).code, 403);
  await g.gateway.close();
});

test("workers' requests are listed together, switched, replayed and emitted", async (t) => {
  const g = await rig(t, { workers: 2 });
  const heard = [];
  g.gateway.on('request', (request) => heard.push(request));
  await g.admin('/api/v1/captures/default/web', { method: 'PUT' });
  for (let i = 0; i < 6; i++) await g.send(`${P}/${i}`, posting(`body ${i}`));
  const { items, metadata } = await g.admin(REQUESTS);
  equal(new Set(items.map(({ id }) => id)).size, 6);
  equal(new Set(items.map(({ id }) => id.split('-')[0])).size, 2);
  for (const item of items) {
    const again = await replay(g, item, { confirm: true });
    deepEqual([again.replayOf, again.capture.request.body.text], [item.id, `body ${item.path.at(-1)}`]);
  }
  equal((await replay(g, items[0], { confirm: true, target: '/' })).code, 422);
  equal((await g.admin(`${REQUESTS}/0-1`)).code, 404);
  equal((await listed(g, `after=${metadata.cursor}`)).filter(({ replayOf }) => replayOf).length, 6);
  await until('every event', () => heard.length === 12);
  deepEqual(
    heard.find(({ id }) => id === items[0].id),
    items[0],
  );
});

test('a mounted gateway emits and captures requests, and replays none past its host', async (t) => {
  const g = await mountedRig(t, 'Express', { inspect: true });
  const heard = [];
  const listener = ({ path }) => heard.push(path);
  g.gateway.on('request', listener);
  equal((await g.send(`${P}/a?b`, posting('sent'))).seen.body, 'sent');
  const record = await latest(g);
  g.gateway.off('request', listener);
  await g.send(`${P}/later`);
  deepEqual([heard, record.capture.request.body.text], [[`${P}/a`], 'sent']);
  match((await replay(g, record, { confirm: true })).message, /mounted in, whose own checks/);
});

test('get requests prints a list, one request and a watch, as plain text', async (t) => {
  const g = await rig(t, { inspect: true });
  await g.send(`${P}/fine`);
  await g.send(`${P}/bad`, { answer: response('500 X', [], 'no \x1b[2Jdisk') });
  const { id } = await latest(g);
  const watch = launch(t, [process.execPath, MAIN, 'get', 'requests', '-w', '--status', 'failed', '-s', g.adminUrl]);
  const { out } = await slashgate(t, ['get', 'request', id, '-s', g.adminUrl]);
  match(out, /Attempt 1: .* answered 500.*The client got 500.*no \\x1b\[2Jdisk/s);
  await until('the list', () => watch.out.includes(id));
  await g.send(`${P}/worse`, { answer: response('502 X') });
  await until('the next row', () => watch.out.includes('/worse'));
  match(watch.out, /^ID +TIME +STATUS .*\n.* 500 +GET +default\/web .*\/bad .*\n.* 502 .*\n$/);
});
