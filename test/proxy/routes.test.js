import { deepEqual, equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { list, NS, P, pod, replaceFile, rig, service } from '../support/rig.js';
import { Backend, closedPort, hasIpv6, KINDS } from '../support/wire.js';

async function world(t) {
  const backend = await Backend.start(t);
  const ports = [
    { name: 'http', port: 80, targetPort: 'app' },
    { name: 'metrics', port: 81, targetPort: backend.port },
  ];
  const objects = [
    service(),
    pod('web-0', backend.port),
    service('multi', { selector: { app: 'web' }, ports }),
    service('empty'),
    service('down'),
    pod('down-0', await closedPort(), {}, { app: 'down' }),
  ];
  return rig(t, { objects, backend });
}

for (const [kind, headers, success] of KINDS) {
  test(`${kind}: every spelling of a route reaches the backend`, async (t) => {
    const g = await world(t);
    const ids = ['web', 'web:', 'web:80', 'web%3ahttp', 'http:web:', 'http:web:http', 'multi:metrics', 'multi:81'].map(
      (id) => `services/${id}`,
    );
    for (const id of [...ids, 'pods/web-0', 'pods/web-0:app', `pods/http:web-0:${g.backend.port}`]) {
      for (const prefix of [
        `${NS}/${id}/proxy`,
        `/api/v1${NS}/${id}/proxy`,
        `/api/v1/proxy${NS}/${id}`,
        `/proxy${NS}/${id}`,
      ]) {
        const { status, seen } = await g.send(`${prefix}/x`, { headers });
        deepEqual([status, seen.target, seen.get('x-forwarded-prefix')], [success, '/x', prefix]);
      }
    }
  });

  test(`${kind}: an error is a Status with the cause and the fix`, async (t) => {
    const g = await world(t);
    for (const [id, code, reason, message] of [
      ['services/nope', 404, 'NotFound', /^services "nope" not found in namespace "default"; GET \//],
      ['services/__proto__', 404, 'NotFound', /^services "__proto__" not found/],
      ['pods/nope', 404, 'NotFound', /^pods "nope" not found/],
      ['services/ftp:web:80', 400, 'BadRequest', /^invalid service request "ftp:web:80": write NAME/],
      [
        'services/web:8080',
        503,
        'ServiceUnavailable',
        /^no service port 8080 found for service "web": its ports are http \(80\)/,
      ],
      [
        'services/multi',
        503,
        'ServiceUnavailable',
        /^no endpoints available for service "multi": .*metrics \(81\); name one, as in multi:http/,
      ],
      [
        'services/empty',
        503,
        'ServiceUnavailable',
        /^no endpoints available for service "empty": no pod .* matches its selector "app=empty"/,
      ],
      [
        'services/down',
        503,
        'ServiceUnavailable',
        /^error trying to reach service: .*127.0.0.1:\d+: connection refused; is the backend running/,
      ],
      ['pods/web-0:22', 403, 'Forbidden', /does not declare port "22"; its ports are app/],
    ]) {
      const reply = await g.send(`${NS}/${id}/proxy/x`, { headers });
      const status = reply.json();
      deepEqual(
        [reply.status, reply.get('content-type'), status.kind, status.code, status.reason],
        [code, 'application/json', 'Status', code, reason],
      );
      match(status.message, message);
    }
  });

  test(`${kind}: IPv6 backends, and localhost on either family`, { skip: !hasIpv6 }, async (t) => {
    const [four, six] = [await Backend.start(t), await Backend.start(t, { host: '::1', port: await closedPort() })];
    const g = await rig(t, {
      service: [`six=${six.url}`, `a=http://localhost:${four.port}`, `b=http://localhost:${six.port}`],
    });
    for (const name of ['six', 'a', 'b'])
      equal((await g.send(`${NS}/services/${name}/proxy/`, { headers })).status, success);
    deepEqual([four.seen.length, six.seen.length], [1, 2]);
  });
}

test('a GET or HEAD of the bare prefix is redirected; anything else goes to /', async (t) => {
  const g = await rig(t);
  for (const method of ['GET', 'HEAD']) {
    const reply = await g.send(`${P}?a=1`, { method });
    deepEqual([reply.status, reply.get('location')], [301, `${P}/?a=1`]);
  }
  equal((await g.send(`${P}?a=1`, { method: 'POST' })).seen.line, 'POST /?a=1 HTTP/1.1');
});

test('requests take turns among the endpoints, on pooled connections', async (t) => {
  const backends = [await Backend.start(t), await Backend.start(t), await Backend.start(t)];
  const g = await rig(t, { service: `web=${backends.map(({ url }) => url)}` });
  for (let i = 0; i < 12; i++) await g.send(`${P}/`);
  deepEqual(
    backends.map(({ seen, peers }) => [seen.length, peers.length]),
    [
      [4, 1],
      [4, 1],
      [4, 1],
    ],
  );
});

test('the gateway never dials its own listeners', async (t) => {
  const g = await rig(t, { objects: [] });
  const ports = [g.port, Number(new URL(g.adminUrl).port)];
  for (const address of ['127.0.0.1', 'localhost', '0.0.0.0', '::ffff:127.0.0.1']) {
    for (const port of ports) {
      replaceFile(g.file, list([service(), pod('web-0', port, {}, { address })]));
      await g.gateway.reload();
      for (const path of [`${P}/healthz`, `${NS}/pods/web-0/probe/healthz`]) {
        const reply = await g.send(path);
        equal(reply.status, 503);
        match(reply.body, /this gateway's own listener/);
      }
    }
  }
});

test("the gateway's own routes answer on both listeners", async (t) => {
  const g = await rig(t);
  for (const base of [g.url, g.adminUrl]) {
    for (const path of ['/healthz', '/livez', '/readyz']) equal(await (await fetch(base + path)).text(), 'ok');
    match((await (await fetch(`${base}/version`)).json()).gitVersion, /^v\d+\.\d+\.\d+$/);
    for (const path of ['/nope', '/probe', '/%ff']) equal((await (await fetch(base + path)).json()).reason, 'NotFound');
  }
  const { services } = await (await fetch(g.url)).json();
  ok((await fetch(services[0].ports[0].url)).ok);
  equal((await g.send('*', { method: 'OPTIONS' })).status, 200);
  equal((await g.send('localhost:1', { method: 'CONNECT' })).status, 405);
});
