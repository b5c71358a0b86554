// The limit on one client's connections, the log's level, and TLS for the admin listener.
import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import { test } from 'node:test';
import { authority } from '../support/certificates.js';
import { launch, MAIN, run, serve, slashgate } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { Driver, P, replaceFile, rig, tempFile } from '../support/rig.js';
import { Backend, closedPort, UPGRADE, until } from '../support/wire.js';

test('--max-connections-per-client refuses one address, and not another or a trusted proxy', async (t) => {
  const g = await rig(t, { maxConnectionsPerClient: 2, trustedProxies: '127.0.0.3' });
  const from = (localAddress, headers) => g.send(`${P}/`, { client: g.connect({ localAddress }), headers });
  const [tunnel] = [await from('127.0.0.1', UPGRADE), await from('127.0.0.1')];
  const refused = await from('127.0.0.1');
  deepEqual([refused.status, (await from('127.0.0.2')).status], [429, 200]);
  match(refused.body, /2 connections open.*--max-connections-per-client/);
  for (let i = 0; i < 3; i++) equal((await from('127.0.0.3')).status, 200);
  tunnel.client.socket.resetAndDestroy();
  await g.untilStatus(`${P}/`, 200);
});

for (const workers of [1, 2]) {
  test(`--log-level leaves out what is below it, but not the access log, with --workers ${workers}`, async (t) => {
    const levelsAt = async (level) => {
      const flags = [`--service=web=http://127.0.0.1:${await closedPort()}`, '--access-log', `--workers=${workers}`];
      const g = await serve(t, [...flags, `--log-level=${level}`]);
      await g.send(`${P}/`);
      await g.child.untilOutput(/"msg":"request"/);
      g.child.kill();
      await g.child.ended;
      const lines = g.child.err
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      return [...new Set(lines.map(({ level, msg }) => (msg === 'request' ? msg : level)))].sort();
    };
    deepEqual(await levelsAt('info'), ['info', 'request', 'warn']);
    deepEqual(await levelsAt('warn'), ['request', 'warn']);
    deepEqual(await levelsAt('error'), ['request']);
  });
}

test(
  'the admin listener serves TLS to curl and the command line, and follows its certificate',
  needing('curl'),
  async (t) => {
    const [first, second] = [await authority('first'), await authority('second')];
    const pair = await first.issue();
    const [cert, key, ca] = [
      tempFile(t, 'crt', pair.cert),
      tempFile(t, 'key', pair.key),
      tempFile(t, 'ca', first.cert),
    ];
    const backend = await Backend.start(t);
    const g = await serve(t, [
      `--service=web=${backend.url}`,
      '--admin-tls-cert-file',
      cert,
      '--admin-tls-private-key-file',
      key,
    ]);
    match(g.adminUrl, /^https:/);
    const curl = (...args) =>
      run(t, ['curl', '-sS', '--noproxy', '*', '--cacert', ca, ...args, `${g.adminUrl}/metrics`]);
    match((await curl()).out, /slashgate_build_info/);
    const offer = await new Driver(g.adminUrl, '', first.cert).send('/healthz', {
      headers: ['Connection: Upgrade', 'Upgrade: h2c'],
    });
    offer.client.socket.destroy();
    equal(offer.body, 'ok');
    const server = ['--server', g.adminUrl];
    match((await slashgate(t, ['get', 'services', ...server])).err, /--certificate-authority/);
    match((await slashgate(t, ['get', 'services', ...server, '--certificate-authority', ca])).out, /web/);
    const watch = launch(t, [process.execPath, MAIN, 'get', 'events', '-w', ...server, '--certificate-authority', ca]);
    await watch.untilOutput(/REASON|No events/);

    const next = await second.issue();
    replaceFile(cert, next.cert);
    replaceFile(key, next.key);
    replaceFile(ca, second.cert);
    await until('the new certificate', async () => (await curl()).code === 0);
    await watch.untilOutput(/Reloaded/);
    // A client that never begins its handshake does not hold up the stop.
    const silent = new Driver(g.adminUrl.replace('https', 'http')).connect();
    await until('a connection', () => !silent.socket.connecting);
    g.child.kill();
    await until('the gateway to stop', () => g.child.exitCode === 0);
    silent.socket.destroy();
    await rejects(rig(t, { adminTlsCertFile: cert }), /go together/);
  },
);
