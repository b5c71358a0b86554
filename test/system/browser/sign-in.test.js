// Signing in and out in a real browser, with a real OpenID provider and with tokens.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { DEMO_BACKENDS } from '../../../dist/cli/demo-backends.js';
import { needs, openBrowser, screenshot } from '../../support/browser.js';
import { redis } from '../../support/redis.js';
import { secureRig } from '../../support/rig.js';
import { balancer, liveOneLogin } from '../../support/single-sign-on.js';
import { oidcTeam, tokenTeam, withUrls } from '../../support/team.js';
import { listen } from '../../support/wire.js';

const demoPage = async (t) => ({ url: `http://127.0.0.1:${await listen(t, DEMO_BACKENDS.page())}` });

/** It answers `/?page=HTML` with that page, and notes each POST. */
async function anyPage(t) {
  const posts = [];
  const server = createServer(async (request, reply) => {
    const query = new URL(request.url, 'http://x').searchParams;
    if (request.method === 'POST') posts.push([request.url, await text(request)]);
    reply.setHeader('content-type', 'text/html; charset=utf-8');
    if (query.has('policy')) reply.setHeader('referrer-policy', query.get('policy'));
    reply.end(query.get('page') ?? `<h1>The app got a ${request.method}</h1>`);
  });
  const port = await listen(t, server);
  return { port, posts, url: `http://127.0.0.1:${port}` };
}

const showing = (url, page, more) => `${url}?${new URLSearchParams({ page, ...more })}`;

async function typeToken(page) {
  await page.getByLabel('Token').fill('alice-secret');
  await page.keyboard.press('Enter');
}

test('one login opens three apps, and one sign-out ends them', needs(), async (t) => {
  const g = await oidcTeam(t, { backend: await demoPage(t) });
  await liveOneLogin(t, g, g.provider);
});

test('the same over TLS', needs(), async (t) => {
  const g = await oidcTeam(t, { backend: await demoPage(t), start: secureRig });
  await liveOneLogin(t, g, g.provider);
});

test('the same across two replicas', needs('redis-server'), async (t) => {
  const { options } = await redis(t);
  const g = await oidcTeam(t, { backend: await demoPage(t), sessionRefreshInterval: '1s', ...options });
  const front = await balancer(t, [g, await g.replica()]);
  await liveOneLogin(t, front, g.provider);
  ok(front.connections.every((count) => count > 2));
});

test(
  "a token's sign-in keeps the fragment, and links from the index and from other sites just open",
  needs(),
  async (t) => {
    const app = await anyPage(t);
    const g = await tokenTeam(t, { backend: app });
    const page = await openBrowser(t);
    const deep = `${g.at('web')}a?b=1#c/d`;
    await page.goto(deep);
    await page.getByLabel('Token').fill('wrong');
    await page.keyboard.press('Enter');
    await page.getByText('That token is not valid').waitFor();
    await typeToken(page);
    await page.getByText('The app got a GET').waitFor();
    equal(page.url(), deep);
    await page.goto(g.url);
    await page.getByRole('link', { name: /^wiki.default/ }).click();
    await page.getByText('The app got a GET').waitFor();
    for (const url of [deep, `${g.under('wiki')}#e`]) {
      await page.goto(showing(`http://elsewhere.test:${app.port}/`, `<a href="${url}">link</a>`));
      await page.getByRole('link').click();
      await page.getByText('The app got a GET').waitFor();
      equal(page.url(), url.replace(g.under('wiki'), g.at('wiki')));
    }
  },
);

for (const domain of ['localhost', 'gateway.test']) {
  // Browsers send Sec-Fetch-* to localhost and over HTTPS, and not to the other.
  test(
    `under ${domain}, a form from another origin arrives as a POST after a click, and never without`,
    needs(),
    async (t) => {
      const app = await anyPage(t);
      const g = await tokenTeam(t, { backend: app, domain });
      withUrls(g, `http://${domain}:${g.port}`);
      const page = await openBrowser(t);
      await page.goto(g.at('web'));
      await page.waitForURL(`${g.root}/**`);
      await typeToken(page);
      await page.getByText('The app got a GET').waitFor();

      const form = `<form method="post" action="${g.at('web')}acs?x=1"><input name="submit" value="a+b/é="><button>Go</button></form>`;
      const sent = ['/acs?x=1', 'submit=a%2Bb%2F%C3%A9%3D'];
      const hidden = `<meta name="referrer" content="no-referrer">${form}`;
      const senders = [
        showing(`http://idp.test:${app.port}/`, form),
        showing(g.at('wiki'), form),
        showing(g.at('wiki'), hidden),
      ];
      for (const url of senders) {
        await page.goto(url);
        await page.getByRole('button', { name: 'Go' }).waitFor();
        const ride = async (target) => {
          await fetch(target, { method: 'POST', mode: 'no-cors', credentials: 'include' });
          const socket = new WebSocket(target.replace('http', 'ws'));
          await new Promise((resolve) => socket.addEventListener('close', resolve));
        };
        const before = g.logs.length;
        await page.evaluate(ride, g.at('web'));
        await page.getByRole('button', { name: 'Go' }).click();
        await page.getByText('Send this form?').waitFor();
        await screenshot(page, 'held-form');
        const statuses = g.logs.slice(before).flatMap(({ service, status }) => (service === 'web' ? status : []));
        deepEqual([app.posts, statuses], [[], [401, 401, 401]]);
        await page.getByRole('button', { name: 'Send the form' }).click();
        await page.getByText('The app got a POST').waitFor();
        deepEqual(app.posts.splice(0), [sent]);
      }

      await page.goto(showing(g.at('web'), form, { policy: 'no-referrer' }));
      await page.getByRole('button', { name: 'Go' }).click();
      await page.getByText('The app got a POST').waitFor();
      deepEqual(app.posts.splice(0), [sent]);

      await page.goto(showing(g.at('web'), form));
      await page.context().clearCookies();
      await page.getByRole('button', { name: 'Go' }).click();
      const [tab] = await Promise.all([page.context().waitForEvent('page'), page.getByRole('link').click()]);
      await tab.waitForURL(`${g.root}/**`);
      await typeToken(tab);
      await tab.getByText('The app got a GET').waitFor();
      await page.getByRole('button', { name: 'Send the form' }).click();
      await page.getByText('The app got a POST').waitFor();
      deepEqual(app.posts, [sent]);
    },
  );
}

test('where the bare domain leads nowhere, a hostname takes the token itself', needs(), async (t) => {
  const g = await tokenTeam(t, { backend: await anyPage(t), domain: 'test' });
  const page = await openBrowser(t);
  const probed = page.waitForEvent('requestfailed');
  await page.goto(`http://web.default.test:${g.port}/#a`);
  await probed;
  await typeToken(page);
  await page.getByText('The app got a GET').waitFor();
  equal(page.url(), `http://web.default.test:${g.port}/#a`);
});

test("a listed origin's script calls a service with a token, and another's cannot", needs(), async (t) => {
  const app = await anyPage(t);
  const g = await tokenTeam(t, { backend: app, set: `web:cors-origins=http://app.test:${app.port}` });
  const page = await openBrowser(t);
  const call = ([url, token]) =>
    fetch(url, { method: 'DELETE', headers: { authorization: `Bearer ${token}` } }).then(
      ({ status }) => status,
      () => 'blocked',
    );
  const from = async (host, token) => {
    await page.goto(`http://${host}:${app.port}/`);
    return page.evaluate(call, [g.at('web'), token]);
  };
  deepEqual(
    [await from('app.test', 'alice-secret'), await from('app.test', 'wrong'), await from('other.test', 'alice-secret')],
    [200, 401, 'blocked'],
  );
});
