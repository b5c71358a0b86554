import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { WebSocket } from 'ws';
import { drive, FREE_PORTS, launch, MAIN, serve, slashgate, slashgateHere } from '../support/cli.js';
import { list, NS, P, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, KINDS, response, until } from '../support/wire.js';

test('serve prints URLs that work, and logs JSON lines without queries', async (t) => {
  const backend = await Backend.start(t, {
    answer: (peer, { target }) => (target === '/' ? response('200 OK') : void peer.socket.destroy()),
  });
  const g = await serve(t, ['--service', `web=${backend.url}`]);
  const [, url] = /default\/web +(\S+)/.exec(g.child.out);
  deepEqual([(await fetch(url)).status, (await fetch(`${url}x?token=secret`)).status], [200, 503]);
  await g.child.untilOutput(/BackendFailed.*\n/);
  for (const line of g.child.err.trim().split('\n')) ok(JSON.parse(line).msg);
  ok(!g.child.err.includes('secret'));
});

test('--service takes a port alone, and -p is short for --listen', async (t) => {
  const backend = await Backend.start(t);
  const g = await serve(t, ['--listen', 'nonsense', '-p', '0', '--service', `web=${backend.port}`]);
  equal((await g.send(`${P}/`)).body, 'ok');
  match(
    (await slashgateHere(t, ['check', '--service', 'web=3000,3001'])).out,
    /http:3000 +localhost:3000,localhost:3001/,
  );
  match((await slashgateHere(t, ['check', '--service', 'web=70000'])).err, /"web=70000": .* no valid host and port/);
});

test("serve's help begins with the common flags, and ends with examples", async (t) => {
  const { out } = await slashgate(t, ['serve', '--help']);
  const sections = out.trim().split('\n\n');
  match(sections[2], /^Common:\n {2}--service .* -f, --filename .* --cluster .* -p, --listen /s);
  match(sections.at(-1), /^Examples:/);
});

test('each flag has a variable, and the flag outranks it', async (t) => {
  const backend = await Backend.start(t);
  const env = {
    SLASHGATE_SERVICE: `a=${backend.url}, ${backend.url}\n b=${backend.url}`,
    SLASHGATE_LISTEN: 'nonsense',
    SLASHGATE_ADMIN_READ_ONLY: 'false',
  };
  const g = await serve(t, ['--allow-exec=true'], { env });
  deepEqual(
    (await g.admin('/api/v1/services')).items.map(({ metadata }) => metadata.name),
    ['a', 'b'],
  );
  equal((await g.admin(`/api/v1${NS}/pods/x/drain`, { method: 'POST' })).code, 404);
});

test('a taken port or a bad flag is one clear line', async (t) => {
  const taken = await Backend.start(t);
  const web = ['serve', '--service', `web=${taken.url}`, ...FREE_PORTS];
  const refusals = [
    [
      [...web, '--listen', taken.address],
      /cannot listen on 127.0.0.1:\d+: the address is already in use. Choose another with --listen$/,
    ],
    [[...web, '--admin-listen', taken.address], /already in use. Choose another with --admin-listen$/],
    [[...web, '--admin-listen', '0.0.0.0:0'], /beyond loopback.*--admin-token-file or --admin-read-only/],
    [[...web, '--shutdown-delay', '5'], /--shutdown-delay: "5" is not a duration such as/],
    [[...web, '--lisen', '80'], /unknown option '--lisen' \(Did you mean --listen\?\)/],
    [[...web, '--set', 'wbe:rewrite=none'], /there is no service "default\/wbe", only default\/web/],
    [[...web, '--set', 'request-headers=X-Key: secret'], /^error: --set "request-headers=…": write /],
    [['serve'], /nothing to serve/],
    [['serv'], /unknown command 'serv' \(Did you mean serve\?\)/],
    [['get', 'pods', '--server', 'http://127.0.0.1:1'], /cannot reach .* --server names its admin listener/],
  ];
  for (const [args, pattern] of refusals) {
    const { code, err } = await slashgate(t, args);
    deepEqual([code, err.split('\n').length], [1, 2], err);
    match(err.trim(), pattern);
  }
});

test('check exits with 0 and the routes, or with 1 and the faults', async (t) => {
  const good = await slashgate(t, ['check', '-f', '-'], {
    input: list([service(), pod('web-0', 3000), service('lonely')]),
  });
  equal(good.code, 0);
  match(good.out, /default +web +http:80 +127.0.0.1:3000\n.*ok: 2 services, 1 pod\n$/s);
  match(good.err, /^warning: service default\/lonely: no pod/);
  const bad = await slashgate(t, [
    'check',
    '-f',
    tempFile(t, 'bad.yaml', 'kind: Service\nmetadata: {name: "\\e[31m"}\n'),
  ]);
  equal(bad.code, 1);
  match(bad.err, /^error: .*bad.yaml:2: metadata.name: .*\nerror: .*bad.yaml:1: spec: is required/);
  ok(!bad.err.includes('\x1b'));
});

test('the demo has an echo, a WebSocket echo, a page, and a pod that fails and recovers', async (t) => {
  const g = await serve(t, [], { command: 'demo' });
  await g.child.untilOutput(/Ctrl-C/);
  equal((await g.send(`${NS}/services/echo:http/proxy//hello?x=1`)).json().target, '/hello?x=1');
  match((await g.send(`${NS}/services/page/proxy/`)).body, /Hello through slashgate/);
  const socket = new WebSocket(/node 'examples\/websocket.js' (\S+)/.exec(g.child.out)[1]);
  socket.on('open', () => socket.send('hi'));
  equal(`${(await once(socket, 'message'))[0]}`, 'hi');
  socket.terminate();
  await fetch(/-X POST (\S+fail)/.exec(g.child.out)[1], { method: 'POST' });
  match(
    (await g.untilStatus(`${NS}/services/flaky/proxy/`, 503)).json().message,
    /probe failed \(\d\/\d\): HTTP probe failed with statuscode: 500/,
  );
  await fetch(/-X POST (\S+recover)/.exec(g.child.out)[1], { method: 'POST' });
  await g.untilStatus(`${NS}/services/flaky/proxy/`, 200);
});

test('get and describe read a running gateway, laid out as kubectl does', async (t) => {
  const backend = await Backend.start(t, { answer: response('500 Oops') });
  const probes = {
    readinessProbe: { httpGet: { path: 'healthz?key=secret' } },
    livenessProbe: { tcpSocket: { host: 'localhost' } },
  };
  const g = await rig(t, { objects: [service(), pod('web-0', backend.port, probes)] });
  await g.untilEvent('Unhealthy');
  const out = async (...args) => (await slashgateHere(t, [...args, '--server', g.adminUrl])).out;
  match(
    await out('get', 'svc'),
    /^NAMESPACE {3}NAME {3}PORT\(S\) {3}READY {3}ENDPOINTS\ndefault {5}web {4}http:80 {3}0\/1 {5}<none>\n$/,
  );
  match(await out('get', 'pods'), /web-0 +0\/1 +Starting +0 +127.0.0.1 +Readiness probe failed/);
  match(await out('get', 'events'), /Warning +Unhealthy +pod\/web-0 +Readiness probe failed \(1\/3, will be ignored\)/);
  equal(JSON.parse(await out('get', 'pod/web-0', '-o', 'json')).containers[0].probes.length, 2);
  const described = await out('describe', 'pod', 'web-0');
  ok(
    described.includes(`tcp-socket localhost:${backend.port} delay=0s timeout=1s period=10s #success=1 #failure=3`),
    described,
  );
  ok(described.includes(`http-get http://:${backend.port}/healthz delay=0s`));
  match(described, /Events:\n {2}Type +Reason +Age +From +Message\n {2}----/);
  match(await out('describe', 'service', 'web'), /Endpoints: +127.0.0.1:\d+ \(web-0\) not ready: Readiness probe/);
  match((await slashgate(t, ['describe', 'pod', 'nope', '-s', g.adminUrl])).err, /^error: pods "nope" not found/);
  match((await slashgateHere(t, ['get', 'pods', '-s', g.url])).err, /is not a gateway's admin listener/);
});

test('get --watch goes on printing changes', async (t) => {
  const g = await rig(t, { objects: [service(), pod('web-0', 1, { readinessProbe: { exec: { command: ['x'] } } })] });
  const watch = (...args) => launch(t, [process.execPath, MAIN, 'get', ...args, '--watch', '--server', g.adminUrl]);
  const [pods, events] = [watch('pods'), watch('events', '-o', 'json')];
  await Promise.all([pods.untilOutput(/web-0 +1\/1/), events.untilOutput(/--allow-exec/)]);
  await g.admin(`/api/v1${NS}/pods/web-0/drain`, { method: 'POST' });
  await Promise.all([
    pods.untilOutput(/web-0 +0\/1 +Draining/),
    until('the event', () => /"Draining".*\n/.test(events.out)),
  ]);
  equal(JSON.parse(events.out.trim().split('\n').at(-1)).involvedObject.name, 'web-0');
});

test('the http-proxy example gives requests and upgrades the same target', async (t) => {
  const backend = await Backend.start(t);
  const child = launch(t, [process.execPath, 'examples/http-proxy.js', '0', `web=${backend.url}`]);
  child.out += 'metrics: none/\n';
  const g = await drive(t, child, { backend });
  for (const [, headers, success] of KINDS) {
    const reply = await g.send(`${P}//a/../b//c?next=//d`, { headers });
    deepEqual([reply.status, reply.seen.line], [success, 'GET /b//c?next=//d HTTP/1.1']);
    equal((await g.send(`${P}/%zz`, { headers })).status, 400);
  }
});

test('explain shows the route and the request line, and with manifests the endpoints and settings', async (t) => {
  const file = tempFile(
    t,
    'm.json',
    list([service('web', {}, { 'slashgate/keep-prefix': 'true' }), pod('web-0', 3000)]),
  );
  for (const [args, pattern, code = 0] of [
    [
      [`http://localhost:8080/api/v1${P}//a/../test?é#x`],
      /Name: +web\nPort: +http\n.*Backend gets: +GET \/test\?%C3%A9 HTTP\/1.1\n$/s,
    ],
    [['web.default.localhost:8080/test'], /own hostname.*GET \/test HTTP/s],
    [['test'], /none.*GET \/test HTTP/s],
    [
      [`${P}/x`, '-f', file],
      /GET \/namespaces\S+proxy\/x HTTP.*Endpoint: +127.0.0.1:3000\nSetting: +keep-prefix=true/s,
    ],
    [[`${NS}/services/nope/proxy/`, '-f', file], /would answer 404 services "nope" not found/, 1],
    [[`${P}/%zz`], /would answer 400 invalid URL escape/, 1],
  ]) {
    const result = await slashgateHere(t, ['explain', ...args]);
    match(result.out + result.err, pattern);
    equal(result.code, code);
  }
});

test('every command has help with examples, and there is a version', async (t) => {
  const commands = ['serve', 'demo', 'check', 'explain', 'get', 'describe'];
  for (const { out } of await Promise.all(commands.map((command) => slashgate(t, [command, '--help']))))
    match(out, /\nExamples:\n {2}\S/);
  for (const args of [['--version'], ['serve', '--version'], ['get', 'pods', '-v']])
    match((await slashgate(t, args)).out, /^\d+\.\d+\.\d+\n$/);
});

test("explain reads the official clients' paths as the gateway does", async (t) => {
  const url = '/api/v1/namespaces/default/services/web/proxy/%2Fapi%2Fhealth';
  match((await slashgate(t, ['explain', url])).out, /GET \/api\/health HTTP/);
  match((await slashgateHere(t, ['explain', url, '--api-client-paths=false'])).out, /GET \/%2Fapi%2Fhealth HTTP/);
});
