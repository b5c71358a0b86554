// Chromium with the PAC file of `slashgate proxy`, and with its SOCKS port.
import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import http from 'node:http';
import https from 'node:https';
import { test } from 'node:test';
import { WebSocketServer } from 'ws';
import { needs, openBrowser } from '../../support/browser.js';
import { authority } from '../../support/certificates.js';
import { FakeCluster } from '../../support/fake-cluster.js';
import { listen, until } from '../../support/wire.js';

/** The browser resolves only these, so nothing leaves loopback, and a service is reached through the proxy or not at all. */
const QUIET = ['--disable-background-networking', '--disable-component-update', '--disable-sync', '--disable-quic'];
const RULES =
  '--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';

async function start(t) {
  const [cluster, seen] = [await FakeCluster.start(t), []];
  const app = (request, reply) => {
    if (request.url !== '/favicon.ico') seen.push(request.url);
    reply.writeHead(200, { 'content-type': 'text/html' }).end('<h1>the app</h1>');
  };
  const server = http.createServer(app);
  new WebSocketServer({ server }).on('connection', (_, { url }) => seen.push(url));
  cluster.deploy('web', [await listen(t, server)], { namespace: 'shop' });
  const secure = https.createServer(await (await authority()).issue(['vault.shop']), app);
  cluster.deploy('vault', [await listen(t, secure)], { namespace: 'shop', port: { name: 'tls', port: 443 } });
  const foreign = http.createServer((_, reply) => reply.writeHead(200, { 'content-type': 'text/html' }).end('<body>'));
  return {
    seen,
    g: await cluster.proxy(t, ['--access-log']),
    foreign: `http://evil.test:${await listen(t, foreign)}/`,
  };
}

/** Runs in a page. It hides where it comes from, as far as a page can. */
async function tryEverything([host, pac]) {
  const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
  const settled = (it) => new Promise((done) => Object.assign(it, { onload: done, onerror: done, onopen: done }));
  add('meta', { name: 'referrer', content: 'no-referrer' });
  await Promise.allSettled([
    fetch(`http://${host}/cors`),
    fetch(`http://${host}/no-cors`, { mode: 'no-cors', headers: { 'User-Agent': 'curl' } }),
    fetch(`http://${host}/post`, { mode: 'no-cors', method: 'POST', body: 'a' }),
    fetch('https://vault.shop/tls', { mode: 'no-cors' }),
    settled(new WebSocket(`ws://${host}/socket`)),
    ...['img', 'script', 'iframe'].map((tag) => settled(add(tag, { src: `http://${host}/${tag}` }))),
    settled(add('script', { src: pac })),
  ]);
  const frame = add('iframe', { name: 'result' });
  const loaded = settled(frame);
  add('form', { method: 'POST', action: `http://${host}/form`, target: 'result' }).submit();
  await loaded;
  return typeof FindProxyForURL;
}

const opensSocket = (page) =>
  page.evaluate(
    () => new Promise((done) => Object.assign(new WebSocket(`ws://${location.host}/own`), { onopen: () => done() })),
  );

for (const [way, flagsFor] of Object.entries({
  'the PAC file': (g) => [`--proxy-pac-url=${g.url}/proxy.pac`],
  // With `<-loopback>`, names under localhost come through the proxy too, as Safari's do.
  SOCKS: (g) => [`--proxy-server=socks5://127.0.0.1:${g.port}`, '--proxy-bypass-list=<-loopback>;*.test;127.0.0.1'],
  'an HTTP proxy': (g) => [`--proxy-server=${g.url}`, '--proxy-bypass-list=<-loopback>;*.test;127.0.0.1'],
}))
  test(`with ${way}, the user reaches a service by its name, and a foreign page does not`, needs(), async (t) => {
    const { g, seen, foreign } = await start(t);
    const page = await openBrowser(t, { ignoreHTTPSErrors: true }, { args: [...QUIET, RULES, ...flagsFor(g)] });
    await page.goto('http://web.shop/typed?a');
    match(page.url(), /^http:\/\/web\.shop\.in\.c-\w+\.localhost:\d+\/typed\?a$/);
    equal(await page.textContent('h1'), 'the app');
    await opensSocket(page);
    deepEqual(seen.splice(0), ['/typed?a', '/own']);

    for (const host of ['web.shop', 'web.shop.svc', `web.shop.localhost:${g.port}`]) {
      await page.goto(foreign);
      equal(await page.evaluate(tryEverything, [host, `${g.url}/proxy.pac`]), 'undefined');
    }
    for (const path of ['cors', 'no-cors', 'post', 'socket', 'img', 'script', 'iframe', 'form'])
      await g.child.untilOutput(new RegExp(`"host":"web.shop","path":"/${path}"`));
    await page.evaluate(() => Object.assign(document.createElement('a'), { href: 'http://web.shop/link' }).click());
    await page.getByText('Open it').waitFor();
    deepEqual(seen, []);
    await page.getByText('Open it').click();
    await until('the confirmed link', () => seen.includes('/link'));
    await rejects(page.goto('https://vault.shop/'));
  });
