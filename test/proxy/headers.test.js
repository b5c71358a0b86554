import { deepEqual, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { P, rig } from '../support/rig.js';
import { CHUNKED, chunk, KINDS, response, responseHead, until } from '../support/wire.js';

for (const [kind, base] of KINDS) {
  const seenWith = async (g, headers) => (await g.send(`${P}/h?q=1`, { headers: [...base, ...headers] })).seen;

  test(`${kind}: case, order, repeats and bytes are kept, and nothing is invented`, async (t) => {
    const g = await rig(t);
    const sent = [
      'x-b: 1',
      'X-SOAPAction: caf\xe9',
      'x-b: 3',
      'X-Empty: ',
      'Authorization: Basic dTpw',
      'Cookie: a=1',
      'Cookie: b=2',
      '__proto__: x',
    ];
    const seen = await seenWith(g, sent);
    deepEqual(
      seen.lines.filter((line) => !/^(host|connection|upgrade|sec-websocket|x-forwarded)/i.test(line)),
      sent,
    );
    equal(seen.get('host'), g.host);
  });

  test(`${kind}: thousands of headers all arrive`, async (t) => {
    const g = await rig(t);
    equal(
      (
        await seenWith(
          g,
          Array.from({ length: 2000 }, (_, i) => `n: ${i}`),
        )
      ).all('n').length,
      2000,
    );
  });

  test(`${kind}: hop-by-hop headers stop here, and Connection cannot remove the gateway's own`, async (t) => {
    const g = await rig(t);
    const seen = await seenWith(g, [
      'Connection: x-hop, X-Forwarded-For, Host',
      'X-Hop: 1',
      'Keep-Alive: 5',
      'Proxy-Authorization: x',
      'Proxy-Connection: x',
      'TE: gzip',
    ]);
    deepEqual(['x-hop', 'keep-alive', 'proxy-authorization', 'proxy-connection', 'te'].flatMap(seen.all), []);
    deepEqual([seen.get('x-forwarded-for'), seen.get('host')], ['127.0.0.1', g.host]);
  });

  test(`${kind}: an untrusted client's forwarding headers are replaced`, async (t) => {
    const g = await rig(t);
    const names = ['for', 'host', 'proto', 'prefix', 'uri', 'port', 'user']
      .map((name) => `x-forwarded-${name}`)
      .concat('forwarded');
    const seen = await seenWith(
      g,
      names.map((name) => `${name}: spoofed`),
    );
    deepEqual(names.map(seen.all), [['127.0.0.1'], [g.host], ['http'], [P], [`${P}/h`], [], [], []]);
  });

  test(`${kind}: a missing, doubled or malformed Host is a 400`, async (t) => {
    const g = await rig(t);
    for (const hosts of [
      [],
      ['Host: localhost', 'Host: localhost'],
      ['Host: local host'],
      ['Host: localhost/x'],
      ['Host: a@localhost'],
    ]) {
      const client = g.connect();
      client.write(`GET ${P}/ HTTP/1.1\r\n${[...hosts, ...base, '', ''].join('\r\n')}`);
      equal((await until('a reply', () => client.reply())).status, 400, `${hosts}`);
    }
    deepEqual(g.backend.seen, []);
  });
}

test("a reply's status line and headers arrive byte for byte", async (t) => {
  const g = await rig(t);
  const lines = [
    'x-Odd-CASE: caf\xe9',
    'Set-Cookie: a=1',
    'Content-Disposition: attachment; filename="caf\xc3\xa9.txt"',
    'X-Empty: ',
    'Set-Cookie: b=2',
  ];
  for (const answer of [
    `${responseHead('299 Tr\xc3\xa8s bien', ['Content-Length: 2', ...lines])}ok`,
    (peer) => {
      peer.write(responseHead('299 Tr\xc3\xa8s bien', [CHUNKED, ...lines]));
      setImmediate(() => setImmediate(() => peer.write(chunk('ok') + chunk(''))));
    },
  ]) {
    const reply = await g.send(`${P}/`, { answer });
    equal(reply.line, 'HTTP/1.1 299 Tr\xc3\xa8s bien');
    deepEqual(
      reply.lines.filter((line) => lines.includes(line)),
      lines,
    );
  }
});

test("a reply's hop-by-hop headers stop here", async (t) => {
  const g = await rig(t);
  const answer = response(
    '200 OK',
    [
      'Connection: X-Hop, Content-Length',
      'X-Hop: 1',
      'Upgrade: h2',
      'Proxy-Authenticate: Basic',
      'Keep-Alive: timeout=9',
    ],
    'ok',
  );
  const reply = await g.send(`${P}/`, { answer });
  deepEqual(
    [reply.body, ...['x-hop', 'upgrade', 'proxy-authenticate', 'keep-alive'].flatMap(reply.all)],
    ['ok', 'timeout=75'],
  );
});

test('Max-Forwards counts down on OPTIONS and TRACE only', async (t) => {
  const g = await rig(t);
  const send = (method, left) => g.send(`${P}/`, { method, headers: [`Max-Forwards: ${left}`] });
  equal((await send('TRACE', 5)).seen.get('max-forwards'), '4');
  equal((await send('GET', 0)).seen.get('max-forwards'), '0');
  const last = await send('OPTIONS', 0);
  deepEqual([last.status, last.seen], [200, undefined]);
});

test('an HTTP/1.0 client needs no Host, and gets no chunks or interim replies', async (t) => {
  const g = await rig(t);
  g.backend.answer =
    responseHead('103 Early Hints', ['Link: <a>']) +
    responseHead('200 OK', [CHUNKED, 'Trailer: X']) +
    chunk('ok') +
    chunk('');
  const client = g.connect();
  client.write(`GET ${P}/ HTTP/1.0\r\nTE: chunked\r\n\r\n`);
  await client.untilClosed();
  match(client.text, /^HTTP\/1.1 200 OK\r\n.*\r\n\r\nok$/s);
  equal(g.backend.seen[0].get('host'), g.backend.address);
});
