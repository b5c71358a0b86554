// Replies that grow with the number of services are made in slices. How long those take is judged in bench/busy.js.
import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import http2 from 'node:http2';
import { test } from 'node:test';
import fc from 'fast-check';
import { chunksInSlices, sortInSlices } from '../../dist/base/long-lists.js';
import { pod, rig, service } from '../support/rig.js';
import { until } from '../support/wire.js';

const NAMES = Array.from({ length: 1200 }, (_, i) => `s${(i * 7) % 1200}`);
const objects = NAMES.flatMap((name) => [service(name), pod(name, 1, {}, { app: name })]);

test('sorting in slices gives what the built-in sort does, ties included', async () => {
  const keys = fc.array(fc.nat(200), { maxLength: 3000, size: 'max' });
  const byKey = (a, b) => a.key - b.key;
  const agrees = async (some) => {
    const items = some.map((key, place) => ({ key, place }));
    deepEqual(await sortInSlices(items, byKey), items.toSorted(byKey));
  };
  await fc.assert(fc.asyncProperty(keys, agrees), { seed: 1, numRuns: 20 });
});

test('text is made only as far as it is read', async () => {
  let made = 0;
  function* pieces() {
    while (made++ < 1e6) yield 'é'.repeat(100);
  }
  const { value } = await chunksInSlices(pieces()).next();
  deepEqual([`${value}`, made < 1000], ['é'.repeat(100 * made), true]);
});

test('long lists, metrics and the index', async (t) => {
  const g = await rig(t, { objects });
  const sorted = NAMES.toSorted();

  await t.test('the admin listener streams them whole and in order', async () => {
    for (const kind of ['services', 'pods']) {
      const reply = await fetch(`${g.adminUrl}/api/v1/${kind}`);
      equal(reply.headers.get('transfer-encoding'), 'chunked');
      deepEqual(
        (await reply.json()).items.map(({ metadata }) => metadata.name),
        sorted,
      );
    }
    equal((await g.admin('/page/overview')).services.length, NAMES.length);
    equal(await g.metric('slashgate_endpoints'), NAMES.length);
  });

  await t.test('the index is whole as JSON, as HTML and over HTTP/2, and HEAD gets none of it', async () => {
    const reply = await g.send('/');
    deepEqual([reply.get('transfer-encoding'), reply.json().services.map(({ name }) => name)], ['chunked', sorted]);
    const session = http2.connect(g.url);
    const page = `${Buffer.concat(await session.request({ ':path': '/', accept: 'text/html' }).toArray())}`;
    session.close();
    deepEqual(
      [...page.matchAll(/<strong>(\w+)/g)].map(([, name]) => name),
      sorted,
    );
    match(page, /^<!doctype html>.*<\/tbody>.*<\/html>\n$/s);
    const { client, status } = await g.send('/', { method: 'HEAD' });
    g.open('/livez', { client });
    await until('the next reply', () => client.text.endsWith('ok'));
    deepEqual([status, client.text.includes('services')], [200, false]);
  });

  await t.test('a reader that leaves half-way ends its reply', async () => {
    const counted = () => g.metric('slashgate_own_replies_total');
    const before = await counted();
    const session = http2.connect(g.url);
    // It is not read, so flow control stops the gateway after 64 KiB.
    await once(session.request({ ':path': '/' }), 'response');
    equal(await counted(), before);
    session.destroy();
    await until('the request to be counted', async () => (await counted()) === before + 1);

    const scrape = await fetch(`${g.adminUrl}/metrics`);
    await scrape.body.cancel();
    ok(await g.metric('slashgate_build_info'));
  });
});
