// The same pod on the real kubelet and on slashgate. What docs/probes.md says of the kubelet rests on this.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { after, test } from 'node:test';
import { launch } from '../../support/cli.js';
import { Namespace, podTemplate } from '../../support/lab.js';
import { rig, service } from '../../support/rig.js';
import { closedPort, until } from '../../support/wire.js';

const space = await Namespace.create('kubelet');
after(() => space.remove());

/** Prints what it receives. It has a container of its own, so that it outlives the restart of the one that is probed. */
function recorder() {
  let [lives, stopped] = [0, false];
  require('node:http')
    .createServer(({ method, url, headers: { host, ...headers } }, reply) => {
      console.log(JSON.stringify({ line: `${method} ${url}`, headers }));
      stopped ||= url === '/preStop';
      if (url === '/stalls') return reply.write('the beginning');
      reply.statusCode = url === '/bad' || (url === '/live' && ++lives > 1 && !stopped) ? 500 : 200;
      reply.end();
    })
    .listen(process.env.PORT, () => console.error('listening'));
}

function manifest(name, containers) {
  const { spec } = podTemplate(name, recorder);
  // A postStart hook holds the later containers back.
  const first = { ...spec.containers[0], name: 'recorder', lifecycle: { postStart: { sleep: { seconds: 4 } } } };
  const { image, imagePullPolicy } = first;
  const ports = [{ containerPort: 8080 }];
  const others = Object.entries(containers).map(([name, more]) => ({ name, image, imagePullPolicy, ports, ...more }));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, labels: { app: name }, annotations: { 'slashgate/restart-command': 'true' } },
    spec: {
      ...spec,
      terminationGracePeriodSeconds: 5,
      containers: [{ ...first, ports: [], readinessProbe: undefined }, ...others],
    },
  };
}

const parsed = (text) => text.split('\n').flatMap((line) => (line.startsWith('{') ? [JSON.parse(line)] : []));

/** Each runs a pod, and gives what the recorder has `received`, and the `events` in the order of their last time. */
const RUNNERS = {
  async kubelet(_, pod) {
    const { name } = pod.metadata;
    await space.apply(pod);
    return {
      received: async () => parsed(await space.kubectl('logs', name, '-c', 'recorder').catch(() => '')),
      async events() {
        const { items } = await space.get('events', `--field-selector=involvedObject.name=${name}`);
        return items.sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion);
      },
    };
  },
  async slashgate(t, pod) {
    const { name } = pod.metadata;
    const port = await closedPort();
    const app = launch(t, [process.execPath, '-e', `(${recorder})()`], { env: { PORT: `${port}` } });
    await app.untilOutput(/listening/);
    const objects = [pod, service(name, { ports: [{ port: 8080 }] })];
    const { gateway } = await rig(t, { objects, endpoint: { [name]: port }, allowExec: true });
    const events = [];
    gateway.on('event', (event) => events.push(event));
    return { received: async () => parsed(app.out), events: async () => events };
  },
};

/** Resolves to what each runner has seen, once `isOver` says so of it. */
function observe(t, pod, isOver) {
  const watch = async ([who, run]) => {
    const { received, events } = await run(t, pod);
    const look = async () => {
      const seen = { received: await received(), events: await events() };
      seen.lines = seen.received.map(({ line }) => line);
      seen.about = (container) => seen.events.filter((event) => event.involvedObject.fieldPath?.includes(container));
      return isOver(seen) && seen;
    };
    return until(`the pod on ${who}`, look, 90_000);
  };
  return Promise.all(Object.entries(RUNNERS).map(watch));
}

const get = (path, more) => ({ httpGet: { path, port: 8080, ...more }, periodSeconds: 1 });
const hook = (...args) => ({ httpGet: get(...args).httpGet });

test('through a liveness failure, the app gets the same requests, and the events have the same order', async (t) => {
  const httpHeaders = [
    { name: 'X-Reason', value: 'test' },
    { name: 'Accept', value: '' },
  ];
  const pod = manifest('fails', {
    app: {
      startupProbe: get('started?a=b#c'),
      readinessProbe: get('/ready', { httpHeaders }),
      livenessProbe: get('/live'),
      lifecycle: { postStart: hook('postStart'), preStop: hook('/preStop', { httpHeaders }) },
    },
  });
  const isOver = ({ lines }) =>
    lines.includes('GET /preStop') && lines.lastIndexOf('GET /live') > lines.indexOf('GET /preStop');
  const [real, ours] = await observe(t, pod, isOver);
  // Readiness runs beside the rest, so it has no place in their order.
  const [start, live] = [['GET /postStart', 'GET /started?a=b'], 'GET /live'];
  for (const { lines, about } of [real, ours]) {
    const ordered = lines.filter((line) => line !== 'GET /ready').slice(0, 10);
    deepEqual(ordered, [...start, live, live, live, live, 'GET /preStop', ...start, live]);
    ok(lines.indexOf('GET /ready') > lines.indexOf('GET /started?a=b'));
    const reasons = about('{app}').map(({ reason }) => reason);
    deepEqual(
      [...new Set(reasons)].filter((reason) => !['Pulled', 'Created'].includes(reason)),
      ['Unhealthy', 'Killing', 'Started'],
    );
  }
  const headersByLine = ({ received }) => Object.fromEntries(received.map(({ line, headers }) => [line, headers]));
  const message = ({ events }, reason) => events.findLast((event) => event.reason === reason).message;
  equal(message(ours, 'Killing'), message(real, 'Killing'));
  equal(message(real, 'Unhealthy'), 'Liveness probe failed: HTTP probe failed with statuscode: 500');
  equal(message(ours, 'Unhealthy'), 'Liveness probe failed (3/3): HTTP probe failed with statuscode: 500');
  const expected = headersByLine(real);
  for (const line of ['GET /postStart', 'GET /preStop']) {
    const { 'accept-encoding': codings, connection, ...others } = expected[line];
    deepEqual([codings, connection], ['gzip', undefined]);
    expected[line] = { ...others, connection: 'close' };
  }
  deepEqual(headersByLine(ours), expected);
});

test('the differences are those that the manual lists', async (t) => {
  const pod = manifest('differs', {
    slashes: { readinessProbe: get('//x/y') },
    dots: { readinessProbe: get('/a/../b') },
    stalls: { readinessProbe: get('/stalls') },
    hook: { lifecycle: { postStart: hook('/bad') } },
  });
  const [real, ours] = await observe(
    t,
    pod,
    ({ lines, about }) => about('stalls').some(({ reason }) => reason === 'Unhealthy') && new Set(lines).size === 4,
  );
  const targets = ({ lines }) => [...new Set(lines)].sort().map((line) => line.slice(4));
  const warnings = ({ about }, container) => [
    ...new Set(about(container).flatMap(({ type, message }) => (type === 'Warning' ? [message] : []))),
  ];
  deepEqual(targets(real), ['/a/../b', '/bad', '/stalls', '/y']);
  deepEqual(targets(ours), ['/b', '/bad', '/stalls', '/x/y']);
  match(warnings(real, 'stalls')[0], /^Readiness probe errored .*while reading body/);
  match(warnings(ours, 'stalls')[0], /^Readiness probe failed .*timed out after 1s/);
  deepEqual(warnings(real, 'hook'), []);
  match(warnings(ours, 'hook')[0], /statuscode 500, and counts as completed/);
});

test("the kubelet needs a probe's port, and finds a wrong name only when the probe runs", async (t) => {
  const withPort = (port) => manifest('ports', { app: { readinessProbe: get('/', { port }) } });
  await rejects(RUNNERS.kubelet(t, withPort(undefined)), /missing required field "port"|httpGet.port: Invalid value/);
  const { events } = await RUNNERS.kubelet(t, withPort('nope'));
  await until(
    'the event',
    async () => (await events()).some(({ message }) => /probe errored.*nope/.test(message)),
    90_000,
  );
  await rejects(RUNNERS.slashgate(t, withPort('nope')), /no port named "nope"/);
});
