import { deepEqual, equal, match } from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { needs, screenshot } from '../../support/browser.js';
import { FakeCluster } from '../../support/fake-cluster.js';
import { findsTheFailure, shop } from '../../support/inspecting.js';
import { posting } from '../../support/inspector.js';
import { NS, P, pod, rig, service } from '../../support/rig.js';
import { afterPolls, openPage, rowOf, unreadable, untilRow, untilText } from '../../support/status-page.js';
import { Backend, listen, response } from '../../support/wire.js';

for (const [how, options] of [
  ['by mouse', {}],
  ['by keyboard, dark and at 390 px', { byKeyboard: true, colorScheme: 'dark', viewport: { width: 390, height: 800 } }],
]) {
  test(`${how}: a failing POST is found in three steps, copied and replayed`, needs('curl'), async (t) => {
    const g = await rig(t, { services: { web: await listen(t, createServer(shop)) }, workers: 2 });
    await findsTheFailure(t, { pageUrl: g.adminUrl, appUrl: g.url + P, key: 'default/web', ...options });
  });
}

test(
  'the list is filtered and paused, and a request has a link, a HAR file and a replay with edits',
  needs(),
  async (t) => {
    const backend = await Backend.start(t);
    const g = await rig(t, { backend, services: { web: backend.url, other: backend.url }, inspect: true });
    const zipped = response('404 Gone', ['Content-Encoding: gzip'], gzipSync('no such user').toString('latin1'));
    const form = ['Content-Type: application/x-www-form-urlencoded', 'Authorization: Basic c2VjcmV0'];
    await g.send(`${P}/users`, { ...posting('name=Ann+B&age=7', form), answer: zipped });
    await g.send(`${NS}/services/other/proxy/fine`);
    const page = await openPage(t, g.adminUrl);
    const only = (text) => untilText(page, '#requests li:only-child', text);
    await page.locator('#requests li').nth(1).waitFor();
    await page.getByLabel('Requests with the status').selectOption('4xx');
    await only('/users');
    await page.getByLabel('Requests with the status').selectOption('');
    await page.getByLabel('Search requests').fill('fine');
    await only('/fine');
    await page.getByLabel('Search requests').fill('');
    await page.getByLabel('Requests of the service').selectOption('default/web');
    await only('/users');

    await page.getByRole('button', { name: 'Pause' }).click();
    await g.send(`${P}/later`);
    await afterPolls(page, 1);
    const link = await page.locator('#requests li:only-child a').evaluate(({ href }) => href);
    await page.getByRole('button', { name: 'Resume' }).click();
    await untilText(page, '#requests', '/later');

    await page.goto('about:blank');
    await page.goto(link);
    await untilText(page, '#reply-body', 'no such user');
    match(await page.innerText('#request-body pre'), /name.*Ann B\nage/);
    const [download] = await Promise.all([page.waitForEvent('download'), page.getByText('Export as HAR').click()]);
    equal(JSON.parse(readFileSync(await download.path())).log.entries[0].response.status, 404);

    const sent = backend.seen.length;
    page.once('dialog', (dialog) => dialog.dismiss());
    await page.getByRole('button', { name: 'Replay', exact: true }).click();
    await page.getByRole('button', { name: 'Edit and replay' }).click();
    await untilText(page, '#replay-note', 'Authorization');
    await page.getByLabel('Headers', { exact: true }).fill('no header');
    await page.getByRole('button', { name: 'Send' }).click();
    await untilText(page, '#replay-problem', 'is not a header');
    await page.getByLabel('Headers', { exact: true }).fill('X-Try: 2');
    await page.getByLabel('Body', { exact: true }).fill('name=Bo');
    await screenshot(page, 'inspector-edit');
    page.once('dialog', (dialog) => dialog.accept());
    await page.getByRole('button', { name: 'Send' }).click();
    await untilText(page, '#request', /200 POST.*name=Bo/s);
    deepEqual(
      backend.seen.slice(sent).map(({ get }) => get('x-try')),
      ['2'],
    );
  },
);

test(
  "proxy's page names the context, offers Redis as a command, and checks a service once it is chosen",
  needs(),
  async (t) => {
    const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
    cluster.deploy('web', [backend.port]);
    cluster.deploy('redis', [1], { namespace: 'db', port: { name: 'redis', port: 6379 } });
    const g = await cluster.proxyHere(t);
    const page = await openPage(t, `http://localhost:${g.port}/`, {
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    await untilRow(page, 'web', /unchecked.*web\.default\.in\./);
    deepEqual([await page.innerText('#context'), cluster.watching], ['context c', []]);
    await page.getByRole('button', { name: /^Copy slashgate/ }).click();
    await page.waitForFunction(async () => (await navigator.clipboard.readText()) !== '');
    match(
      await page.evaluate(() => navigator.clipboard.readText()),
      /^slashgate port-forward svc\/redis 6379 -n db --context c /,
    );
    await page.getByRole('link', { name: 'default/web', exact: true }).click();
    await untilRow(page, 'web', /● ok.*1\/1 ready/);
    await g.send(`${P}/hello`);
    await untilText(page, '#requests li:only-child', 'GET /hello');
    for (const width of [390, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      deepEqual(await unreadable(page, '#services :is(a, code)'), []);
      await screenshot(page, `proxy-page-${width}`);
    }
  },
);

test('a request that hangs is shown as waiting, and then as it ended', needs(), async (t) => {
  const g = await rig(t, { inspect: true });
  g.open(`${P}/slow`, { answer: () => {} });
  const page = await openPage(t, g.adminUrl);
  await page.locator('#requests a', { has: page.locator('.partial', { hasText: 'waiting' }) }).click();
  await untilText(page, '#request h3', 'waiting GET /slow');
  (await g.backend.untilHit('/slow')).peer.write(response('200 OK', [], 'at last'));
  await untilText(page, '#reply-body', 'at last');
  await page.getByRole('button', { name: 'Copy as curl' }).click();
  await untilText(page, '#request-result pre', '/slow');
});

test('no link and no listed request aims the capture switch at the Kubernetes API', needs(), async (t) => {
  const cluster = await FakeCluster.start(t);
  cluster.deploy('web', [1]);
  const g = await cluster.proxyHere(t);
  await g.send('/api/v1/namespaces/..%2F..%2F..%2F..%2Fapi/services/x/proxy/', { headers: ['Origin: null'] });
  await g.send('/version');
  const { items } = (await g.send('/.slashgate/api/v1/requests')).json();
  equal(items.length, 2);
  const url = `http://localhost:${g.port}/`;
  const page = await openPage(t, `${url}#default/web`);
  await page.getByRole('switch').waitFor();
  for (const place of [
    '../../../../api/v1/namespaces/prod',
    '?request=har',
    ...items.map(({ id }) => `?request=${id}`),
  ]) {
    await page.goto(`${url}#${place}`);
    await untilText(page, '#request', place.includes('-') ? 'Attempts' : 'Choose a request');
    await untilText(page, '#capture', 'Choose a service');
  }
});

test('rows stay under the pointer and the keyboard, and a pause outlasts Back', needs(), async (t) => {
  const g = await rig(t, { objects: [service(), pod('a', (await Backend.start(t)).port)] });
  await g.send(`${NS}/pods/a/proxy/0`);
  const page = await openPage(t, g.adminUrl);
  const rows = page.locator('#requests a');
  await rows.waitFor();
  await rowOf(page, 'web').locator('[data-label=requests]', { hasText: '1' }).waitFor();
  const staysAt = async (count) => {
    await g.send(`${P}/${count}`);
    await afterPolls(page, 1);
    equal(await rows.count(), count);
  };
  await rows.first().hover();
  await staysAt(1);
  await untilText(page, '#tail-state', 'held');
  await page.mouse.move(0, 0);
  await rows.nth(1).waitFor();
  await page.locator('#requests').press('ArrowDown');
  await staysAt(2);

  await page.getByRole('button', { name: 'Pause' }).click();
  await rows.first().click();
  await untilText(page, '#request', 'Attempts');
  await page.goBack();
  await staysAt(2);
});

test('the list says when it is not live, and comes back after a restart that allows it', needs(), async (t) => {
  const readOnly = await rig(t, { adminReadOnly: true });
  const open = await rig(t);
  await open.send(`${P}/hello`);
  const page = await openPage(t, readOnly.adminUrl);
  await untilText(page, '#no-requests', 'Not shown');
  await page.route(/\/(?:page|api)\//, async (route) => {
    const url = route.request().url().replace(readOnly.adminUrl, open.adminUrl);
    const reply = await fetch(url);
    await route.fulfill({ status: reply.status, body: await reply.text() });
  });
  await page.getByRole('link', { name: /hello/ }).waitFor();
  await page.route(/\/(?:page|api)\//, (route) => route.abort());
  await untilText(page, '#tail-state', 'reconnecting');
});
