import { deepEqual, equal, match, ok, throws } from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { GatewayError, normalizeTarget, parseRoute } from 'slashgate/url';
import { P, PROBE, rig } from '../support/rig.js';
import { KINDS, UPGRADE } from '../support/wire.js';

const PIECES = [
  '/',
  '/',
  '//',
  '.',
  '..',
  '%2e',
  '%2E%2e',
  '%2F',
  '%20',
  '%25',
  '%ff',
  '?',
  '#',
  '\\',
  'a',
  'proxy',
  ';',
  '=',
  '&',
  ':',
  '@',
  '"',
  '<',
  '[',
  '~',
];
const pieced = (pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 12 }).map((parts) => parts.join(''));

test('the leading-slash fault: an upgrade of …/proxy/test reaches the backend as GET /test, with its query', async (t) => {
  const g = await rig(t);
  equal((await g.send(`/api/v1${P}/test`, { headers: UPGRADE })).seen.line, 'GET /test HTTP/1.1');
  equal((await g.send(`/api/v1${P}/test?token=1`, { headers: UPGRADE })).seen.line, 'GET /test?token=1 HTTP/1.1');
  equal((await g.send(`/api/v1${P}/test`)).seen.line, 'GET /test HTTP/1.1');
});

test('a generated target arrives the same as request, upgrade and probe, with one leading slash', async (t) => {
  const g = await rig(t);
  const arrives = async (rest) => {
    const replies = [
      await g.send(`${P}/${rest}`),
      await g.send(`${P}/${rest}`, { headers: UPGRADE }),
      await g.send(`${PROBE}/${rest}`),
    ];
    const want = normalizeTarget(`/${rest}`);
    deepEqual([...replies.map(({ seen }) => seen?.target), replies[2].json().target], [want, want, want, want]);
    match(want, /^\/(?!\/)/);
    for (const { client } of replies) client.socket.destroy();
  };
  await fc.assert(fc.asyncProperty(pieced(PIECES), arrives), { seed: 1, numRuns: 150 });
});

test('the normalizer encodes what must be, resolves dots, and leaves the rest', () => {
  for (const [given, want = given] of [
    ['', '/'],
    ['test', '/test'],
    ['//test', '/test'],
    ['?a', '/?a'],
    ['/a//b/'],
    ['/.//a', '/a'],
    ['/a//../b', '/a/b'],
    ['/a/.', '/a/'],
    ['/a/b/..', '/a/'],
    ['/../..', '/'],
    ['/.%2E/x', '/x'],
    ['/a/.../b'],
    ['/a/..;/b'],
    ['/%252e%252e/x'],
    ['/a b\t\x7f', '/a%20b%09%7F'],
    ['/a#b?c#d', '/a%23b?c%23d'],
    ['/café?é😀', '/caf%C3%A9?%C3%A9%F0%9F%98%80'],
    ['/\ud800', '/%EF%BF%BD'],
    ['/100%?100%', '/100%25?100%'],
    ['/%4', '/%254'],
    ['/a\\b?c\\d', '/a%5Cb?c\\d'],
    ['/a?'],
    ['/a?b?/../c'],
    ['/a\r\nX: y', '/a%0D%0AX:%20y'],
  ]) {
    equal(normalizeTarget(given), want, given);
  }
});

test('the normalizer is total and idempotent, and its result fits a request line', () => {
  const anything = fc.oneof(fc.string({ unit: 'binary' }), pieced([...PIECES, '%', '2', 'e', ' ', '\n', 'é']));
  fc.assert(
    fc.property(anything, (raw) => {
      const target = normalizeTarget(raw);
      equal(normalizeTarget(target), target);
      match(target, /^\/(?!\/)[!"$-~]*$/);
      ok(!/\/(\.|%2e){1,2}(\/|$)|\\|%(?![\da-f]{2})/i.test(target.split('?')[0]));
    }),
    { seed: 2, numRuns: 5000 },
  );
});

test('the route grammar reads every spelling', () => {
  const brief = (url) => {
    const { action, kind, namespace, scheme, name, port, prefix, rest } = parseRoute(url);
    equal(prefix + rest, url);
    return [action, kind, namespace, scheme, name, port, rest];
  };
  for (const start of ['', '/api/v1']) {
    deepEqual(brief(`${start}/namespaces/n/services/s/proxy`), ['proxy', 'services', 'n', undefined, 's', '', '']);
    deepEqual(brief(`${start}/namespaces/n/pods/https:p:/probe/a?b`), ['probe', 'pods', 'n', 'https', 'p', '', '/a?b']);
    deepEqual(brief(`${start}/proxy/namespaces/n/services/s%3A80/proxy/x`), [
      'proxy',
      'services',
      'n',
      undefined,
      's',
      '80',
      '/proxy/x',
    ]);
  }
  for (const url of [
    '/',
    '*',
    '/namespaces/n/services/s',
    '/namespaces/n/services/s/proxyx',
    '/namespaces//services/s/proxy',
    `/x/..${P}/`,
  ]) {
    equal(parseRoute(url), undefined, url);
  }
  for (const id of [':80', 'ftp:s:80', 'http::80', 'a:b:c:d'])
    throws(() => parseRoute(`/namespaces/n/pods/${id}/proxy`), { code: 400, message: /^invalid pod request/ });
});

test('fuzzed routes give a route, nothing, or a 400', () => {
  const parts = [
    '/api/v1',
    '/proxy',
    '/probe',
    '/namespaces/n',
    '/services/',
    '/pods/',
    's',
    ':',
    '%3A',
    '%',
    '%2f',
    'https',
    '/',
    '?',
    '\xff',
  ];
  fc.assert(
    fc.property(pieced(parts), pieced(parts), (middle, end) => {
      try {
        const route = parseRoute(`/namespaces/n/services/${middle}/proxy${end}`);
        ok(route === undefined || (route.name !== '' && /^($|[/?])/.test(route.rest)));
      } catch (error) {
        ok(error instanceof GatewayError && error.code === 400, error);
      }
    }),
    { seed: 3, numRuns: 5000 },
  );
});

for (const [kind, headers] of KINDS) {
  test(`${kind}: no path reaches another service, and a broken escape is a 400`, async (t) => {
    const g = await rig(t);
    equal((await g.send(`${P}/../../other/proxy/x`, { headers })).seen.target, '/other/proxy/x');
    for (const path of ['/%zz', '/a%', '/a%2']) {
      const reply = await g.send(P + path, { headers });
      deepEqual([reply.status, reply.seen], [400, undefined]);
    }
  });

  test(`${kind}: raw bytes beyond ASCII are escaped one by one`, async (t) => {
    const g = await rig(t);
    equal((await g.send(`${P}/?q=caf\xc3\xa9`, { headers })).seen.target, '/?q=caf%C3%A9');
    equal(parseRoute(`${P}/caf\xc3\xa9\xff`).rest, '/caf%C3%A9%FF');
  });

  test(`${kind}: an absolute target is routed by its path, and its authority is the Host`, async (t) => {
    const g = await rig(t);
    const { seen } = await g.send(`http://localhost:1${P}//x?y`, { headers });
    deepEqual([seen.target, seen.get('host')], ['/x?y', 'localhost:1']);
  });
}
