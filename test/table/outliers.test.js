import { deepEqual, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { connectHttp2, http2Backend, request2 } from '../support/http2.js';
import { P, rig } from '../support/rig.js';
import { Backend, CHUNKED, chunk, response, responseHead, UPGRADE, until } from '../support/wire.js';

const OOPS = response('500 Oops', [], 'its own words');

/** A gateway in front of backends that answer so, with a clock that only `pass` moves. */
async function inFrontOf(t, answers, options) {
  let now = 1;
  t.mock.method(performance, 'now', () => now);
  const backends = [];
  for (const answer of answers) backends.push(await Backend.start(t, { answer }));
  const g = await rig(t, { service: `web=${backends.map(({ url }) => url)}`, ...options });
  /** Sends requests one by one, and resolves to how many of them each backend got. */
  const spread = async (count, request = { method: 'POST' }) => {
    for (const backend of backends) backend.seen = [];
    for (let i = 0; i < count; i++) (await g.send(`${P}/`, request)).client.socket.destroy();
    return backends.map(({ seen }) => seen.length);
  };
  const pass = (seconds) => {
    now += seconds * 1000;
  };
  return { g, backends, spread, pass };
}

for (const [what, answer, cause, options, request] of [
  ['answers 500', OOPS, /it answered 500/],
  ['answers 503 to upgrades', response('503 Busy'), /it answered 503/, {}, { headers: UPGRADE }],
  ['hangs up', (peer) => void peer.socket.destroy(), /closed the connection/],
  ['cuts its replies', (peer) => void peer.socket.end(responseHead('200 OK', [CHUNKED])), /broken reply/],
  ['times out', () => {}, /--first-byte-timeout/, { firstByteTimeout: '500ms' }],
]) {
  test(`an endpoint that ${what} is passed over, with an event and a metric of its own`, async (t) => {
    const { g, spread } = await inFrontOf(t, [undefined, answer], options);
    deepEqual(await spread(20, request), [15, 5]);
    match((await g.untilEvent('OutlierEjected')).message, cause);
    deepEqual(
      [await g.metric('slashgate_outlier_ejections_total'), await g.metric('slashgate_ejections_total')],
      [1, 0],
    );
    const [{ endpoints }] = (await g.admin('/api/v1/namespaces/default/services/web')).ports;
    match(endpoints[1].reason, /its requests kept failing/);
  });
}

test('it is tried again after 10 s, one more failure doubles that, and a success clears its record', async (t) => {
  const { backends, spread, pass } = await inFrontOf(t, [undefined, OOPS]);
  await spread(10);
  pass(11);
  deepEqual(await spread(6), [5, 1]);
  pass(11);
  deepEqual(await spread(6), [6, 0]);
  backends[1].answer = undefined;
  pass(10);
  deepEqual(await spread(6), [3, 3]);
  backends[1].answer = OOPS;
  deepEqual(await spread(20), [15, 5]);
  pass(11);
  deepEqual(await spread(6), [5, 1]);
});

test('half are passed over at most, and nothing in flight is cut', async (t) => {
  const streaming = (_, { target }) => (target === '/stream' ? responseHead('200 OK', [CHUNKED]) : OOPS);
  const { g, backends, spread } = await inFrontOf(t, [undefined, streaming, streaming, streaming]);
  const streams = [];
  for (let i = 0; i < 4; i++) {
    streams.push(g.open(`${P}/stream`));
    await until('a head', () => streams[i].reply());
  }
  const peers = backends.slice(1).flatMap(({ seen }) => seen.map(({ peer }) => peer));
  await spread(150);
  equal(await g.metric('slashgate_outlier_ejections_total'), 2);
  for (const peer of peers) peer.write(chunk('ok') + chunk(''));
  await until('the streams to end', () => streams.every((client) => client.reply().complete));
});

test("when all fail, none is passed over, and the client gets the backend's own answer", async (t) => {
  const { g, backends, spread } = await inFrontOf(t, [undefined, undefined]);
  await spread(4);
  for (const backend of backends) backend.answer = OOPS;
  deepEqual([await spread(30), (await g.send(`${P}/`)).body], [[15, 15], 'its own words']);
});

test('one that is passed over is still the last resort', async (t) => {
  const { g, backends, spread } = await inFrontOf(t, [response('200 OK', ['Connection: close']), OOPS]);
  await spread(10);
  backends[0].server.close();
  equal((await g.send(`${P}/`)).body, 'its own words');
});

test("a client's error or a 501 is no failure, and outlier-detection=false turns it off", async (t) => {
  for (const [answer, set] of [[response('404 No')], [response('501 No')], [OOPS, 'web:outlier-detection=false']]) {
    await t.test(`${answer.split('\r')[0]} ${set ?? ''}`, async (t) => {
      deepEqual(await (await inFrontOf(t, [undefined, answer], { set })).spread(20), [10, 10]);
    });
  }
});

for (const where of ['head', 'trailers']) {
  test(`gRPC's UNAVAILABLE in the ${where} is a failure, also in a worker, and NOT_FOUND is not`, async (t) => {
    const answering = (code) =>
      http2Backend(t, (stream) => {
        if (where === 'head') return stream.respond({ 'grpc-status': code }, { endStream: true });
        stream
          .on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': code }))
          .respond({}, { waitForTrailers: true });
        stream.end();
      });
    const [good, bad] = [await answering(5), await answering(14)];
    const g = await rig(t, { service: `web=${good.url},${bad.url}`, workers: 2 });
    const session = connectHttp2(t, g);
    for (let i = 0; i < 10; i++) await request2(session, `${P}/`);
    match((await g.untilEvent('OutlierEjected')).message, /gRPC status 14/);
    const [{ endpoints }] = (await g.admin('/api/v1/namespaces/default/services/web')).ports;
    deepEqual(
      endpoints.map(({ ready }) => ready),
      [true, false],
    );
  });
}
