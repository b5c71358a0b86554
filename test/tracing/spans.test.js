import { deepEqual, doesNotMatch, equal, match, notEqual, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { context, ROOT_CONTEXT, trace } from '@opentelemetry/api';
import { Collector, withEnv } from '../support/collector.js';
import { grpcBackend, grpcClient, http2Backend } from '../support/http2.js';
import { mountedRig } from '../support/mounted.js';
import { PROTOCOLS } from '../support/protocols.js';
import { NS, P, pod, rig } from '../support/rig.js';
import { Backend, closedPort, response, responseHead, until } from '../support/wire.js';

const [TRACE, CALLER] = ['0af7651916cd43dd8448eb211c80319c', 'b7ad6b7169203331'];
const PARENT = `traceparent: 00-${TRACE}-${CALLER}-01`;
const ROUTE = `${NS}/services/web/proxy/{path}`;

async function traced(t, options, env, start = rig) {
  const collector = await Collector.start(t);
  const g = await withEnv({ ...collector.env, ...env }, () => start(t, options));
  return Object.assign(g, { collector });
}

const outcomeOf = ({ failed, attributes }) => [
  attributes['http.response.status_code'],
  failed,
  attributes['error.type'],
];

test("a failover is one request with two attempts, inside the caller's trace", async (t) => {
  const [backend, dead] = [await Backend.start(t), await closedPort()];
  const g = await traced(t, { service: `web=http://127.0.0.1:${dead},${backend.url}`, backend, accessLog: true });
  const headers = [PARENT, 'tracestate: a=1', 'tracestate: b=2', 'User-Agent: test/1'];
  let turn = 0;
  const { request, seen } = await until('a request that meets the dead endpoint first', async () => {
    const { seen } = await g.send(`${P}/cart/${++turn}`, { headers });
    const request = await g.collector.untilRequest(`${P}/cart/${turn}`);
    return request.attempts.length > 1 && { request, seen };
  });
  const [first, second, ...more] = request.attempts;
  deepEqual([request.name, request.kind, request.parent, request.failed], [`GET ${ROUTE}`, 'SERVER', CALLER, false]);
  deepEqual(request.attributes, {
    'http.request.method': 'GET',
    'http.route': ROUTE,
    'http.response.status_code': 200,
    'url.scheme': 'http',
    'url.path': `${P}/cart/${turn}`,
    'server.address': 'localhost',
    'server.port': g.port,
    'client.address': '127.0.0.1',
    'network.peer.address': '127.0.0.1',
    'network.protocol.version': '1.1',
    'user_agent.original': 'test/1',
    'slashgate.namespace': 'default',
    'slashgate.service': 'web',
  });
  const at = (port) => ({
    'http.request.method': 'GET',
    'url.full': `http://127.0.0.1:${port}/cart/${turn}`,
    'server.address': '127.0.0.1',
    'server.port': port,
    'network.peer.address': '127.0.0.1',
    'network.peer.port': port,
    'network.protocol.version': '1.1',
  });
  deepEqual(first.attributes, { ...at(dead), 'error.type': 'ECONNREFUSED' });
  deepEqual(second.attributes, {
    ...at(backend.port),
    'http.request.resend_count': 1,
    'http.response.status_code': 200,
  });
  deepEqual(
    [first.name, first.kind, first.failed, second.kind, second.failed],
    ['GET', 'CLIENT', true, 'CLIENT', false],
  );
  match(first.message, /connection refused/);
  deepEqual([more, request.traceId, first.traceId, second.traceId], [[], TRACE, TRACE, TRACE]);
  const times = [request.start, first.start, first.end, second.start, second.end, request.end];
  deepEqual(
    times,
    times.toSorted((a, b) => Number(a - b)),
  );
  deepEqual([seen.all('traceparent'), seen.all('tracestate')], [[`00-${TRACE}-${second.id}-01`], ['a=1,b=2']]);
  equal(request.resource['service.name'], 'slashgate');
  equal(g.logs.findLast(({ message }) => message === 'request').traceId, TRACE);
  deepEqual([...new Set((await g.admin('/api/v1/requests')).items.map(({ traceId }) => traceId))], [TRACE]);
});

test('each protocol has its spans, which hold no query or credential', async (t) => {
  const g = await traced(t);
  const headers = ['Authorization: Basic secret', 'Cookie: a=secret', 'Referer: http://x/?secret'];
  for (const [index, { name, send, success }] of PROTOCOLS.entries()) {
    const { seen } = await send(t, g, `${P}/${index}?token=secret`, { headers });
    const request = await g.collector.untilRequest(`${P}/${index}`);
    deepEqual([request, ...request.attempts].map(outcomeOf), Array(2).fill([success, false, undefined]), name);
    deepEqual(
      [request.parent, seen.get('traceparent')],
      [undefined, `00-${request.traceId}-${request.attempts[0].id}-01`],
    );
    equal(request.attributes['network.protocol.version'], name === 'HTTP/2' ? '2' : '1.1');
  }
  g.connect().write(`GET ${P}/old HTTP/1.0\r\n\r\n`);
  equal((await g.collector.untilRequest(`${P}/old`)).attributes['network.protocol.version'], '1.0');
  await g.send(`${P}/host`, { host: 'me:secret@localhost' });
  await g.collector.untilRequest(`${P}/host`);
  await g.send(`${P}/broken?secret`, { answer: 'nonsense\r\n\r\n' });
  await g.collector.untilRequest(`${P}/broken`);
  for (const { body } of g.collector.posts) doesNotMatch(body.toString('latin1'), /secret/);
});

test('a status is an error as the conventions say, and so is a reply that breaks off', async (t) => {
  const g = await traced(t);
  const outcomes = async (path) => {
    const request = await g.collector.untilRequest(P + path);
    return [request, ...request.attempts].map(outcomeOf);
  };
  await g.send(`${P}/404`, { answer: response('404 Not Found') });
  deepEqual(await outcomes('/404'), [
    [404, false, undefined],
    [404, true, '404'],
  ]);
  await g.send(`${P}/500`, { answer: response('500 Oops') });
  deepEqual(await outcomes('/500'), [
    [500, true, '500'],
    [500, true, '500'],
  ]);
  await g.send(`${P}/cut`, { answer: ({ socket }) => socket.end(responseHead('200 OK', ['Content-Length: 9'])) });
  const [request, attempt] = await outcomes('/cut');
  deepEqual([request, attempt.slice(0, 2)], [attempt, [200, true]]);

  const client = g.open(`${P}/left`, { answer: responseHead('200 OK', ['Transfer-Encoding: chunked']) });
  await until('the head', () => client.reply());
  client.socket.resetAndDestroy();
  deepEqual(await outcomes('/left'), Array(2).fill([200, false, undefined]));
  const impatient = g.open(`${P}/early`, { answer: () => {} });
  await g.backend.untilHit('/early');
  impatient.socket.resetAndDestroy();
  deepEqual(
    (await outcomes('/early')).map(([status]) => status),
    [undefined, undefined],
  );
});

test("a refusal has a span, and nothing that a client makes up is in a span's name", async (t) => {
  const g = await traced(t);
  for (const [path, options, name, status, attempts] of [
    [`/namespaces/x/services/y/proxy/1`, {}, 'GET /namespaces/{namespace}/services/{service}/proxy/{path}', 404, 0],
    [`${P}/2`, { headers: ['Expect: more'] }, 'GET', 417, 0],
    ['/healthz', {}, 'GET', 200, 0],
    [`${P}/3`, { method: 'BREW' }, `HTTP ${ROUTE}`, 200, 1],
    ['/4', { host: 'web.default.localhost' }, `GET ${ROUTE}`, 200, 1],
  ]) {
    await g.send(path, options);
    const request = await g.collector.untilRequest(path);
    deepEqual(
      [request.name, outcomeOf(request), request.attempts.length],
      [name, [status, false, undefined], attempts],
    );
  }
  const { attributes, attempts } = await g.collector.untilRequest(`${P}/3`);
  deepEqual(
    [attributes['http.request.method'], attributes['http.request.method_original'], attempts[0].name],
    ['_OTHER', 'BREW', 'HTTP'],
  );
});

test("a gRPC call has its status, and fails only by a server's error", async (t) => {
  const failing = await http2Backend(t, (stream) => {
    stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '14' })).end();
  });
  for (const [url, text, code, errorType] of [
    [await grpcBackend(t), 'hello', 0, undefined],
    [await grpcBackend(t), 'fail', 5, undefined],
    [failing.url, 'hello', 14, 'grpc_14'],
  ]) {
    const g = await traced(t, { service: `web=${url}` });
    await new Promise((resolve) => grpcClient(t, g).Say({ text }, resolve));
    const request = await g.collector.untilRequest('/test.Echo/Say');
    for (const span of [request, request.attempts[0]])
      deepEqual([...outcomeOf(span), span.attributes['rpc.grpc.status_code']], [200, code === 14, errorType, code]);
  }
  match(failing.seen[0].headers.traceparent, /^00-[\da-f]{32}-[\da-f]{16}-01$/);
});

test("a pod's name stays out of the span's name, and a request that the idle timeout ends has failed", async (t) => {
  const backend = await Backend.start(t, { answer: () => {} });
  const g = await traced(t, { objects: [pod('web-0', backend.port)], idleTimeout: '50ms' });
  const path = `${NS}/pods/web-0/proxy/`;
  // The same timeout may close a connection before its request has been read.
  const { name, attributes } = await until('a request to be read', async () => {
    await g.open(path).untilClosed();
    return backend.seen.length > 0 && g.collector.untilRequest(path);
  });
  deepEqual([attributes['slashgate.pod'], attributes['error.type']], ['web-0', 'idle_timeout']);
  match(name, /^GET \/namespaces\/[^/]+\/pods\/\{pod\}\/proxy\/\{path\}$/);
});

test('a malformed or repeated traceparent begins a new trace, and a later version is read', async (t) => {
  const g = await traced(t);
  const passedOn = async (...values) => {
    const { seen } = await g.send(`${P}/`, {
      headers: [...values.map((value) => `TraceParent: ${value}`), 'tracestate: a=1'],
    });
    match(seen.all('traceparent').join(), /^00-(?!0{32})[\da-f]{32}-[\da-f]{16}-01$/);
    return [seen.get('traceparent').includes(TRACE), seen.get('tracestate')];
  };
  const later = `cc-${TRACE}-${CALLER}-09-more`;
  for (const values of [
    [],
    [''],
    [`ff-${TRACE}-${CALLER}-01`],
    [`00-${TRACE}-${CALLER}-01-more`],
    [`00-${TRACE.toUpperCase()}-${CALLER}-01`],
    [`00-${'0'.repeat(32)}-${CALLER}-01`],
    [`00-${TRACE}-${'0'.repeat(16)}-01`],
    [`00-${TRACE}-${CALLER}-01`, `00-${TRACE}-${CALLER}-01`],
    [later, later],
  ])
    deepEqual(await passedOn(...values), [false, undefined], values.join());
  deepEqual(await passedOn(later), [true, 'a=1']);
  await g.gateway.close();
});

test("the sampler and the caller's choice decide what is recorded, and the trace goes on either way", async (t) => {
  for (const [sampler, ratio, flags, recorded] of [
    ['', '', '00', false],
    ['always_on', '', '00', true],
    ['always_off', '', '01', false],
    ['parentbased_always_off', '', '01', true],
    ['traceidratio', '0', '01', false],
  ]) {
    const g = await traced(t, {}, { OTEL_TRACES_SAMPLER: sampler, OTEL_TRACES_SAMPLER_ARG: ratio });
    const { seen } = await g.send(`${P}/`, { headers: [`traceparent: 00-${TRACE}-${CALLER}-${flags}`] });
    if (recorded) await g.collector.untilRequest(`${P}/`);
    await g.gateway.close();
    match(seen.get('traceparent'), new RegExp(`^00-${TRACE}-.{16}-0${Number(recorded)}$`), sampler);
    equal(g.collector.spans.length, recorded ? 2 : 0, sampler);
  }
});

test("a client's traceparent passes untouched where traces or their propagation are off", async (t) => {
  const headers = ['TraceParent: nonsense', 'tracestate: a=1 , ?'];
  for (const [env, options, spans] of [
    [{ OTEL_EXPORTER_OTLP_ENDPOINT: '' }, {}, 0],
    [{ OTEL_SDK_DISABLED: 'TRUE' }, {}, 0],
    [{ OTEL_TRACES_EXPORTER: 'none' }, {}, 0],
    [{}, { disableTraces: true }, 0],
    [{ OTEL_PROPAGATORS: 'none' }, {}, 2],
  ]) {
    const g = await traced(t, options, env);
    const { seen } = await g.send(`${P}/`, { headers });
    if (spans > 0) await g.collector.untilRequest(`${P}/`);
    await g.gateway.close();
    deepEqual([seen.lines.filter((line) => /^trace/i.test(line)), g.collector.spans.length], [headers, spans]);
  }
});

test('a service whose request-headers remove traceparent gets none', async (t) => {
  const g = await traced(t, { set: 'web:request-headers=-traceparent' });
  equal((await g.send(`${P}/`, { headers: [PARENT] })).seen.get('traceparent'), undefined);
  equal((await g.collector.untilRequest(`${P}/`)).traceId, TRACE);
});

test("gateways in a program register nothing, keep their spans apart, and go below the program's own span", async (t) => {
  const mounted = await traced(t, {}, {}, () => mountedRig(t, 'Express'));
  const other = await traced(t);
  equal(globalThis[Symbol.for('opentelemetry.js.api.1')], undefined);
  await mounted.send(`${P}/alone`, { headers: [PARENT] });
  const alone = await mounted.collector.untilRequest(`${P}/alone`);
  deepEqual([alone.kind, alone.parent], ['SERVER', CALLER]);

  const programs = { traceId: 'a'.repeat(32), spanId: 'b'.repeat(16), traceFlags: 1 };
  const active = trace.setSpanContext(ROOT_CONTEXT, programs);
  ok(context.setGlobalContextManager({ active: () => active, with: (_, run) => run(), disable() {} }));
  t.after(() => context.disable());
  await mounted.send(`${P}/inside`, { headers: [PARENT] });
  const inside = await mounted.collector.untilRequest(`${P}/inside`);
  deepEqual([inside.kind, inside.traceId, inside.parent], ['INTERNAL', programs.traceId, programs.spanId]);
  await mounted.gateway.close();
  await other.send(`${P}/beside`);
  notEqual((await other.collector.untilRequest(`${P}/beside`)).traceId, programs.traceId);
  equal(other.collector.spans.length, 2);
});
