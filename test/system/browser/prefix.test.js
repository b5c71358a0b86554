// Apps that know nothing of the prefix, in a real browser.
import { deepEqual, equal, match } from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import express from 'express';
import { build } from 'vite';
import { needs, openBrowser } from '../../support/browser.js';
import { FakeCluster } from '../../support/fake-cluster.js';
import { P, rig, tempFile, tempFolder } from '../../support/rig.js';
import { listen } from '../../support/wire.js';

const UPLOAD_BYTES = 5 << 20;
const SOURCES = {
  'index.html': '<!doctype html><h1>App</h1><output></output><script type="module" src="/main.js"></script>',
  'main.js': `import './main.css';
    const item = await (await fetch('/api/item?id=7')).json();
    const saved = await (await fetch('/api/save', { method: 'PUT', body: 'x'.repeat(${UPLOAD_BYTES}) })).json();
    const { lazy } = await import('./lazy.js');
    document.querySelector('output').textContent = [item.id, saved.bytes, lazy].join(' ');`,
  'main.css': 'h1 { background: url(/logo.svg) }',
  'lazy.js': "import './lazy.css'; export const lazy = 'lazy';",
  'lazy.css': 'output { color: rgb(1, 2, 3) }',
  'public/logo.svg': '<svg xmlns="http://www.w3.org/2000/svg"/>',
  'public/js/sw.js': '',
};

/** Builds the app with Vite's defaults, and serves it. Resolves to its port. */
async function builtApp(t) {
  const root = tempFolder(t);
  for (const [name, text] of Object.entries(SOURCES)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  await build({ root, configFile: false, logLevel: 'silent' });
  const app = express()
    .get('/api/item', ({ query }, reply) => reply.json(query))
    .put('/api/save', express.text({ limit: UPLOAD_BYTES }), ({ body }, reply) => reply.json({ bytes: body.length }))
    .use(express.static(join(root, 'dist'), { setHeaders: (reply) => reply.set('Service-Worker-Allowed', '/') }));
  return listen(t, http.createServer(app));
}

const served = (t, port, options) => rig(t, { service: `web=http://127.0.0.1:${port}`, ...options });

const TRUSTED = 'web:browse=prefix';

/** Each resolves to the app's URL under the prefix. */
const GATEWAYS = {
  serve: async (t, port) => `http://localhost:${(await served(t, port)).port}${P}/`,
  async 'serve, signed in'(t, port, page) {
    const g = await served(t, port, { tokenAuthFile: tempFile(t, 'tokens.csv', 'secret,alice,1'), set: TRUSTED });
    await page.goto(`http://localhost:${g.port}/`);
    await page.fill('input[type=password]', 'secret');
    await page.keyboard.press('Enter');
    await page.getByText('alice').waitFor();
    return `http://localhost:${g.port}${P}/`;
  },
  async proxy(t, port) {
    const cluster = await FakeCluster.start(t);
    cluster.deploy('web', [port]);
    return `http://localhost:${(await cluster.proxy(t, ['--set', TRUSTED])).port}/api/v1${P}/`;
  },
};

for (const [name, start] of Object.entries(GATEWAYS)) {
  test(`a built single-page app works under the prefix of ${name}`, needs(), async (t) => {
    const page = await openBrowser(t);
    const base = await start(t, await builtApp(t), page);
    const logo = page.waitForResponse(`${base}logo.svg`);
    await page.goto(base);
    await page.getByText(`7 ${UPLOAD_BYTES} lazy`).waitFor();
    equal(await page.locator('output').evaluate((output) => getComputedStyle(output).color), 'rgb(1, 2, 3)');
    equal((await logo).status(), 200);

    const register = (scope) =>
      page.evaluate(
        (scope) => navigator.serviceWorker.register('js/sw.js', { scope }).then(({ scope }) => scope, String),
        scope,
      );
    match(await register('/'), /SecurityError/);
    equal(await register('./'), base);
  });
}

test('with browse=hostname a link to the prefix opens the hostname, and fetch stays', needs(), async (t) => {
  const page = await openBrowser(t);
  const g = await served(t, await builtApp(t), { set: 'web:browse=hostname', domain: 'apps.test' });
  // To a browser the first is a secure context, and gets `Sec-Fetch-*`; the second is not.
  for (const host of ['localhost', 'apps.test']) {
    const prefixed = `http://${host}:${g.port}${P}/`;
    await page.goto(`http://${host}:${g.port}/healthz`);
    equal(await page.evaluate(async (url) => (await fetch(url)).url, prefixed), prefixed);
    await page.goto(`${prefixed}?a=1#part`);
    await page.getByText(`7 ${UPLOAD_BYTES} lazy`).waitFor();
    deepEqual(page.url(), `http://web.default.${host}:${g.port}/?a=1#part`);
  }
});
