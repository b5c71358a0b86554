// Whether what a client, a backend or a file can grow costs no more than its size. Each input is measured at one size and
// at ten times that, in the CPU time of the gateway's main thread. See docs/reliability.md.
//
//   node bench/scale.js [TEXT in the names of the inputs]
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import net from 'node:net';
import { list, P, pod, service } from '../test/support/rig.js';
import { aggregatedRbac, endpointsAt } from '../test/support/scale.js';
import { judge, progress, short, table } from './lib/figures.js';
import { heapMiB, WITH_HEAP_REPORTS } from './lib/heap.js';
import { freePort, scratchFile, startSlashgate, stop, waitFor } from './lib/processes.js';

/** Ten times the size may take this many times as long. Below `NEGLIGIBLE_MS`, noise decides the ratio. */
const MAX_RATIO = 20;
const NEGLIGIBLE_MS = 20;
const FLAT_MiB = 12;

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const cpuMs = ({ pid }) => Number(readFileSync(`/proc/${pid}/task/${pid}/schedstat`, 'utf8').split(' ')[0]) / 1e6;
const message = (line, fields, body = '') => `${[line, ...fields].join('\r\n')}\r\n\r\n${body}`;
const request = (fields, { method = 'GET', path = '/', host = 'localhost', body } = {}) =>
  message(
    `${method} ${P}${path} HTTP/1.1`,
    [`Host: ${host}`, 'Slashgate-Token: secret', ...fields, 'Connection: close'],
    body,
  );
const reply = (fields, body = '') => message('HTTP/1.1 200 OK', [...fields, `Content-Length: ${body.length}`], body);

let nextReply = reply([]);
const backend = net.createServer((socket) => {
  let text = '';
  socket.on('error', () => {});
  socket.on('data', (data) => {
    text += data.toString('latin1');
    if (!text.endsWith('\r\n\r\n')) return;
    text = '';
    socket.write(nextReply, 'latin1');
  });
});
await once(backend.listen(0, '127.0.0.1'), 'listening');
const WEB = ['--service', `web=http://127.0.0.1:${backend.address().port}`];
const TOKENS = ['--token-auth-file', scratchFile('tokens.csv', 'secret,ann,1\n')];

/** Resolves to the reply's status. */
async function send({ port }, text) {
  const socket = net.connect(port, '127.0.0.1').on('error', () => {});
  let status;
  socket.on('data', (data) => (status ??= Number(data.toString('latin1', 9, 12)))).write(text, 'latin1');
  await new Promise((closed) => socket.on('close', closed));
  return status;
}

/** The least of three, since a collection may fall into any one. */
async function cpuFor(gateway, text, answer = reply([]), wanted = 200) {
  let least = Number.POSITIVE_INFINITY;
  nextReply = answer;
  for (let i = 0; i < 3; i++) {
    const before = cpuMs(gateway);
    const status = await send(gateway, text);
    // An early refusal would be quick for the wrong reason.
    if (status !== wanted) progress(`a ${status} and not a ${wanted} for ${JSON.stringify(text.slice(60, 160))}`);
    least = Math.min(least, cpuMs(gateway) - before);
  }
  return least;
}

const shared = await startSlashgate(
  [...WEB, ...TOKENS, '--accept-hosts', '.*', '--trusted-proxies', '127.0.0.0/8', '--set', 'web:cors-origins=*'],
  undefined,
  WITH_HEAP_REPORTS,
);

/** Each header that the gateway looks into, with a value that makes it do so. */
const REQUEST_FIELDS = {
  Connection: 'a',
  TE: 'trailers',
  Trailer: 'a',
  Upgrade: 'a',
  Accept: 'text/html',
  'Accept-Encoding': 'zstd',
  Cookie: 'slashgate-token=a;',
  'Cache-Control': 'a',
  'Max-Forwards': '1',
  Authorization: 'Bearer a',
  Destination: 'http://a/b',
  Origin: 'http://a',
  Referer: 'http://a/',
  'Sec-WebSocket-Protocol': 'a',
  'X-Forwarded-For': '127.0.0.9',
  Forwarded: 'for=a',
  'If-None-Match': '"a"',
  Range: 'bytes=0-1',
};
const REPLY_FIELDS = {
  Connection: 'a',
  Trailer: 'a',
  Link: '<http://a/>',
  Location: 'http://a/',
  'Set-Cookie': 'a=b;Domain=a',
  Refresh: '0;url=/a',
  'Cache-Control': 'a',
  'Content-Encoding': 'identity',
  ETag: '"a"',
  Digest: 'a',
  Vary: 'a',
  'Keep-Alive': 'timeout=5',
};
const HTML = 'Content-Type: text/html';
/** At size 10, a head is close to both of its limits. */
const SHAPES = {
  'many lines': (name, value, size) => times(200 * size, () => `${name}:${value}`),
  'one long list': (name, value, size) => [
    `${name}:${times(Math.floor((6000 * size) / (value.length + 1)), () => value)}`,
  ],
  'a long list and many lines': (name, value, size) => [
    ...SHAPES['one long list'](name, value, size / 2),
    ...times(80 * size, () => `${name}:${value}`),
  ],
};

/** Resolves to the figures of the header and shape that cost the most. */
async function worstHeader(fields, costOf) {
  let worst = [0, 0];
  for (const [name, value] of Object.entries(fields)) {
    for (const [shape, linesOf] of Object.entries(SHAPES)) {
      const costs = [await costOf(linesOf(name, value, 1)), await costOf(linesOf(name, value, 10))];
      if (costs[1] > NEGLIGIBLE_MS) progress(`${name} in ${shape}: ${costs.map(short).join(' and ')} ms`);
      if (costs[1] > worst[1]) worst = costs;
    }
  }
  return worst;
}

const atBothSizes = async (costAt) => [await costAt(1), await costAt(10)];
const page = (repeated, options) => () =>
  atBothSizes((size) =>
    cpuFor(shared, request([], options?.(size)), reply([HTML], repeated.repeat((100_000 * size) / repeated.length))),
  );

async function withGateway(flags, use) {
  const gateway = await startSlashgate(flags);
  return use(gateway).finally(() => stop(gateway));
}

const refusing = (spec) => () =>
  atBothSizes(async (size) => {
    const file = scratchFile('endpoints.json', list(endpointsAt(300 * size, await freePort(), [], spec)));
    return withGateway(['-f', file], (gateway) => cpuFor(gateway, request([]), undefined, 503));
  });

const INPUTS = {
  'The costliest header of a request, 6 to 60 KB': () =>
    worstHeader(REQUEST_FIELDS, (lines) => cpuFor(shared, request(lines, { method: 'OPTIONS' }), reply([HTML]))),
  'The costliest header of a reply, 6 to 60 KB': () =>
    worstHeader(REPLY_FIELDS, (lines) => cpuFor(shared, request([]), reply([HTML, ...lines]))),
  'Headers that depend on each other, 200 to 2,000 lines': () =>
    atBothSizes((size) => {
      const lines = Object.entries(REQUEST_FIELDS).filter(([name]) => /^(Accept|Cookie|Authorization|Max)/.test(name));
      return cpuFor(
        shared,
        request(times(40 * size, () => lines.map((pair) => pair.join(':'))).flat(), { method: 'OPTIONS' }),
      );
    }),
  'Protocols offered and chosen, 1,000 to 10,000': () =>
    atBothSizes((size) => {
      const upgrade = ['Connection: Upgrade', `Upgrade: ${times(1000 * size, (i) => `p${i}`)}`];
      return cpuFor(shared, request(upgrade), message('HTTP/1.1 101 OK', [upgrade[0], `${upgrade[1]},other`]), 503);
    }),
  'Dot segments in a path, 1,000 to 10,000': () =>
    atBothSizes((size) => cpuFor(shared, request([], { path: '/a'.repeat(1000 * size) + '/..'.repeat(1000 * size) }))),
  'Chunks of one byte, 10,000 to 100,000': () =>
    atBothSizes((size) =>
      cpuFor(
        shared,
        request(['Transfer-Encoding: chunked'], {
          method: 'POST',
          body: `${'1\r\nx\r\n'.repeat(10_000 * size)}0\r\n\r\n`,
        }),
      ),
    ),
  'Pipelined requests, 300 to 3,000': () =>
    atBothSizes((size) =>
      cpuFor(
        shared,
        request([])
          .replace('Connection: close\r\n', '')
          .repeat(300 * size) + request([]),
      ),
    ),
  'A page of links, 0.1 to 1 MB': page('<a href="/a">'),
  'A page of links to other hosts, with a Host of 30 to 300 characters': page('<a href="//a/">', (size) => ({
    host: 'A'.repeat(30 * size),
  })),
  'A page of tags that never close': page('<a b="c" '),
  'A page of one endless srcset': () =>
    atBothSizes((size) =>
      cpuFor(shared, request([]), reply([HTML], `<img srcset="${'/a,, '.repeat(20_000 * size)}">`)),
    ),
  'Endpoints that all refuse, 300 to 3,000': refusing(),
  'The same with session affinity': refusing({ sessionAffinity: 'ClientIP' }),
  'A start with one service of 300 to 3,000 pods that are probed': () =>
    atBothSizes((size) => {
      const probed = (i) => pod(`web-${i}`, backend.address().port, { readinessProbe: { tcpSocket: { port: 'app' } } });
      const file = scratchFile('pods.json', list([service(), ...times(300 * size, probed)]));
      return withGateway(['-f', file], async (gateway) => cpuMs(gateway));
    }),
  'A reload of aggregated roles and their bindings, 500 to 5,000 of each': () =>
    atBothSizes((size) => {
      const file = scratchFile('rbac.json', list(aggregatedRbac(1)));
      return withGateway(
        [...WEB, ...TOKENS, '-f', file, '--authorization-mode', 'RBAC', '--workers', '2'],
        async (gateway) => {
          const before = cpuMs(gateway);
          scratchFile('rbac.json', list(aggregatedRbac(500 * size)));
          gateway.kill('SIGHUP');
          await waitFor('the reload', () => gateway.errors.includes('Manifests reloaded'));
          return cpuMs(gateway) - before;
        },
      );
    }),
};

/** Each request has something new for the gateway to remember, in a head of 16 KB that it must not keep. */
const REMEMBERED = {
  'forwarded addresses': (i) => [`X-Forwarded-For: 192.0.2.1, 2001:db8:${i.toString(16)}::1234:5678`],
  'wrong tokens': (i) => [
    `Slashgate-Token: a-wrong-token-${i}`,
    `X-Forwarded-For: 2001:db8:${i.toString(16)}::1234:5678`,
  ],
  'wrong cookies': (i) => [`Cookie: slashgate-token=a.wrong.sealed.cookie.${i}`, 'Sec-Fetch-Site: same-origin'],
};

const only = process.argv[2] ?? '';
const rows = [['Input', 'CPU ms', 'At ten times the size']];
for (const [name, measure] of Object.entries(INPUTS).filter(([name]) => name.includes(only))) {
  const [small, large] = await measure();
  rows.push([name, short(small), short(large)]);
  judge(`${name}: ${short(small)} and ${short(large)} ms`, large < NEGLIGIBLE_MS || large < MAX_RATIO * small);
}
table(rows);

nextReply = reply([]);
for (const [name, fieldsOf] of Object.entries(REMEMBERED).filter(([name]) => name.includes(only))) {
  const before = await heapMiB(shared);
  for (let i = 0; i < 4000; i++) {
    const text = request([...fieldsOf(i), `X-Filler: ${'x'.repeat(16_000)}`]);
    await send(shared, name.startsWith('wrong') ? text.replace('Slashgate-Token: secret\r\n', '') : text);
  }
  const growth = (await heapMiB(shared)) - before;
  judge(`4,000 ${name}: the heap grew by ${short(growth)} MiB`, growth < FLAT_MiB);
}
process.exit();
