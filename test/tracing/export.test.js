// The variables, and the way of spans to a collector.
import { deepEqual, doesNotMatch, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { readTraceSettings } from '../../dist/tracing/settings.js';
import { authority } from '../support/certificates.js';
import { run, serve } from '../support/cli.js';
import { Collector, withEnv } from '../support/collector.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { P, rig, tempFile } from '../support/rig.js';
import { Backend, closedPort, until } from '../support/wire.js';

const lossesIn = (g) => g.logs.filter(({ reason }) => reason === 'SpansLost').map(({ message }) => message);

test('the variables choose the URL, the encoding, headers, certificates and the resource', async (t) => {
  const issuer = await authority();
  const [server, client] = [await issuer.issue(['127.0.0.1']), await issuer.issue(['gateway'])];
  const collector = await Collector.start(t, { ...server, ca: issuer.cert, requestCert: true });
  const env = {
    ...collector.env,
    OTEL_EXPORTER_OTLP_ENDPOINT: `${collector.url}/base/`,
    OTEL_EXPORTER_OTLP_CERTIFICATE: tempFile(t, 'ca.crt', issuer.cert),
    OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: tempFile(t, 'tls.crt', client.cert),
    OTEL_EXPORTER_OTLP_TRACES_CLIENT_KEY: tempFile(t, 'tls.key', client.key),
    OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Basic%20YQ==, tenant=all',
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'tenant=traces',
    OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip',
    OTEL_RESOURCE_ATTRIBUTES: 'service.name=edge,team=a%2Cb',
  };
  const json = {
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${collector.url}/exact`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: 'http/json',
    OTEL_SERVICE_NAME: 'named',
  };
  for (const [more, path, type, name] of [
    [{}, '/base/v1/traces', 'application/x-protobuf', 'edge'],
    [json, '/exact', 'application/json', 'named'],
  ]) {
    const g = await withEnv({ ...env, ...more }, () => rig(t));
    await g.send(`${P}/${name}`);
    const { resource } = await collector.untilRequest(`${P}/${name}`);
    await g.gateway.close();
    const { url, headers } = collector.posts.at(-1);
    deepEqual(
      [url, headers['content-type'], headers['content-encoding'], headers.authorization, headers.tenant],
      [path, type, 'gzip', 'Basic YQ==', 'traces'],
    );
    deepEqual([resource['service.name'], resource.team], [name, 'a,b']);
  }
});

test('a variable that cannot be honoured is named in one warning, which shows no secret', (t) => {
  for (const [name, value, staysOn, pattern] of [
    ['EXPORTER_OTLP_ENDPOINT', 'me:secret@collector:4318', false, /begins with http:\/\//],
    ['EXPORTER_OTLP_PROTOCOL', 'grpc', false, /use http\/protobuf.*4318/],
    ['EXPORTER_OTLP_HEADERS', 'a=b,Authorization: secret', false, /entry 2: write it as KEY=VALUE/],
    ['EXPORTER_OTLP_HEADERS', 'a=secret%0A', false, /entry 1 has a character/],
    ['EXPORTER_OTLP_CERTIFICATE', '/no/such/file', false, /no such file/],
    ['EXPORTER_OTLP_CERTIFICATE', tempFile(t, 'ca.crt', 'secret'), false, /not a PEM file/],
    ['EXPORTER_OTLP_CLIENT_KEY', tempFile(t, 'tls.key', '-----BEGIN secret'), false, /both or neither/],
    ['TRACES_EXPORTER', 'zipkin', false, /"zipkin"/],
    ['TRACES_EXPORTER', 'console, otlp', true, /"console"/],
    ['EXPORTER_OTLP_TIMEOUT', '10s', true, /"10s" is not a whole number/],
    ['EXPORTER_OTLP_COMPRESSION', 'zstd', true, /gzip, none/],
    ['TRACES_SAMPLER', 'jaeger_remote', true, /parentbased_always_on/],
    ['TRACES_SAMPLER_ARG', '10%', true, /from 0 to 1/],
    ['PROPAGATORS', 'tracecontext,baggage,b3', true, /"b3"/],
    ['RESOURCE_ATTRIBUTES', 'share=5%', true, /%25/],
    ['BSP_MAX_QUEUE_SIZE', '0', true, /from 1 up/],
    ['SDK_DISABLED', '1', true, /true, false/],
    ['CONFIG_FILE', 'otel.yaml', true, /only variables/],
  ]) {
    const messages = [];
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://127.0.0.1:1', OTEL_TRACES_SAMPLER: 'traceidratio' };
    const settings = readTraceSettings({ ...env, [`OTEL_${name}`]: value }, ({ message }) => messages.push(message));
    deepEqual([settings !== undefined, messages.length], [staysOn, 1], name);
    for (const expected of [pattern, new RegExp(`OTEL_${name}`)]) match(messages[0], expected);
    doesNotMatch(messages[0], /secret/);
  }
});

test('a collector that is away or refuses costs no request, and one line in the log', async (t) => {
  const refusing = await Collector.start(t);
  refusing.answer = (response) => response.writeHead(401).end();
  const away = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://me:secret@127.0.0.1:${await closedPort()}`,
    OTEL_EXPORTER_OTLP_TIMEOUT: '700',
  };
  for (const [env, pattern] of [
    [{}, /^Spans for the collector at http:\/\/127.0.0.1:\d+\/v1\/traces are lost: it answered 401$/],
    [away, /at http:\/\/127.0.0.1:\d+\/v1\/traces are lost: (connection refused|Request timed out)$/],
  ]) {
    const g = await withEnv({ ...refusing.env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1', ...env }, () => rig(t));
    for (let i = 0; i < 5; i++) equal((await g.send(`${P}/`)).status, 200);
    await until('the warning', () => lossesIn(g).length > 0);
    await g.gateway.close();
    match(lossesIn(g).join('\n'), pattern);
    equal(lossesIn(g).length, 1);
  }
});

test('for a slow collector only a queue of spans is kept, and the log says so', async (t) => {
  const collector = await Collector.start(t);
  const env = { ...collector.env, OTEL_BSP_MAX_QUEUE_SIZE: '4', OTEL_EXPORTER_OTLP_TIMEOUT: '30000' };
  const g = await withEnv(env, () => rig(t));
  const held = new Promise((resolve) => (collector.answer = resolve));
  await g.send(`${P}/first`);
  const response = await held;
  for (let i = 0; i < 10; i++) equal((await g.send(`${P}/${i}`)).status, 200);
  collector.answer = undefined;
  response.end();
  await collector.untilRequest(`${P}/1`);
  await g.send(`${P}/later`);
  await collector.untilRequest(`${P}/later`);
  equal(collector.spans.length, 4 + 2);
  match(lossesIn(g).join('\n'), /^[^\n]*too slowly; raise OTEL_BSP_MAX_QUEUE_SIZE[^\n]*$/);
});

test('a program loads the packages only for traces, and ends though its collector never answers', {
  timeout: 60_000,
}, async (t) => {
  const [collector, backend] = [await Collector.start(t), await Backend.start(t)];
  collector.answer = () => {};
  const program = `import { createRequire } from 'node:module';
    import { startGateway } from 'slashgate';
    const logger = { info() {}, warn: (_, message) => console.log(message), error() {} };
    for (const endpoint of ['', '${collector.url}']) {
      process.env.OTEL_EXPORTER_OTLP_ENDPOINT = endpoint;
      const gateway = await startGateway({ service: 'web=${backend.url}', listen: '0', logger });
      await (await fetch(gateway.services()[0].ports[0].url)).text();
      console.log(Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes('@opentelemetry')));
      await gateway.close();
    }`;
  const env = { OTEL_EXPORTER_OTLP_TIMEOUT: '3600000', OTEL_BSP_EXPORT_TIMEOUT: '3600000' };
  const { code, out, err } = await run(t, [process.execPath, '--input-type=module', '-e', program], { env });
  match(`${code} ${out}${err}`, /^0 false\ntrue\nSpans .* did not take the last ones within 3 s\n$/);
});

test('workers send their last spans at a shutdown, and a bad variable is warned of once', async (t) => {
  const [collector, backend] = [await Collector.start(t), await Backend.start(t)];
  const env = { ...collector.env, OTEL_BSP_SCHEDULE_DELAY: '3600000', OTEL_PROPAGATORS: 'tracecontext,b3' };
  const g = await serve(t, ['--workers=2', '--access-log', '--shutdown-timeout=0', `--service=web=${backend.url}`], {
    env,
  });
  for (let i = 0; i < 4; i++) (await g.send(`${P}/${i}`)).client.socket.destroy();
  backend.answer = () => {};
  g.open(`${P}/cut-off`);
  await backend.untilHit('/cut-off');
  equal(collector.spans.length, 0);
  g.child.kill('SIGTERM');
  equal(await g.child.ended, 0);
  for (let i = 0; i < 4; i++) {
    const { traceId, attempts } = await collector.untilRequest(`${P}/${i}`);
    equal(attempts.length, 1);
    ok(g.child.err.includes(`"traceId":"${traceId}"`));
  }
  equal((await collector.untilRequest(`${P}/cut-off`)).attributes['slashgate.incomplete'], true);
  equal(g.child.err.match(/BadTraceSetting/g).length, 1);
});

test('`proxy` traces requests for a service and for the API', async (t) => {
  const [collector, backend, cluster] = [await Collector.start(t), await Backend.start(t), await FakeCluster.start(t)];
  cluster.deploy('web', [backend.port]);
  const g = await withEnv(collector.env, () => cluster.proxy(t, [], backend));
  const { seen } = await g.send(`/api/v1${P}/a`);
  const request = await collector.untilRequest(`/api/v1${P}/a`);
  equal(request.name, 'GET /namespaces/default/services/web/proxy/{path}');
  equal(seen.get('traceparent'), `00-${request.traceId}-${request.attempts.at(-1).id}-01`);
  await g.send('/version?a');
  const { name, attempts } = await collector.untilRequest('/version');
  deepEqual([name, attempts[0].attributes['url.full']], ['GET', `https://${cluster.host}/version`]);
  ok(cluster.seen.at(-1).rawHeaders.some((value) => value.includes(attempts[0].id)));
});
