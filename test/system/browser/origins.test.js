// No backend's page runs on an origin that holds credentials, as Chromium sees it.
import { deepEqual, equal, match, notEqual } from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';
import { needs, openBrowser, PATIENCE_MS, screenshot } from '../../support/browser.js';
import { FakeCluster } from '../../support/fake-cluster.js';
import { holdsHostilePage, hostileApp } from '../../support/hostile.js';
import { mountedRig } from '../../support/mounted.js';
import { NS, P, rig, tempFile } from '../../support/rig.js';
import { closedPort, listen, until } from '../../support/wire.js';

const serving = (t, handler) => listen(t, http.createServer(handler));
const prefixIn = (namespace, name = 'web') => `/api/v1/namespaces/${namespace}/services/${name}/proxy`;
const tokens = (t) => tempFile(t, 'tokens.csv', 'the-secret-of-ann,ann,1\n');
const tryToRead = (page, url) =>
  page.evaluate(
    (url) =>
      fetch(url, { credentials: 'include' }).then(
        (reply) => reply.text(),
        () => 'refused',
      ),
    url,
  );

async function signIn(page) {
  await page.getByLabel('Token').fill('the-secret-of-ann');
  await page.getByRole('button', { name: 'Sign in' }).click();
}

test('proxy: a hostile page reaches neither the API nor another namespace', needs(), async (t) => {
  const [cluster, port] = [await FakeCluster.start(t), await serving(t, hostileApp)];
  cluster.deploy('web', [port], { annotations: { 'slashgate/browse': 'prefix', 'slashgate/rewrite': 'none' } });
  cluster.deploy('vault', [port], { namespace: 'other' });
  const g = await cluster.proxy(t, ['--access-log']);
  await holdsHostilePage(t, g, { hostile: prefixIn('default'), victim: prefixIn('other', 'vault') });
  deepEqual(cluster.seen, []);
});

test(
  "proxy: a page calls its own namespace, and others that name it; the index's links need no click, and another site's one",
  needs(),
  async (t) => {
    const [cluster, port, page] = [await FakeCluster.start(t), await serving(t, hostileApp), await openBrowser(t)];
    for (const [name, namespace] of [
      ['web', 'default'],
      ['api', 'default'],
      ['vault', 'other'],
    ])
      cluster.deploy(name, [port], { namespace });
    const ownPort = await closedPort();
    const at = (name) => `http://${name}.localhost:${ownPort}/`;
    const g = await cluster.proxy(t, ['-p', `${ownPort}`]);
    await page.goto(`http://localhost:${g.port}/`);
    await page.getByRole('link', { name: /^web\.default\.in\./ }).click();
    await page.getByText('Hostile').waitFor();
    const { origin } = new URL(page.url());
    match(await tryToRead(page, at('api.default')), /Hostile/);
    equal(await tryToRead(page, at('vault.other')), 'refused');

    const fix = /--set (\S+)/.exec(
      (await g.send('/', { host: `vault.other.localhost:${g.port}`, headers: [`Origin: ${origin}`] })).json().message,
    )[1];
    g.child.kill();
    await g.child.ended;
    await cluster.proxy(t, ['-p', `${ownPort}`, '--set', fix]);
    match(await tryToRead(page, at('vault.other')), /Hostile/);

    const link = `<a href="http://localhost:${ownPort}${prefixIn('other', 'vault')}/a">Vault</a>`;
    await page.goto(
      `http://wiki.test:${await serving(t, (_, reply) => reply.setHeader('Content-Type', 'text/html').end(link))}/`,
    );
    await page.getByRole('link').click();
    await page.getByRole('link', { name: 'Open it' }).waitFor();
    await screenshot(page, 'open-this-link');
    await page.getByRole('link', { name: 'Open it' }).click();
    await page.getByText('Hostile').waitFor();
  },
);

test("proxy: one context's cookies never reach another's app", needs(), async (t) => {
  const page = await openBrowser(t);
  const start = async (name) => {
    const cluster = await FakeCluster.start(t);
    const cookies = [];
    const port = await serving(t, ({ headers }, reply) => {
      cookies.push(headers.cookie);
      reply.setHeader('Set-Cookie', `login=${name}`).end(name);
    });
    cluster.deploy('web', [port]);
    const g = await cluster.proxy(t);
    for (let i = 0; i < 2; i++) await page.goto(`http://web.default.localhost:${g.port}/`);
    return { cookies, url: new URL(page.url()) };
  };
  const [production, staging] = [await start('production'), await start('staging')];
  notEqual(production.url.hostname, staging.url.hostname);
  const mixedUp = await page.goto(`http://${production.url.hostname}:${staging.url.port}/`);
  match(await mixedUp.text(), /the proxy of another context/);
  deepEqual(new Set(staging.cookies), new Set([undefined, 'login=staging']));
});

test(
  'with sign-in, one app cannot read another, from its hostname or from a frame under the prefix',
  needs(),
  async (t) => {
    const [port, page] = [await serving(t, hostileApp), await openBrowser(t)];
    const g = await rig(t, { services: { web: port, vault: port }, tokenAuthFile: tokens(t) });
    const root = `http://localhost:${g.port}`;
    const vault = `${root}${NS}/services/vault/proxy/`;
    await page.goto(`${root}${P}/a?b=1#c`);
    await signIn(page);
    await page.getByText('Hostile').waitFor();
    equal(page.url(), `http://web.default.localhost:${g.port}/a?b=1#c`);
    equal(await tryToRead(page, vault), 'refused');

    await page.goto(`${root}/version`);
    match(await tryToRead(page, vault), /Hostile/);
    await page.evaluate(
      (src) =>
        new Promise((onload) =>
          document.body.append(Object.assign(document.createElement('iframe'), { src, onload })),
        ).then(() => {}),
      `${P}/`,
    );
    equal(await page.frames()[1].textContent('h1'), 'Hostile');
    equal(await tryToRead(page.frames()[1], vault), 'refused');
  },
);

test("mounted: a backend's page cannot read the host app, unless it is trusted", needs(), async (t) => {
  const [port, page] = [await serving(t, hostileApp), await openBrowser(t)];
  const g = await mountedRig(t, 'Express', { services: { web: port, own: port }, set: { own: { browse: 'prefix' } } });
  await page.goto(`${g.url}${P}/`);
  equal(await tryToRead(page, '/account'), 'refused');
  await page.goto(`${g.url}${NS}/services/own/proxy/`);
  equal(await tryToRead(page, '/account'), 'the app');
});

const OLD_WORKER = `addEventListener('fetch', (event) => event.respondWith(new Response('<h1>From the old worker</h1>', { headers: { 'content-type': 'text/html' } })))`;

for (const [visit, path] of [
  ['its own page', `${P}/`],
  ['the index', '/'],
]) {
  test(
    `a service worker from before sign-in was on ends with a visit to ${visit}, and a trusted app's stays`,
    needs(),
    async (t) => {
      const page = await openBrowser(t);
      const port = await serving(t, ({ url }, reply) =>
        url === '/sw.js'
          ? reply.setHeader('Content-Type', 'text/javascript').end(OLD_WORKER)
          : reply.setHeader('Content-Type', 'text/html').end('<h1>The app</h1>'),
      );
      const options = { services: { web: port, own: port }, listen: await closedPort(), set: 'own:browse=prefix' };
      const root = `http://localhost:${options.listen}`;
      const before = await rig(t, options);
      for (const prefix of [P, `${NS}/services/own/proxy`]) {
        await page.goto(`${root}${prefix}/`);
        await page.evaluate(() =>
          navigator.serviceWorker
            .register('sw.js')
            .then(() => navigator.serviceWorker.ready)
            .then(() => localStorage.setItem('draft', 'kept')),
        );
      }
      equal(await (await page.goto(`${root}${P}/`)).text(), '<h1>From the old worker</h1>');
      await page.goto('about:blank');
      await before.gateway.close();

      await rig(t, { ...options, tokenAuthFile: tokens(t) });
      await page.goto(root + path, { waitUntil: 'commit' });
      await signIn(page);
      await page.getByRole('heading', { name: /The app|Services/ }).waitFor();
      if (path === '/') await screenshot(page, 'index-signed-in');
      const other = await page.context().newPage();
      await other.goto(`${root}/version`);
      const scopes = () =>
        other.evaluate(async () => (await navigator.serviceWorker.getRegistrations()).map(({ scope }) => scope));
      await until('the worker to end', async () => (await scopes()).length === 1, PATIENCE_MS);
      deepEqual(
        [await scopes(), await other.evaluate(() => localStorage.draft)],
        [[`${root}${NS}/services/own/proxy/`], 'kept'],
      );
    },
  );
}
