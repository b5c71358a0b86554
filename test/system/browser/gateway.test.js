// The gateway's own pages, its TLS and its sign-in, in a real browser.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { WebSocket } from 'ws';
import { DEMO_BACKENDS } from '../../../dist/cli/demo-backends.js';
import { needs, openBrowser, screenshot } from '../../support/browser.js';
import { NS, P, pod, rig, secureRig, service, tempFile } from '../../support/rig.js';
import { Backend, listen, response } from '../../support/wire.js';

async function signIn(page, url, token) {
  await page.goto(url);
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

test('over https and wss, one sign-in serves a trusted prefix and a hostname', needs(), async (t) => {
  const server = DEMO_BACKENDS.page();
  const cookies = [];
  for (const event of ['request', 'upgrade']) server.on(event, ({ headers }) => cookies.push(headers.cookie));
  const tokenAuthFile = tempFile(t, 'tokens.csv', 'secret,alice,1\n');
  const g = await secureRig(t, {
    service: `web=http://127.0.0.1:${await listen(t, server)}`,
    tokenAuthFile,
    set: 'web:browse=prefix',
  });
  const page = await openBrowser(t, { ignoreHTTPSErrors: true });
  await signIn(page, `https://${g.host}${P}/?a=1`, 'wrong');
  await page.getByText('That token is not valid').waitFor();
  await screenshot(page, 'sign-in');
  for (const url of [`https://${g.host}${P}/?a=1`, `https://web.default.localhost:${g.port}/`]) {
    if (url.includes(P)) await signIn(page, url, 'secret');
    else await page.goto(url);
    await page.getByText('hello from the page', { exact: true }).waitFor();
    const protocol = await page.evaluate(() => performance.getEntriesByType('navigation')[0].nextHopProtocol);
    deepEqual([page.url(), protocol, await page.evaluate(() => document.cookie)], [url, 'h2', '']);
  }
  deepEqual(new Set(cookies), new Set([undefined]));

  // A page on another port of the same host is the same site, so the browser does send the cookie along.
  const other = await secureRig(t, {
    backend: await Backend.start(t, { answer: response('200 OK', ['Content-Type: text/html'], 'other') }),
  });
  await page.goto(`https://${other.host}${P}/`);
  const before = cookies.length;
  const ride = async (url) => {
    await fetch(url, { method: 'POST', mode: 'no-cors', credentials: 'include' });
    return new Promise((resolve) =>
      Object.assign(new WebSocket(url.replace('http', 'ws')), {
        onopen: () => resolve('open'),
        onerror: () => resolve('refused'),
      }),
    );
  };
  deepEqual([await page.evaluate(ride, `https://${g.host}${P}/`), cookies.length], ['refused', before]);
});

test('the status page shows which service is failing and why', needs(), async (t) => {
  const [good, sick] = [
    await listen(t, DEMO_BACKENDS.echo()),
    (await Backend.start(t, { answer: response('500 Oops') })).port,
  ];
  const probes = {
    readinessProbe: { httpGet: { path: '/healthz' }, periodSeconds: 1 },
    livenessProbe: { tcpSocket: {}, periodSeconds: 2 },
  };
  const apps = {
    checkout: [sick, sick],
    catalog: [good, sick],
    web: [good, good],
    chat: [good],
    search: [good],
    images: [good],
  };
  const objects = Object.entries(apps).flatMap(([app, ports]) => [
    service(app),
    ...ports.map((port, i) => pod(`${app}-${i}`, port, probes, { app })),
  ]);
  const g = await rig(t, { objects, adminTokenFile: tempFile(t, 'tokens', 'root\n') });
  const page = await openBrowser(t, { viewport: { width: 1360, height: 800 } });
  const [problems, origins] = [[], new Set()];
  page
    .on('pageerror', (error) => problems.push(error))
    .on('request', (request) => origins.add(new URL(request.url()).origin));
  await signIn(page, `${g.adminUrl}/`, 'root');
  await once(
    new WebSocket(`${g.url}${NS}/services/chat/proxy/`).on('error', () => {}),
    'open',
  );
  let sent = 0;
  const traffic = setInterval(
    () =>
      fetch(`${g.url}${NS}/services/${++sent % 9 ? 'web' : 'checkout'}/proxy/`).then(
        (reply) => reply.text(),
        () => {},
      ),
    15,
  );
  t.after(() => clearInterval(traffic));

  await page.getByRole('status').getByText('1 failing, 1 degraded of 6 services').waitFor();
  await page
    .locator('#services tr:first-child', { hasText: /checkout.*0\/2 ready.*Readiness probe failed \(3\/3\)/ })
    .waitFor();
  await page
    .locator('#detail .probe', { hasText: /Readiness 3\/3 failures ✕{9}/ })
    .first()
    .waitFor();
  await page.locator('#events li', { hasText: 'NotReady' }).first().waitFor();
  match(await page.locator('figure').nth(3).innerText(), /Open tunnels\s+1/);
  ok(Number.parseFloat(await page.locator('figure strong').first().innerText()) > 0);
  await page.getByLabel('Try a URL').fill(`${NS}/services/catalog/proxy//healthz`);
  await page.getByRole('button', { name: 'Explain' }).click();
  await page.locator('#answer', { hasText: /under the prefix.*GET \/healthz HTTP\/1.1/ }).waitFor();
  await page.getByRole('button', { name: 'Probe' }).click();
  await page.locator('#answer', { hasText: /● 200 .*✕ 500 / }).waitFor();
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme });
    await screenshot(page, `status-${colorScheme}`);
  }
  clearInterval(traffic);
  deepEqual([problems, [...origins]], [[], [g.adminUrl]]);
  await page.getByText('Signed in as admin').waitFor();
  await page.getByRole('button', { name: 'Sign out' }).click();
  await page.getByText('You are signed out').waitFor();
});

test('it works with thousands of services and by keyboard, and messages stay text', needs(), async (t) => {
  const spec = { type: 'ExternalName', externalName: '127.0.0.1', ports: [{ port: 1 }] };
  const markup = '<img src=x onerror=alert(1)>';
  const g = await rig(t, {
    objects: [
      ...Array.from({ length: 5000 }, (_, i) => service(`s${i}`, spec)),
      service('odd', { selector: { app: markup } }),
    ],
  });
  const page = await openBrowser(t);
  await page.goto(g.adminUrl);
  await page.getByText('4,801 more').waitFor();
  for (const part of ['#services', '#detail', '#events']) await page.locator(part, { hasText: markup }).waitFor();
  equal(await page.locator('img').count(), 0);
  await page.keyboard.press('/');
  await page.keyboard.type('s4321');
  await page.locator('#services tr:only-child').waitFor();
  for (const key of ['ArrowDown', 'Enter']) await page.keyboard.press(key);
  await page.getByText('Requests a second · default/s4321').waitFor();
  equal(await page.evaluate(() => document.activeElement.textContent), 'default/s4321');
});
