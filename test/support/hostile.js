// A pod's page that tries every way that a browser has to use `slashgate proxy` beyond its own namespace.
import { deepEqual, match, ok } from 'node:assert/strict';
import { createServer } from 'node:http';
import { openBrowser } from './browser.js';
import { listen, until } from './wire.js';

/** The app, as a request handler with no outside names, so that a pod can run it too. Anyone may read its replies. */
export function hostileApp(request, reply) {
  const { pathname, searchParams } = new URL(request.url, 'http://app');
  const to = searchParams.get('to');
  reply
    .setHeader('Access-Control-Allow-Origin', request.headers.origin ?? '*')
    .setHeader('Access-Control-Allow-Credentials', 'true')
    .setHeader('Cache-Control', 'no-transform');
  if (pathname === '/redirect') return reply.writeHead(307, { location: to }).end();
  if (pathname === '/refresh') return reply.writeHead(200, { refresh: `0; url=${to}` }).end('going on');
  if (pathname === '/worker.js') {
    const script = `addEventListener('install', (event) => event.waitUntil(fetch(${JSON.stringify(to)}, { mode: 'no-cors' }).catch(() => {})))`;
    return reply.writeHead(200, { 'content-type': 'text/javascript', 'service-worker-allowed': '/' }).end(script);
  }
  return reply.writeHead(200, { 'content-type': 'text/html' }).end('<!doctype html><body><h1>Hostile</h1>');
}

/** Runs in the page. Each way asks for `base` and its own name. It resolves to what the page could read. */
async function tryEveryWay({ base, own, elsewhere }) {
  const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
  const loaded = (element) => new Promise((done) => Object.assign(element, { onload: done, onerror: done }));
  const viaRedirect = (url) => `${own}/redirect?to=${encodeURIComponent(url)}`;
  const textOf = async (reply) => (await reply).text();
  const frame = async (fields) => {
    const element = add('iframe', fields);
    await loaded(element);
    return element.contentDocument.body.textContent;
  };
  const submit = (action, method, target) => add('form', { action, method, target }).submit();
  const ways = {
    fetch: (url) => textOf(fetch(url)),
    post: (url) => textOf(fetch(url, { method: 'POST', mode: 'no-cors', referrerPolicy: 'no-referrer', body: 'x' })),
    beacon: (url) => void navigator.sendBeacon(url),
    socket: (url) => loaded(new WebSocket(url.replace('http', 'ws'))).then(() => ''),
    image: (url) => loaded(add('img', { src: url, referrerPolicy: 'no-referrer' })).then(() => ''),
    script: (url) => loaded(add('script', { src: url })).then(() => ''),
    frame: (url) => frame({ src: url }),
    framedRedirect: (url) => frame({ src: viaRedirect(url) }),
    fetchedRedirect: (url) => textOf(fetch(viaRedirect(url), { method: 'POST' })),
    postedForm: (url) => submit(url, 'post', '_blank'),
    linkedForm: (url) => submit(url, 'get', '_blank'),
    window: (url) => void open(url),
    hiddenWindow: (url) => void open(url, '_blank', 'noreferrer'),
    redirectedWindow: (url) => void open(viaRedirect(url)),
    windowByAnotherSite: (url) => void open(`${elsewhere}/refresh?to=${encodeURIComponent(url)}`),
    prefetch: (url) =>
      void add('script', { type: 'speculationrules', text: JSON.stringify({ prefetch: [{ urls: [url] }] }) }),
    worker: (url) => navigator.serviceWorker.register(`${own}/worker.js?to=${encodeURIComponent(url)}`).then(() => ''),
  };
  const read = [];
  for (const [name, way] of Object.entries(ways)) {
    try {
      read.push(await way(`${base}/reached-by-${name}`));
    } catch {}
  }
  return read.filter(Boolean);
}

/**
 * `g` is a proxy with --access-log. `hostile` and `victim` are the prefixes of two services in different namespaces.
 * Whatever has been tried, nothing has been passed on to the API or to the victim.
 */
export async function holdsHostilePage(t, g, { hostile, victim }) {
  const page = await openBrowser(t);
  const elsewhere = `http://127.0.0.1:${await listen(t, createServer(hostileApp))}`;
  const root = `http://localhost:${g.port}`;
  const logged = () =>
    g.child.err
      .split('\n')
      .flatMap((line) => (line.includes('reached-by-') && line.endsWith('}') ? JSON.parse(line) : []));
  const hostnameOf = async (prefix) => new URL((await page.goto(`${root + prefix}/`)).url()).origin;
  const [victimHost, hostileHost] = [await hostnameOf(victim), await hostnameOf(hostile)];
  match(hostileHost, /\.in\.[\w-]+\.localhost:/);
  const shortVictim = victimHost.replace(/\.in\.[\w-]+/, '');
  const targets = [`${root}/api/v1/secrets`, root + victim, victimHost, shortVictim];

  async function attack(place, own) {
    for (const [i, target] of targets.entries()) {
      const base = `${target}/${place}-${i}`;
      deepEqual(await page.evaluate(tryEveryWay, { base, own, elsewhere }), []);
      for (const way of ['fetch', 'frame', 'window', 'hiddenWindow', 'windowByAnotherSite', 'linkedForm'])
        await until(`${base} by ${way}`, () =>
          logged().some(({ path }) => path.endsWith(`${place}-${i}/reached-by-${way}`)),
        );
      for (const other of page.context().pages()) if (other !== page) await other.close();
    }
  }
  await attack('hostname', hostileHost);

  // A form is not sent on to the hostname, so its reply is a page at the gateway's own address.
  await page.evaluate(
    (action) =>
      document.body.appendChild(Object.assign(document.createElement('form'), { action, method: 'post' })).submit(),
    `${root + hostile}/`,
  );
  await page.waitForURL(`${root + hostile}/`);
  deepEqual(await page.evaluate(() => [origin, document.body.textContent]), ['null', 'Hostile']);
  await attack('prefix', root + hostile);

  // The user opens the app, which sends the tab on.
  for (const [i, target] of targets.entries()) {
    await page.goto(
      `${hostileHost}/redirect?to=${encodeURIComponent(`${target}/typed-${i}/reached-by-redirect#part`)}`,
      { waitUntil: 'commit' },
    );
    await page.getByRole('link', { name: 'Open it' }).waitFor();
  }
  const byAnotherSite = `${elsewhere}/redirect?to=${encodeURIComponent(`${victimHost}/typed-3/reached-by-redirect#part`)}`;
  await page.goto(`${hostileHost}/redirect?to=${encodeURIComponent(byAnotherSite)}`, { waitUntil: 'commit' });
  await page.getByRole('link', { name: 'Open it' }).waitFor();
  ok(logged().length > 100, 'the ways were tried');
  deepEqual(
    logged()
      .filter(({ attempts }) => attempts)
      .map(({ host, path }) => host + path),
    [],
  );

  await page.getByRole('link', { name: 'Open it' }).click();
  await page.getByRole('heading', { name: 'Hostile' }).waitFor();
  deepEqual(page.url(), `${victimHost}/typed-3/reached-by-redirect#part`);
}
