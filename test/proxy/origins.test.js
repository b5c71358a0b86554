// Where backends' pages may run, and which pages may use a cluster's credentials. test/system/browser/origins.test.js has Chromium's view.
import { deepEqual, equal, match, notEqual, ok } from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { hostnameOrigin, parseHostname, parseServiceHost } from '../../dist/url/hostname.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { connectHttp2 } from '../support/http2.js';
import { HTTP1_HOSTS, mountedRig } from '../support/mounted.js';
import { NS, P, pod, rig, service, tempFile } from '../support/rig.js';
import { Backend, closedPort, response, until } from '../support/wire.js';

const fetchedAs = (destination, site) => [
  'Accept: text/html',
  `Sec-Fetch-Mode: ${destination === 'empty' ? 'cors' : 'navigate'}`,
  `Sec-Fetch-Dest: ${destination}`,
  `Sec-Fetch-Site: ${site}`,
];
const TYPED = fetchedAs('document', 'none');
const FRAME = fetchedAs('iframe', 'same-origin');
const LINK = fetchedAs('document', 'cross-site');
const UPGRADE = ['Connection: Upgrade', 'Upgrade: websocket'];
const ANN = 'Authorization: Bearer the-secret-of-ann';
const API = `/api/v1${P}`;

const isSandboxed = (reply) =>
  reply.all('content-security-policy').some((policy) => /^sandbox\b(?!.*allow-same-origin)/.test(policy));
const signedIn = (t, options) =>
  rig(t, { tokenAuthFile: tempFile(t, 'tokens.csv', 'the-secret-of-ann,ann,1\n'), ...options });
const follow = (g, url, headers) => g.send(url.replace(/^\w+:\/\/[^/]+/, ''), { host: new URL(url).host, headers });

async function clusterWithWeb(t, options) {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port], options);
  return { cluster, backend };
}

async function serveCluster(t, { cluster, backend }, options) {
  const g = await rig(t, { cluster: true, kubeconfig: cluster.kubeconfig, via: 'port-forward', backend, ...options });
  await g.gateway.ready;
  return g;
}

/** Each gateway whose origin holds credentials, with the headers that a user sends there. */
const GUARDED = {
  'sign-in': async (t) => [await signedIn(t), [ANN]],
  'sign-in and workers': async (t) => [await signedIn(t, { workers: 2 }), [ANN]],
  '--cluster': async (t) => [await serveCluster(t, await clusterWithWeb(t)), []],
  async proxy(t) {
    const { cluster, backend } = await clusterWithWeb(t);
    return [await cluster.proxyHere(t, [], backend), []];
  },
  'a mount with a domain': async (t) => [await mountedRig(t, 'Express', { domain: 'localhost' }), []],
};

for (const [name, start] of Object.entries(GUARDED)) {
  test(`${name}: a browser is sent from the prefix to the hostname, and every other reply there is sandboxed`, async (t) => {
    const [g, user] = await start(t);
    const moved = await g.send(`${P}//a/../b?c=1`, { headers: [...user, ...TYPED] });
    deepEqual([moved.status, moved.get('cache-control'), moved.seen], [307, 'no-store', undefined]);
    match(moved.get('location'), new RegExp(`^http://web\\.default\\.(in\\.c-\\w+\\.)?localhost:${g.port}/b\\?c=1$`));
    const there = await follow(g, moved.get('location'), [...user, ...TYPED]);
    deepEqual([there.seen.target, isSandboxed(there)], ['/b?c=1', false]);

    for (const status of ['200 OK', '304 Not Modified', '404 Not Found', '500 Oops']) {
      const answer = response(status, ['Content-Type: image/svg+xml', "Content-Security-Policy: img-src 'self'"]);
      for (const [method, headers] of [
        ['GET', FRAME],
        ['POST', TYPED],
        ['GET', []],
      ]) {
        const reply = await g.send(`${P}/`, { method, headers: [...user, ...headers], answer });
        ok(
          isSandboxed(reply) && reply.all('content-security-policy').includes("img-src 'self'"),
          `${method} ${status}`,
        );
      }
    }
    for (const target of [P, `${NS}/services/none/proxy/`])
      ok(isSandboxed(await g.send(target, { headers: user })), target);
    equal((await g.send(`${P}/`, { headers: [...user, ...UPGRADE] })).status, 101);

    const answer = response('200 OK', ['Clear-Site-Data: "*"', 'NEL: {}', 'Alt-Svc: clear']);
    const count = async (headers) =>
      (await g.send(`${P}/`, { headers, answer })).lines.filter((line) => /^(clear|nel|alt)/i.test(line)).length;
    deepEqual([await count([...user, ...FRAME]), await count(user)], [0, 3]);
  });

  test(`${name}: a service worker under the prefix is replaced, even without a session`, async (t) => {
    const [g, user] = await start(t);
    const headers = ['Service-Worker: script'];
    for (const target of [`${P}/sw.js`, `${NS}/pods/gone/proxy/sw.js`]) {
      const { body, seen } = await g.send(target, { headers });
      deepEqual([body.includes('registration.unregister()'), seen], [true, undefined]);
    }
    equal((await g.send('/sw.js', { host: 'web.default.localhost', headers: [...headers, ...user] })).body, 'ok');
  });
}

test('a gateway with no credentials, and an app that the operator trusts, keep the prefix', async (t) => {
  for (const g of [await rig(t), await signedIn(t, { set: 'web:browse=prefix' })]) {
    for (const headers of [TYPED, ['Service-Worker: script']]) {
      const reply = await g.send(`${P}/`, { headers: [ANN, ...headers] });
      deepEqual([reply.body, isSandboxed(reply)], ['ok', false]);
    }
  }
});

test("no setting of a cluster's, and no edit of a reply's headers, lifts the sandbox", async (t) => {
  const annotations = { 'slashgate/browse': 'prefix', 'slashgate/rewrite': 'none' };
  const g = await serveCluster(t, await clusterWithWeb(t, { annotations }), {
    set: 'web:response-headers=-Content-Security-Policy',
  });
  ok(isSandboxed(await g.send(`${P}/`, { headers: FRAME })));
  await g.untilEvent('InvalidSetting', /browse/);
});

test('where no hostname can serve, the page is sandboxed, and one event and the index say what to do', async (t) => {
  const g = await signedIn(t, { acceptHosts: '^gateway\\.test$' });
  const options = { host: 'gateway.test', headers: [ANN, 'Accept: text/html', 'Upgrade-Insecure-Requests: 1'] };
  for (const path of ['a', 'b']) {
    const reply = await g.send(`${P}/${path}`, options);
    deepEqual([reply.status, isSandboxed(reply)], [200, true]);
  }
  const [event, ...others] = await g.events('PageSandboxed');
  deepEqual([event.count, others], [1, []]);
  for (const text of [event.message, (await g.send('/', options)).body]) match(text, /--domain.*browse=prefix/);

  for (const host of HTTP1_HOSTS) {
    const mounted = await mountedRig(t, host, { mountPath: '/tools' });
    ok(isSandboxed(await mounted.send(`/tools${P}/`, { headers: FRAME })), host);
    await mounted.untilEvent('PageSandboxed', /browse=prefix/);
  }
});

test("the sandbox stands beside the host app's own policy", async (t) => {
  const prepare = (app) =>
    app.use((_, reply, next) => reply.setHeader('Content-Security-Policy', "frame-ancestors 'none'") && next());
  const reply = await (await mountedRig(t, 'Express', { prepare })).send(`${P}/`, {
    answer: response('200 OK', ['Content-Security-Policy: img-src *']),
  });
  deepEqual([isSandboxed(reply), reply.all('content-security-policy')[0]], [true, "frame-ancestors 'none'"]);
});

test('a reply whose sandbox the host app takes off as the head is written is cut, and the host lives', async (t) => {
  const replacePolicy = (_, reply) => {
    const { writeHead } = reply;
    reply.writeHead = (...given) => {
      reply.setHeader('Content-Security-Policy', 'img-src *');
      return writeHead.apply(reply, given);
    };
  };
  const services = { web: (await Backend.start(t)).port, down: await closedPort() };
  const [one, two] = [await mountedRig(t, 'node:http', { services }), await mountedRig(t, 'node:http2', { services })];
  for (const g of [one, two]) g.gateway.server.prependListener('request', replacePolicy);
  for (const name of ['web', 'down', 'none']) {
    const path = `${NS}/services/${name}/proxy/`;
    const client = one.open(path);
    await client.untilClosed();
    equal(client.text, '');
    const stream = connectHttp2(t, two)
      .request({ ':path': path })
      .on('error', () => {});
    let body = '';
    await new Promise((closed) => stream.on('data', (data) => (body += data)).on('close', closed));
    equal(body, '');
  }
});

test('pods, and schemes that a URL names, have hostnames too', async (t) => {
  const backend = await Backend.start(t);
  const objects = [service(), pod('web-0', backend.port), pod('web-10.0.0.1', backend.port)];
  for (const oneLabelHostnames of [false, true]) {
    const g = await signedIn(t, { objects, backend, oneLabelHostnames });
    const sentTo = async (id) => (await g.send(`${NS}/${id}/proxy/a`, { headers: [ANN, ...TYPED] })).get('location');
    const spelt = (name) => `http://${oneLabelHostnames ? name.replaceAll('.', '--') : name}.localhost:${g.port}/a`;
    for (const id of ['web-0', 'web-0:app', `http:web-0:${backend.port}`])
      equal(await sentTo(`pods/${id}`), spelt(`${backend.port}.web-0.pod.default`));
    equal(await sentTo('services/https:web:'), spelt('http.web.svc-https.default'));
    equal(await sentTo('pods/web-10.0.0.1'), `http://${backend.port}.web-10.0.0.1.pod.default.localhost:${g.port}/a`);
    for (const id of ['pods/web-0', 'pods/web-10.0.0.1']) {
      equal((await follow(g, await sentTo(id), [ANN])).seen.target, '/a');
      equal((await follow(g, await sentTo(id), [])).status, 401);
    }
  }
});

test('every hostname that is written reads back as what it was written for, and only a short one as a short one', () => {
  const label = fc.oneof(
    fc.constantFrom('in', 'pod', 'svc', 'svc-https', 'a--b'),
    fc.stringMatching(/^[a-z][a-z\d-]{0,40}[a-z\d]$/),
  );
  const targets = fc.record({
    kind: fc.constantFrom('services', 'pods'),
    scheme: fc.constantFrom(undefined, 'http', 'https'),
    namespace: label,
    name: fc.oneof(
      label,
      fc.tuple(label, label).map((parts) => parts.join('.')),
      fc.string(),
    ),
    port: fc.oneof(label, fc.constantFrom('', '80')),
  });
  const readsBack = (target, oneLabelHostnames, context) => {
    const style = {
      scheme: 'http',
      host: 'localhost',
      domain: 'localhost',
      oneLabelHostnames: oneLabelHostnames && !context,
    };
    const host = hostnameOrigin(target, { ...style, contextLabel: context && (() => context) }).slice('http://'.length);
    if (!host) return;
    deepEqual(
      { kind: 'services', scheme: undefined, context: undefined, ...parseHostname(host) },
      { ...target, context },
    );
    equal(parseServiceHost(host) !== undefined, target.kind === 'services' && !target.scheme && !context);
  };
  fc.assert(fc.property(targets, fc.boolean(), fc.option(label, { nil: undefined }), readsBack), {
    seed: 1,
    numRuns: 2000,
  });
});

test('a hostname understands its own prefix, and an app that is set up for that sees the host that it knows', async (t) => {
  const backend = await Backend.start(t);
  const services = { web: backend.port, kept: backend.port };
  const g = await signedIn(t, {
    backend,
    services,
    set: 'kept:keep-prefix=true',
    externalUrl: 'http://gateway.test/base',
    domain: 'gateway.test',
  });
  const KEPT = `/base${NS}/services/kept/proxy`;
  equal(
    (await g.send(`${KEPT}/a?b`, { headers: [ANN, ...TYPED] })).get('location'),
    `http://kept.default.gateway.test${KEPT}/a?b`,
  );
  const seenAt = async (name, target, from = `http://${name}.default.gateway.test`) => {
    const headers = [ANN, `Origin: ${from}`, `Referer: ${from}/x`];
    const { seen } = await g.send(target, { host: `${name}.default.gateway.test`, headers });
    return [seen.target, ...['host', 'origin', 'referer'].map(seen.get)];
  };
  const familiar = ['gateway.test', 'http://gateway.test', 'http://gateway.test/x'];
  deepEqual(await seenAt('kept', `${KEPT}/a`), [`${KEPT}/a`, ...familiar]);
  for (const prefix of [P, `/base${API}`]) deepEqual(await seenAt('web', `${prefix}/../a`), ['/a', ...familiar]);
  const evil = 'http://web.default.gateway.test.evil.test';
  deepEqual((await seenAt('web', `${P}/`, evil)).slice(2), [evil, `${evil}/x`]);
  for (const target of [
    `${KEPT}/a`,
    `${NS}/services/web/probe/a`,
    `${NS}/pods/web/proxy/`,
    `${NS}/services/a:b:c:d/proxy/`,
  ])
    deepEqual((await seenAt('web', target)).slice(0, 2), [target, 'web.default.gateway.test']);

  const answer = response('302 Found', [`Location: http://gateway.test${KEPT}/login`]);
  equal(
    (await g.send(`${KEPT}/`, { host: 'kept.default.gateway.test', headers: [ANN], answer })).get('location'),
    `${KEPT}/login`,
  );
});

for (const name of ['--cluster', 'proxy']) {
  test(`${name}: a page may call the services of its own namespace, and others only by cors-origins`, async (t) => {
    const parts = await clusterWithWeb(t);
    const set = 'web:cors-origins=http://friend.test';
    const g = await (name === 'proxy'
      ? parts.cluster.proxyHere(t, ['--set', set], parts.backend)
      : serveCluster(t, parts, { set }));
    const at = (page) => `http://${page}.localhost:${g.port}`;
    const host = `web.default.localhost:${g.port}`;
    const statusFrom = async (from, target, more) => {
      const calls = [
        { method: 'POST', headers: [`Origin: ${from}`, 'Sec-Fetch-Site: cross-site'] },
        { headers: [`Referer: ${from}/`, ...fetchedAs('iframe', 'cross-site')] },
        { headers: [`Origin: ${from}`, ...UPGRADE] },
      ];
      const refused = await Promise.all(
        calls.map(async (call) => (await g.send(target, { ...call, ...more })).status === 403),
      );
      equal(new Set(refused).size, 1, from);
      return refused[0] ? 403 : 200;
    };
    const pages = {
      [at('ui.default')]: 200,
      [at('80.ui-0.pod.default')]: 200,
      'http://friend.test': 200,
      [at('ui.other')]: 403,
      [at('default.ui.other')]: 403,
      [at('ui.default.in.another-context')]: 403,
      'http://ui.default.localhost:1': 403,
      'http://other.test': 403,
      null: 403,
    };
    for (const [from, status] of Object.entries(pages))
      deepEqual(
        [from, await statusFrom(from, '/', { host }), await statusFrom(from, `${API}/`)],
        [from, status, status],
      );
    equal(await statusFrom(at('ui.default'), `${NS}/pods/web-0:9000/proxy/`), 403);

    const opens = async (...headers) => {
      const reply = await g.send('/', { host, headers });
      equal(reply.status === 403, reply.body.includes('Open it') || !headers.includes('Accept: text/html'));
      return reply.status !== 403;
    };
    for (const from of [at('ui.default'), `http://localhost:${g.port}`, 'http://friend.test'])
      ok(await opens(...LINK, `Referer: ${from}/`), from);
    deepEqual([await opens(...LINK), await opens(...LINK, `Referer: ${at('ui.other')}/`)], [false, false]);
    for (const from of ['https://wiki.test', 'http://localhost:1'])
      ok(!(await opens(...LINK, `Referer: ${from}/`)), from);
    equal((await g.send('/', { headers: LINK })).status, 200);
    if (g.adminUrl) ok(await opens(...LINK, `Referer: ${g.adminUrl}/`));
    equal((await g.send('/', { host, headers: [...TYPED, 'Sec-Purpose: prefetch'] })).status, 403);

    const redirect = async (location, headers) => {
      const there = (await g.send(`${API}/`, { headers: TYPED })).get('location');
      const reply = await g.send('/', {
        host: new URL(there).host,
        headers,
        answer: response('302 Found', [`Location: ${location}`]),
      });
      return reply.get('refresh') ?? reply.status;
    };
    for (const away of [`${at('ui.other')}/a`, `${at('9000.db-0.pod.default')}/`, 'https://login.test/'])
      equal(await redirect(away, TYPED), `0; url=${away}`);
    deepEqual(
      [
        await redirect(`${at('ui.other')}/a`, []),
        await redirect('/a', TYPED),
        await redirect(`${at('ui.default')}/`, TYPED),
      ],
      [302, 302, 302],
    );
  });
}

test("mounted: a page under a hostname cannot use the host's login for another namespace, and other sites are the host's concern", async (t) => {
  const g = await mountedRig(t, 'Express', { domain: 'apps.test' });
  const statusFrom = async (host) =>
    (await g.send(`${P}/`, { host: 'apps.test', headers: [`Origin: http://${host}`, ...UPGRADE] })).status;
  deepEqual(
    [
      await statusFrom('ui.other.apps.test'),
      await statusFrom('ui.default.apps.test'),
      await statusFrom('partner.test'),
    ],
    [403, 101, 101],
  );
  equal(
    (await g.send(`${P}/`, { method: 'POST', headers: ['Origin: null', 'Sec-Fetch-Site: same-site'] })).status,
    403,
  );
});

test('proxy: the hostnames for browsers name the context, and the short ones serve other clients', async (t) => {
  const start = async () => {
    const { cluster, backend } = await clusterWithWeb(t);
    cluster.deploy('web', [backend.port], { namespace: 'other' });
    const g = await cluster.proxyHere(t, [], backend);
    const hostIn = async (namespace) =>
      new URL((await g.send('/', { host: `web.${namespace}.localhost`, headers: TYPED })).get('location')).host;
    return { g, host: await hostIn('default'), other: await hostIn('other') };
  };
  const [production, staging] = [await start(), await start()];
  const siteOf = (host) => host.split('.').at(-2);
  notEqual(siteOf(production.host), siteOf(staging.host));
  notEqual(siteOf(production.host), siteOf(production.other));
  const { g, host } = staging;
  const foreign = await g.send('/', { host: production.host, headers: ['Cookie: login=production'] });
  deepEqual([foreign.status, foreign.seen], [404, undefined]);
  const [web] = (await g.send('/.slashgate/page/listing')).json().services;
  equal(web.ports[0].hostnameUrl, `http://${host}:${g.port}/`);

  const answer = response('200 OK', ['Set-Cookie: b=2']);
  const cookies = async (at, headers) => {
    const reply = await g.send('/', { host: at, headers: ['Cookie: a=1', ...headers], answer });
    return [reply.seen.get('cookie'), reply.get('set-cookie'), isSandboxed(reply)];
  };
  const fromNeighbour = [`Origin: http://${host}`, ...fetchedAs('empty', 'cross-site')];
  deepEqual(await cookies('web.default.localhost', fromNeighbour), [undefined, undefined, true]);
  deepEqual(await cookies('web.default.localhost', []), ['a=1', 'b=2', false]);
  const prefixed = async (headers) =>
    (await g.send(`${API}/`, { headers: ['Cookie: a=1', ...headers] })).seen.get('cookie');
  deepEqual([await prefixed(FRAME), await prefixed([])], [undefined, 'a=1']);
  deepEqual(await cookies(host, FRAME), ['a=1', 'b=2', false]);
});

test("proxy: what the API server sends is sandboxed, and a name that is a client's own text leads no browser away", async (t) => {
  const { cluster } = await clusterWithWeb(t);
  const g = await cluster.proxyHere(t);
  for (const target of ['/api/v1/nodes/a/proxy/', '/api/v1/nodes/a/%70roxy/', '/apis/aggregated.test/v1/page'])
    ok(isSandboxed(await g.send(target, { headers: TYPED })), target);
  cluster.forbidden.add('unlisted');
  const sentTo = async (id) =>
    (await g.send(`/api/v1/namespaces/unlisted/${id}/proxy/`, { headers: TYPED })).get('location');
  for (const id of ['services/evil.test%2F', 'pods/evil.test%23', 'services/a.b']) equal(await sentTo(id), undefined);
  match(await sentTo('services/http:web:https'), /^http:\/\/https\.web\.svc-http\./);
  cluster.seen.length = 0;
  await follow(g, await sentTo('pods/https:web-0:'), TYPED);
  equal(
    (await until('the request', () => cluster.seen[0])).url,
    '/api/v1/namespaces/unlisted/pods/https:web-0:/proxy/',
  );
});

test('proxy: a URL for another host never leads to the API', async (t) => {
  const { cluster, backend } = await clusterWithWeb(t);
  for (const flags of [['--accept-hosts', '^orders$,^localhost$'], ['--disable-filter']]) {
    const g = await cluster.proxyHere(t, flags, backend);
    for (const host of ['orders', `orders:${g.port}`, 'localhost', 'localhost:3000', `127.0.0.2:${g.port}`, g.host])
      for (const path of ['/api/v1/secrets', `${API}/`, '/.slashgate/api/v1/requests'])
        match((await g.send(`http://${host}${path}`, { host })).body, /no forward proxy/);
    deepEqual(cluster.seen.splice(0), []);
    equal((await g.send('http://web.default.localhost/api/v1/secrets')).seen.target, '/api/v1/secrets');
  }
});
