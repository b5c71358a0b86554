import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { run } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { latest, posting, REQUESTS, replay, textAt } from '../support/inspector.js';
import { needing } from '../support/programs.js';
import { NS, P, rig, tempFile, tempFolder } from '../support/rig.js';
import { Backend, listen, response, until } from '../support/wire.js';

const M = '***masked***';
const ALL_BYTES = String.fromCharCode(...Array(256).keys());

test('a failed POST is replayed after a fix, once confirmed, and with edits', async (t) => {
  const g = await rig(t, { inspect: true });
  await g.send(`${P}/orders?a=1`, {
    ...posting(ALL_BYTES, ['X-Note: kept', 'Cookie: a=b']),
    answer: response('500 X'),
  });
  const failed = await latest(g);
  deepEqual([failed.replay.headers, failed.replay.leftOut], [[['X-Note', 'kept']], ['the header Cookie']]);
  match((await replay(g, failed)).message, /a POST may change something/);
  equal((await replay(g, failed, { confirm: true }, { origin: g.url })).code, 403);
  equal(g.backend.seen.length, 1);

  const again = await replay(g, failed, { confirm: true });
  deepEqual([again.status, again.replayOf, again.capture.reply.body.text], [200, failed.id, 'ok']);
  deepEqual(await latest(g), again);
  const seen = g.backend.seen[1];
  deepEqual(
    [seen.target, seen.body, seen.get('x-note'), seen.get('cookie')],
    ['/orders?a=1', ALL_BYTES, 'kept', undefined],
  );

  const headers = [
    ['Content-Length', '1'],
    ['Host', 'other.default.localhost'],
    ['Content-Encoding', 'gzip'],
  ];
  await replay(g, failed, { confirm: true, method: 'PUT', target: `${P}/b`, headers, body: 'é' });
  const edited = g.backend.seen[2];
  deepEqual(
    [edited.method, edited.target, edited.body, edited.get('host'), edited.get('content-encoding')],
    ['PUT', '/b', '\xc3\xa9', g.host, undefined],
  );
});

test('a replay with a placeholder or a bad edit is refused, and sends nothing', async (t) => {
  const g = await rig(t, { inspect: true, maxHeaderSize: '8Ki' });
  await g.send(`${P}/?key=hush`);
  const record = await latest(g);
  const target = `${P}/`;
  for (const [edits, message] of [
    [{}, /part of the URL was masked/],
    [{ target: `${P}/?key=%2A%2A%2Amasked%2a%2a%2a` }, /part of the URL was masked/],
    [{ target, headers: [['Authorization', `Bearer ${M}`]] }, /Authorization was masked/],
    [{ target, headers: [['A', 'b\r\nC: d']] }, /cannot hold/],
    [{ target, headers: [['A: b', '']] }, /not a header's name/],
    [{ target, headers: { A: 'b' } }, /list of .* pairs/],
    [{ target, headers: [['A', 'b'.repeat(9000)]] }, /--max-header-size/],
    [{ target: `${P}/ HTTP/1.1` }, /percent-encoded/],
    [{ target: `${NS}/services/other/proxy/` }, /goes where the original did/],
    [{ target: `${NS}/services/web:http/probe/` }, /goes where the original did/],
    [{ target, method: 'delete', confirm: true }, /in capitals/],
    [{ target, method: 'DELETE', confirm: 'no' }, /may change something/],
    [{ target, body: {} }, /must be text/],
    [{ url: target }, /no field "url"/],
    [[], /JSON object/],
  ])
    match((await replay(g, record, edits)).message, message);
  equal(g.backend.seen.length, 1);
});

test("a replay has neither the user's identity nor a proxy's trust, and counts toward limits", async (t) => {
  const g = await rig(t, {
    inspect: true,
    trustedProxies: '127.0.0.1',
    tokenAuthFile: tempFile(t, 'tokens', 'alice-0123456789abcdef,alice,1\nbob-0123456789abcdef,bob,2\n'),
    set: 'web:rate-limit=1/h',
  });
  const { seen } = await g.send(`${P}/`, {
    headers: ['Authorization: Bearer alice-0123456789abcdef', 'X-Auth-User: alice'],
  });
  equal(seen.get('x-auth-user'), 'alice');
  const record = await latest(g);
  const anonymous = await replay(g, record);
  deepEqual([anonymous.status, anonymous.user, anonymous.replayOf], [401, undefined, record.id]);
  const headers = [
    ['Slashgate-Token', 'bob-0123456789abcdef'],
    ['X-Auth-User', 'alice'],
  ];
  const own = await replay(g, record, { headers });
  deepEqual([own.status, own.user, g.backend.seen[1].get('x-auth-user')], [200, 'bob', undefined]);
  equal((await replay(g, record, { headers })).status, 429);
});

test('a replay that hangs does not hold up the end of the gateway', async (t) => {
  const g = await rig(t, { inspect: true });
  await g.send(`${P}/`);
  g.backend.answer = () => undefined;
  const hanging = replay(g, await latest(g)).catch(() => undefined);
  const { peer } = await g.backend.untilHit('/', 2);
  await g.gateway.close();
  await Promise.all([hanging, peer.untilClosed()]);
});

test('the curl command sends the same request, and runs nothing that is in it', needing('curl'), async (t) => {
  const g = await rig(t, { inspect: true });
  const cwd = tempFolder(t);
  const HOSTILE = `'";$(touch a)\`touch b\`\\' !! \\`;
  const essence = ({ method, target, body, lines }) => [method, target, body, lines.toSorted()];
  const commandFor = async () => textAt(g, `${REQUESTS}/${(await latest(g)).id}/curl`);
  for (const [path, options] of [
    ["/a/../[1-2]?q='$(id)'&{a,b}", { headers: [`X-Note: ${HOSTILE}`, 'X-Empty:', "X-`id`'$a: \xff\t\xc3\xa9%s"] }],
    ['/', posting(`@${HOSTILE}\n\xc3\xa9\n`, ['Content-Type: text/plain'])],
    ['/', posting(ALL_BYTES)],
    ['/', { ...posting('a\r\n'), method: 'GET' }],
    ['/', posting('')],
    ['/', { host: 'localhost' }],
  ]) {
    const { seen } = await g.send(P + path, options);
    const command = await commandFor();
    ok(!/[^\P{Cc}\n]/u.test(command), command);
    equal(command.includes('--connect-to'), 'host' in options);
    const { out } = await run(t, ['sh', '-c', command], { cwd, env: { no_proxy: '*' } });
    deepEqual([out, essence(g.backend.seen.at(-1))], ['ok', essence(seen)], command);
  }
  deepEqual([readdirSync(cwd), g.backend.seen.length], [[], 12]);

  await g.send(`${P}/?token=a`, posting('a'.repeat(70_000), ['X-`id`-Token: a']));
  match(await commandFor(), /^# .* Fill in .* in the URL, the header X-_id_-Token\.\n# The body was cut short/);
});

test('HAR has captured and other requests, oldest first, with decoded bodies', async (t) => {
  const g = await rig(t);
  await g.send(`${P}/plain?a=1`);
  await g.admin('/api/v1/captures/default/web', { method: 'PUT' });
  const zipped = gzipSync(Buffer.from(ALL_BYTES, 'latin1')).toString('latin1');
  const answer = response('500 X', ['Content-Encoding: gzip', 'Content-Type: image/png'], zipped);
  await g.send(`${P}/b?a=1+2`, { ...posting('{}', ['Content-Type: application/json']), answer });
  const { version, entries } = (await g.admin(`${REQUESTS}/har`)).log;
  deepEqual([version, entries.map(({ request }) => new URL(request.url).pathname)], ['1.2', [`${P}/plain`, `${P}/b`]]);
  const { request, response: reply, time, timings, _id } = entries[1];
  deepEqual(
    [request.queryString, request.postData],
    [[{ name: 'a', value: '1 2' }], { mimeType: 'application/json', text: '{}' }],
  );
  deepEqual(
    [reply.status, reply.content.size, reply.content.encoding, atob(reply.content.text)],
    [500, 256, 'base64', ALL_BYTES],
  );
  ok(Math.abs(timings.send + timings.wait + timings.receive - time) < 0.02);
  deepEqual((await g.admin(`${REQUESTS}/${_id}/har`)).log.entries, [entries[1]]);
});

test('what comes through the forward proxy is captured, replayed and copied', needing('curl'), async (t) => {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('cart', [backend.port], { namespace: 'shop' });
  cluster.deploy('echo', [
    await listen(
      t,
      createServer((socket) => socket.on('error', () => {}).pipe(socket)),
    ),
  ]);
  const g = await cluster.proxyHere(t, ['--admin-listen', '127.0.0.1:0', '--inspect'], backend);
  const curl = async (command) => (await run(t, ['sh', '-c', command], { env: { no_proxy: '', NO_PROXY: '' } })).out;
  for (const option of ['--proxy', '--proxytunnel --proxy']) {
    equal(await curl(`curl ${option} ${g.url} http://cart.shop/a`), 'ok');
    const record = await latest(g, 'service=shop/cart');
    equal(await curl(await textAt(g, `${REQUESTS}/${record.id}/curl`)), 'ok');
    const again = await replay(g, record, { target: `/api/v1${NS}/secrets` });
    deepEqual([again.status, again.service, backend.seen.at(-1).target], [200, 'cart', `/api/v1${NS}/secrets`]);
  }

  const client = g.open('echo:80', { method: 'CONNECT', host: 'echo:80', body: '\0ping' });
  await until('the echo', () => client.text.endsWith('ping'));
  client.socket.end();
  const tunnel = await until('the tunnel to close', async () => {
    const record = await latest(g, 'service=echo');
    return /^After/.test(record.capture.outcome) && record;
  });
  deepEqual([tunnel.method, tunnel.path, tunnel.status], ['CONNECT', 'echo:80', 200]);
  match(tunnel.capture.outcome, /the client ended the tunnel\. The client sent 5 bytes, and the backend 5/);
  match(tunnel.replay.refusal, /tunnel/);
});
