import { deepEqual, equal, match, rejects } from 'node:assert/strict';
import { test } from 'node:test';
import { authority } from '../support/certificates.js';
import { slashgateHere } from '../support/cli.js';
import { FakeCluster } from '../support/fake-cluster.js';
import { P, PROBE, replaceFile, rig, secureRig, tempFile } from '../support/rig.js';
import { Backend, KINDS, UPGRADE, until } from '../support/wire.js';

test('a renewed certificate is used with no connection dropped, and half a renewal is not', async (t) => {
  const g = await secureRig(t);
  const { client, seen } = await g.send(`${P}/ws`, { headers: UPGRADE });
  const subject = async () => (await g.send(`${P}/`)).client.socket.getPeerCertificate().subject.CN;
  const renewed = await g.issuer.issue(['renewed.test', '127.0.0.1']);
  replaceFile(g.tlsCertFile, renewed.cert);
  await g.untilEvent('ReloadFailed', /are not a certificate and its key/);
  equal(await subject(), 'localhost');
  replaceFile(g.tlsPrivateKeyFile, renewed.key);
  await until('the new certificate', async () => (await subject()) === 'renewed.test');
  client.write('still here');
  await until('the tunnel to carry on', () => seen.peer.text === 'still here');
  await rejects(
    rig(t, { tlsCertFile: tempFile(t, 'empty', ''), tlsPrivateKeyFile: g.tlsPrivateKeyFile }),
    /not a certificate/,
  );
});

test("https backends are verified as their settings say, and a failure names the certificate's problem", async (t) => {
  const ca = await authority();
  const caFile = `tls-ca-file=${tempFile(t, 'ca.pem', ca.cert)}`;
  const named = await Backend.start(t, { secure: await ca.issue(['app.test']) });
  const past = { notBeforeDate: new Date(0), notAfterDate: new Date(1000) };
  const expired = await Backend.start(t, { secure: await ca.issue(['app.test'], past) });
  const mutual = await Backend.start(t, {
    secure: { ...(await ca.issue(['app.test'])), ca: ca.cert, requestCert: true },
  });
  const own = await ca.issue(['gateway.test']);
  const identity = [`tls-cert-file=${tempFile(t, 'c.pem', own.cert)}`, `tls-key-file=${tempFile(t, 'k.pem', own.key)}`];
  for (const [backend, host, settings, problem] of [
    [named, '127.0.0.1', []],
    [named, 'app.test', [], /unable to verify.*tls-ca-file/],
    [named, 'app.test', [caFile]],
    [named, 'app.test', ['tls-skip-verify=true']],
    [named, '127.0.0.1', [caFile], /does not match certificate's altnames.*tls-server-name.*tls-skip-verify/],
    [named, '127.0.0.1', [caFile, 'tls-server-name=app.test']],
    [expired, 'app.test', [caFile], /certificate has expired.*tls-ca-file.*tls-skip-verify/],
    [mutual, 'app.test', [caFile], /certificate required|closed the connection/],
    [mutual, 'app.test', [caFile, ...identity]],
  ]) {
    const g = await rig(t, {
      backend,
      service: `web=https://${host}:${backend.port}`,
      set: settings.map((setting) => `web:${setting}`),
      lookup: async () => ['127.0.0.1'],
    });
    for (const [, headers, success] of KINDS) {
      const reply = await g.send(`${P}/`, { headers });
      equal(reply.status, problem ? 503 : success, `${host} ${settings} ${reply.body}`);
      if (problem) match(reply.json().message, problem);
    }
    deepEqual(JSON.stringify(await g.admin('/api/v1/services')).includes('BEGIN'), false);
  }
  equal(mutual.seen[0].peer.socket.servername, 'app.test');
});

test('an intermediate alone is a trust anchor, in tls-ca-file and in --certificate-authority', async (t) => {
  const root = await authority();
  const [middle, other] = [await authority('middle', root), await authority('other', root)];
  const { cert, key } = await middle.issue();
  const backend = await Backend.start(t, { secure: { cert: `${cert}\n${middle.cert}`, key } });
  for (const [anchor, works] of [
    [root, true],
    [middle, true],
    [other, false],
  ]) {
    const file = tempFile(t, 'ca.pem', anchor.cert);
    const g = await rig(t, { service: `web=https://127.0.0.1:${backend.port}`, set: `web:tls-ca-file=${file}` });
    equal((await g.send(`${P}/`)).status, works ? 200 : 503);
    const server = ['--server', `https://127.0.0.1:${backend.port}`, '--certificate-authority', file];
    match(
      (await slashgateHere(t, ['get', 'services', ...server])).err,
      works ? /is not a gateway's admin/ : /certificate/,
    );
  }
});

test("a cluster's annotation cannot turn off the check that the operator asks for", async (t) => {
  const [cluster, ca, other] = [await FakeCluster.start(t), await authority(), await authority('another CA')];
  const backend = await Backend.start(t, { secure: await other.issue(['localhost']) });
  const options = { port: { appProtocol: 'https' }, annotations: { 'slashgate/tls-skip-verify': 'true' } };
  for (const name of ['pinned', 'moved', 'left']) cluster.deploy(name, [backend.port], options);
  const g = await cluster.proxyHere(t, [
    `--set=pinned:tls-ca-file=${tempFile(t, 'ca.pem', ca.cert)}`,
    `--endpoint=moved=${backend.port}`,
  ]);
  const send = (name) => g.send('/', { host: `${name}.default.localhost` });
  for (const name of ['pinned', 'moved']) match((await send(name)).body, /unable to .*tls-ca-file/, name);
  equal((await send('left')).body, 'ok');
});

test('the probe endpoint and health-path verify a backend as its traffic does', async (t) => {
  const ca = await authority();
  const backend = await Backend.start(t, { secure: await ca.issue(['localhost']) });
  const probed = async (...settings) => {
    const set = settings.map((setting) => `web:${setting}`);
    return (await (await rig(t, { service: `web=https://localhost:${backend.port}`, set })).send(`${PROBE}/`)).body;
  };
  match(await probed(), /"failure".*unable to verify/);
  equal(backend.seen.length, 0);
  match(await probed('request-headers=X-Key: secret', `tls-ca-file=${tempFile(t, 'ca.pem', ca.cert)}`), /"success"/);
  const g = await rig(t, { service: `web=https://localhost:${backend.port}`, set: 'web:health-path=/health' });
  await g.untilEvent('Unhealthy', /unable to verify/);
});
