// Several targets at once: all of a service's ports, many services, moved ports, and edits.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import net from 'node:net';
import { test } from 'node:test';
import { parseForward } from '../../dist/forward/arguments.js';
import { Forwards } from '../../dist/forward/forwards.js';
import { forwarding, lineFrom } from '../support/forwarding.js';
import { pod, ScriptedPods, service } from '../support/scripted-pods.js';
import { closedPort, listen, Peer, until } from '../support/wire.js';

function forwardsOf(t, cluster, options) {
  const [lines, notices] = [[], []];
  const forwards = new Forwards({
    access: { kubeconfig: cluster.env.KUBECONFIG },
    addresses: [{ host: '127.0.0.1', optional: false }],
    podTimeoutMs: 60_000,
    onListening: (line) => (line.startsWith('Forwarding') ? lines : notices).push(line),
    onNotice: (line) => notices.push(line),
    ...options,
  });
  t.after(() => forwards.close());
  const connect = (index) => {
    const client = new Peer(net.connect(Number(/:(\d+)/.exec(lines[index])[1]), '127.0.0.1'));
    t.after(() => client.socket.destroy());
    client.write('who\n');
    return client;
  };
  return { lines, notices, connect, apply: (...written) => forwards.apply(written.map(parseForward)) };
}

test("without a port it takes all of a target's TCP ports, and moves one that is taken", async (t) => {
  const [free, taken] = [await closedPort(), await listen(t, net.createServer())];
  const ports = [
    { port: taken, targetPort: 1 },
    { port: free, targetPort: 'http' },
    { port: 53, protocol: 'UDP' },
    { port: 9121, targetPort: 'metrics' },
  ];
  const cluster = await ScriptedPods.start(t, [pod('web-1'), service('web', { ports })]);
  const { apply, lines, notices, connect } = forwardsOf(t, cluster);
  await apply({ target: 'svc/web' });
  match(notices.join(), /^a port of service\/web is left out: .* no port named "metrics"/);
  match(
    lines[0],
    RegExp(`^Forwarding from 127.0.0.1:(?!${taken} )\\d+ -> 1 \\(service/web, port ${taken}; ${taken} is taken\\)$`),
  );
  deepEqual(lines.slice(1), [`Forwarding from 127.0.0.1:${free} -> 8080 (service/web, port ${free})`]);
  deepEqual([await lineFrom(connect(0)), await lineFrom(connect(1))], ['web-1 1 who', 'web-1 8080 who']);
});

test('--all and -l list the services, and ask nothing more until one is used', async (t) => {
  const ports = [{ port: await closedPort(), targetPort: 'http' }];
  const cluster = await ScriptedPods.start(t, [
    ...['a', 'b'].flatMap((app) => [pod(`${app}-1`, { app }), service(app, { ports }, { labels: { app } })]),
    service('manual', { selector: undefined }),
    service('dns', { ports: [{ port: 53, protocol: 'UDP' }] }),
  ]);
  const all = await forwarding(t, ['--all', '--address', '127.0.0.1'], { env: cluster.env, count: 2 });
  deepEqual(cluster.asked, ['list services']);
  match(all.out, /^.*-> http \(service\/a, port \d+\)\n.*\(service\/b, port \d+; \d+ is taken\)\n$/);
  deepEqual([await all.ask(0), await all.ask(1)], ['a-1 8080 who', 'b-1 8080 who']);
  const some = await forwarding(t, ['-l', 'app=b'], { env: cluster.env });
  equal(await some.ask(0), 'b-1 8080 who');
  ok(!some.out.includes('service/a'));
});

test("a target without a pod does not keep the others' ports shut, and its connections wait", async (t) => {
  const cluster = await ScriptedPods.start(t, [service('late'), service('web'), pod('web-1')]);
  const { apply, notices, connect } = forwardsOf(t, cluster, { eager: true });
  await apply({ target: 'svc/late', ports: [':web'] }, { target: 'svc/web', ports: [':80'] });
  deepEqual(notices, ['waiting for service/late: no pod matches "app=late"']);
  const waiting = connect(0);
  equal(await lineFrom(connect(1)), 'web-1 8080 who');
  cluster.set(pod('late-1', { app: 'late' }));
  equal(await lineFrom(waiting), 'late-1 8080 who');
});

test('an edit closes only what is gone, and a wrong one changes nothing', async (t) => {
  const cluster = await ScriptedPods.start(
    t,
    ['a', 'b'].flatMap((app) => [pod(`${app}-1`, { app }), service(app)]),
  );
  const { apply, lines, notices, connect } = forwardsOf(t, cluster);
  const [a, b] = ['a', 'b'].map((name) => ({ target: `svc/${name}`, ports: [':80'] }));
  await apply(a, b);
  deepEqual(cluster.tunnels, []);
  const [toA, toB] = [connect(0), connect(1)];
  await Promise.all([lineFrom(toA), lineFrom(toB)]);
  await rejects(apply({ target: 'svc/c' }, { ...a, namespace: 'shop' }), {
    message: 'service/c: not found in the namespace "default"\nservice/a in shop: not found in the namespace "shop"',
  });
  equal(await lineFrom(connect(1)), 'b-1 8080 who');
  await apply({ ...a, ports: [':web', ':80'] });
  await toB.untilClosed();
  equal((await once(connect(1).socket, 'error'))[0].code, 'ECONNREFUSED');
  equal(lines.length, 3);
  match(notices.join(), /^Closed port \d+ \(service\/b\)$/);
  toA.write('again\n');
  await until('the kept connection to answer', () => toA.text.includes('again'));
  await until("the other targets' watches to end", () => cluster.watchCount === 2);
});

test('each forward keeps to its context when the user switches to another', async (t) => {
  const names = ['prod', 'staging'];
  const clusters = await Promise.all(names.map((name) => ScriptedPods.start(t, [pod(name), service('web')])));
  const use = (current) => {
    const config = {
      'current-context': current,
      clusters: names.map((name, i) => ({ name, cluster: { server: `http://127.0.0.1:${clusters[i].port}` } })),
      contexts: names.map((name) => ({ name, context: { cluster: name } })),
    };
    writeFileSync(clusters[0].env.KUBECONFIG, JSON.stringify(config));
  };
  const { apply, connect } = forwardsOf(t, clusters[0]);
  const own = { target: 'svc/web', ports: [':80'] };
  use('prod');
  await apply(own);
  use('staging');
  await apply(own, { ...own, context: 'staging' }, { ...own, context: 'prod' });
  deepEqual(
    await Promise.all([0, 1, 2].map((i) => lineFrom(connect(i)))),
    ['prod', 'staging', 'prod'].map((name) => `${name} 8080 who`),
  );
});

test("a file's forward opens while its cluster is out of reach, and works once that is back", async (t) => {
  const cluster = await ScriptedPods.start(t, [service('web'), pod('web-1')]);
  const comeBack = cluster.goAway();
  const { apply, notices, connect } = forwardsOf(t, cluster);
  await apply({ target: 'svc/web', ports: [':80'] });
  match(notices.join(), /^waiting for service\/web: .*ECONNREFUSED/);
  comeBack();
  equal(await lineFrom(connect(0)), 'web-1 8080 who');
});
