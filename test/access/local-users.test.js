// Who on this machine may use a loopback port. The other users are real ones, so most of this needs root on Linux.
import { deepEqual, equal, match, ok, rejects } from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { SocketTable } from '../../dist/access/socket-table.js';
import { drive, FREE_PORTS, launch, MAIN } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { forwarding, lineFrom } from '../support/forwarding.js';
import { connectHttp2, LISTENERS, request2 } from '../support/http2.js';
import { needing } from '../support/programs.js';
import { Driver, P, rig, tempFile, tempFolder } from '../support/rig.js';
import { pod, ScriptedPods, service } from '../support/scripted-pods.js';
import { TOKENS } from '../support/team.js';
import { Backend, hasIpv6, listen, Peer, UPGRADE, until } from '../support/wire.js';
import { freeze } from '../support/workers.js';

const isLinux = process.platform === 'linux';
const NOT_ROOT = !(isLinux && process.getuid() === 0) && !process.env.SLASHGATE_SKIP_NOTHING && 'needs root on Linux';
const NOBODY = 65_534;
const [OWNER, OTHER] = [4001, 4002];
const ADVICE = /--allow-local-users/;
const SECRETS = 'GET /api/v1/secrets HTTP/1.1\r\nHost: localhost\r\n\r\n';

/** The program changes its user itself, since others may have no right to run this Node. */
const asUser = (uid, program, ...args) => [
  process.execPath,
  '-e',
  `process.setuid(${uid}); (${program})(...${JSON.stringify(args)})`,
];

/** Resolves to a port whose connections that user carries on to `port`. */
async function portOf(t, uid, port, host = '127.0.0.1') {
  const relay = (port, host) => {
    const net = require('node:net');
    const server = net.createServer({ allowHalfOpen: true }, (near) => {
      const far = net.connect({ port, host, allowHalfOpen: true });
      near.on('error', () => far.destroy());
      far.on('error', () => near.resetAndDestroy());
      near.pipe(far).pipe(near);
    });
    server.listen(0, '127.0.0.1', () => console.log(`port ${server.address().port}`));
  };
  const [, own] = await launch(t, asUser(uid, relay, port, host)).untilOutput(/port (\d+)\n/);
  return Number(own);
}

/** A driver whose connections to `url` are that user's. */
async function visitor(t, uid, url, { ca, host } = {}) {
  const { protocol, port } = new URL(url);
  const driver = new Driver(`${protocol}//127.0.0.1:${await portOf(t, uid, Number(port), host)}`, undefined, ca);
  t.after(() => {
    for (const client of driver.clients) client.socket.destroy();
  });
  return driver;
}

async function statusFor(t, uid, url, path, options) {
  return (await (await visitor(t, uid, url, options)).send(path)).status;
}

async function clusterGateway(t, options, start = rig) {
  const [cluster, backend] = [await FakeCluster.start(t), await Backend.start(t)];
  cluster.deploy('web', [backend.port]);
  const g = await start(t, { backend, cluster: true, kubeconfig: cluster.kubeconfig, via: 'port-forward', ...options });
  await g.gateway.ready;
  return g;
}

/** `slashgate proxy` under a command that changes its user or namespaces. */
async function proxyUnder(t, command, args = []) {
  const cluster = await FakeCluster.start(t);
  const flags = ['--server', `https://${cluster.host}`, '--insecure-skip-tls-verify', '-p', '0', ...args];
  const env = { KUBECONFIG: '/nonexistent' };
  const child = launch(t, [...command, process.execPath, MAIN, 'proxy', ...flags], { env });
  const started = async () => `http://${(await child.untilOutput(/Starting to serve on (\S+)\n/))[1]}`;
  return { cluster, child, started };
}

/** It may still read the project's files, wherever they are. */
const becoming = (uid) => [
  ...['setpriv', `--reuid=${uid}`, `--regid=${uid}`, '--clear-groups'],
  ...['--inh-caps=+dac_override', '--ambient-caps=+dac_override'],
];

describe('other users of the machine', { skip: NOT_ROOT }, () => {
  test('proxy serves its owner and root, and tells anyone else the flag', needing('setpriv'), async (t) => {
    const { cluster, child, started } = await proxyUnder(t, becoming(OWNER));
    const url = await started();
    const refused = await (await visitor(t, OTHER, url)).send('/api/v1/secrets');
    deepEqual([refused.status, cluster.seen], [403, []]);
    match(refused.json().message, ADVICE);
    await child.untilOutput(/user with id 4002; to let them in, give --allow-local-users 4002/);
    const stranger = await visitor(t, OTHER, url);
    match((await stranger.send('web.shop.svc:80', { method: 'CONNECT' })).json().message, ADVICE);
    const socks = stranger.connect();
    socks.write('\x05\x01\x00\x05\x01\x00\x03\x0cweb.shop.svc\x00P');
    await socks.untilClosed();
    deepEqual([socks.text.slice(0, 4), cluster.lists], ['\x05\x00\x05\x02', []]);
    for (const uid of [OWNER, 0]) equal(await statusFor(t, uid, url, '/api/v1/secrets'), 200);
  });

  test('--allow-local-users adds users by name or id, or all', async (t) => {
    const cluster = await FakeCluster.start(t);
    for (const [users, wanted] of [
      [`nobody,${OWNER}`, [200, 200, 403]],
      ['*', [200, 200, 200]],
    ]) {
      const { url } = await cluster.proxyHere(t, ['--allow-local-users', users]);
      deepEqual(await Promise.all([NOBODY, OWNER, OTHER].map((uid) => statusFor(t, uid, url, '/api'))), wanted);
    }
    await rejects(clusterGateway(t, { allowLocalUsers: 'no-such-user' }), /has no user "no-such-user"/);
    await rejects(rig(t, { allowLocalUsers: 'nobody' }), /would keep nobody out/);
  });

  for (const workers of [1, 2]) {
    for (const [kind, start] of LISTENERS) {
      test(`serve --cluster refuses them in every protocol: ${kind}, --workers ${workers}`, async (t) => {
        const g = await clusterGateway(t, { workers, allowLocalUsers: `${OWNER}` }, start);
        const repliesTo = async (uid) => {
          const client = await visitor(t, uid, g.url, { ca: g.ca });
          return [
            await client.send(`${P}/`),
            await client.send(`${P}/`, { headers: UPGRADE }),
            await request2(connectHttp2(t, client), `${P}/`),
          ];
        };
        for (const { status, body } of await repliesTo(OTHER)) deepEqual([status, ADVICE.test(body)], [403, true]);
        deepEqual(g.backend.seen, []);
        await g.untilEvent('UserRefused', /id 4002/);
        deepEqual(
          (await repliesTo(OWNER)).map(({ status }) => status),
          [200, 101, 200],
        );
      });
    }
  }

  test('IPv6, mapped and other loopback addresses are no way round', { skip: !hasIpv6 }, async (t) => {
    for (const [address, host] of [
      ['[::1]', '::1'],
      ['127.0.0.1', '::ffff:127.0.0.1'],
      ['[::ffff:127.0.0.1]', '127.0.0.1'],
      ['127.0.0.9', '127.0.0.9'],
    ]) {
      const g = await clusterGateway(t, { listen: `${address}:0` });
      const statuses = [0, OTHER].map((uid) => statusFor(t, uid, g.url, `${P}/`, { host }));
      deepEqual(await Promise.all(statuses), [200, 403], `${address} from ${host}`);
    }
  });

  test('one who has closed, half-closed or reset before being looked up does not pass as root', async (t) => {
    const cluster = await FakeCluster.start(t);
    const g = await cluster.proxy(t);
    const thaw = freeze(t, g.child.pid);
    const leave = (port, request) => {
      for (const how of ['destroy', 'end', 'resetAndDestroy']) {
        const socket = require('node:net').connect(port, '127.0.0.1');
        socket.on('error', () => {}).write(request, () => console.log(socket[how]() && how));
      }
    };
    await launch(t, asUser(OTHER, leave, g.port, SECRETS)).untilOutput(/(.+\n){3}/);
    const asRoot = RegExp(`:${g.port.toString(16).toUpperCase().padStart(4, '0')} 05 \\S+ \\S+ \\S+ +0 +0 0 `);
    await until('Linux to list the closed one as root', () => asRoot.test(readFileSync('/proc/net/tcp', 'latin1')));
    thaw();
    await g.child.untilOutput(/closed it at once/);
    await g.child.untilOutput(/user with id 4002/);
    equal((await g.send('/api')).status, 200);
    deepEqual(
      cluster.seen.map(({ url }) => url),
      ['/api'],
    );
  });

  test("their connections do not use up the owner's", async (t) => {
    const g = await clusterGateway(t, { maxConnections: 2 });
    const other = await visitor(t, OTHER, g.url);
    for (let i = 0; i < 4; i++) equal((await other.send(`${P}/`)).status, 403);
    equal((await g.send(`${P}/`)).status, 200);
  });

  test('plain serve, a sign-in and a Unix socket are not screened', async (t) => {
    const plain = await rig(t);
    equal(await statusFor(t, OTHER, plain.url, `${P}/`), 200);
    equal(await statusFor(t, OTHER, plain.adminUrl, '/metrics'), 200);
    const locked = await clusterGateway(t, { tokenAuthFile: tempFile(t, 'tokens', TOKENS) });
    equal(await statusFor(t, OTHER, locked.url, `${P}/`), 401);
    const path = join(tempFolder(t), 'socket');
    const { kubeconfig } = await FakeCluster.start(t);
    await launch(t, [process.execPath, MAIN, 'proxy', '--kubeconfig', kubeconfig, '-u', path]).untilOutput(/Starting/);
    const client = new Peer(net.connect(path));
    t.after(() => client.socket.destroy());
    client.write(SECRETS);
    equal((await until('a reply', () => client.reply())).status, 200);
  });

  test('the admin listener refuses them with sign-in or a cluster, unless it has tokens', async (t) => {
    const tokenAuthFile = tempFile(t, 'tokens', TOKENS);
    const cluster = await FakeCluster.start(t);
    for (const g of [
      await rig(t, { tokenAuthFile }),
      await clusterGateway(t),
      await cluster.proxyHere(t, ['--admin-listen', '0']),
    ]) {
      const other = await visitor(t, OTHER, g.adminUrl);
      for (const headers of [[], UPGRADE]) {
        const { status, body } = await other.send('/api/v1/events', { headers });
        deepEqual([status, ADVICE.test(body)], [403, true]);
      }
      equal(await statusFor(t, 0, g.adminUrl, '/metrics'), 200);
    }
    const flags = ['--service=web=http://127.0.0.1:1', '--token-auth-file', tokenAuthFile];
    const own = [...flags, '--admin-token-file', tempFile(t, 'admin', 'admin-secret')];
    const g = await drive(t, launch(t, [process.execPath, MAIN, 'serve', ...FREE_PORTS, ...own]));
    const other = await visitor(t, OTHER, g.adminUrl);
    equal((await other.send('/metrics', { headers: ['Slashgate-Token: admin-secret'] })).status, 200);
  });

  test('the admin listener does so over TLS too', async (t) => {
    const { ca, tlsCertFile, tlsPrivateKeyFile } = await LISTENERS[1][1](t);
    const files = ['--admin-tls-cert-file', tlsCertFile, '--admin-tls-private-key-file', tlsPrivateKeyFile];
    const { adminUrl } = await (await FakeCluster.start(t)).proxy(t, ['--admin-listen', '0', ...files]);
    deepEqual(await Promise.all([0, OTHER].map((uid) => statusFor(t, uid, adminUrl, '/metrics', { ca }))), [200, 403]);
  });

  test('port-forward resets them before the pod hears of it, and serves a half-closed client', async (t) => {
    const cluster = await ScriptedPods.start(t, [service('web'), pod('a')]);
    const child = await forwarding(t, ['svc/web', ':80', `--allow-local-users=${OWNER}`], { env: cluster.env });
    const ask = async (uid, host) => {
      const client = new Peer(net.connect(await portOf(t, uid, child.ports[0], host), '127.0.0.1'));
      client.socket.end('who\n');
      return lineFrom(client);
    };
    for (const host of hasIpv6 ? ['127.0.0.1', '::1'] : ['127.0.0.1']) equal(await ask(OTHER, host), 'ECONNRESET');
    await child.untilOutput(/--allow-local-users 4002/);
    ok(!cluster.asked.includes('connect a'));
    equal(await ask(OWNER), 'a 8080 who');
  });

  const noNamespaces = spawnSync('unshare', ['--user', 'true']).status !== 0 && 'needs user namespaces';

  test('in a user namespace, those outside it are refused', { skip: noNamespaces }, async (t) => {
    const { child, started } = await proxyUnder(t, ['unshare', '--map-user=1000']);
    const url = await started();
    deepEqual([await statusFor(t, 0, url, '/api'), await statusFor(t, OTHER, url, '/api')], [200, 403]);
    await child.untilOutput(/outside this user namespace/);
  });

  test('where users cannot be told apart, the start says so', { skip: noNamespaces }, async (t) => {
    const withoutTable = ['unshare', '--mount', 'sh', '-c', 'mount -t tmpfs none /proc/$$/net && exec "$@"', 'sh'];
    for (const [command, cause] of [
      [['unshare', '--user'], /65534 stands for every user outside/],
      [withoutTable, /is missing or empty/],
    ]) {
      const { child } = await proxyUnder(t, command);
      await child.untilOutput(/cannot be told apart.*--allow-local-users '\*'/);
      deepEqual([await child.ended, cause.test(child.err)], [1, true]);
      const open = await proxyUnder(t, command, ['--allow-local-users=*']);
      equal(await statusFor(t, OTHER, await open.started(), '/api'), 200);
    }
  });
});

test('every client of a burst is found, while others come and go', { skip: !isLinux }, async (t) => {
  const table = new SocketTable();
  const answers = [];
  const server = net.createServer(async (socket) => {
    const found = await table.find(
      { host: socket.remoteAddress, port: socket.remotePort },
      { host: socket.localAddress, port: socket.localPort },
    );
    answers.push(found);
    socket.resetAndDestroy();
  });
  const port = await listen(t, server);
  const inTurn = async () => {
    for (let i = 0; i < 5; i++) await once(net.connect(port, '127.0.0.1').resume(), 'error');
  };
  await Promise.all(Array.from({ length: 200 }, inTurn));
  deepEqual(answers, Array(1000).fill({ uid: process.geteuid(), closed: false }));
});

test('only the row of that very connection counts', { skip: !isLinux }, async (t) => {
  const file = join(tempFolder(t), 'tcp');
  const row = (from, to, state, uid) =>
    `   7: ${from} ${to} ${state} 00000000:00000000 00:00000000 00000000  ${uid}        0 4711 1 0000000000000000 20 4 30 10 -1\n`;
  // These addresses read the same in both byte orders.
  const [client, server] = ['7F00007F:1000', '7F01017F:0050'];
  const others = [row(server, client, '01', 1), row('7F02027F:1000', server, '01', 2), row(client, server, '02', 3)];
  const find = () => new SocketTable(file).find({ host: '127.0.0.127', port: 4096 }, { host: '127.1.1.127', port: 80 });
  equal(await find(), undefined);
  writeFileSync(file, others.join(''));
  equal(await find(), undefined);
  writeFileSync(file, others.join('').repeat(1000) + row(client, server, '01', 4));
  deepEqual(await find(), { uid: 4, closed: false });
});
