import { deepEqual, equal, match } from 'node:assert/strict';
import { test } from 'node:test';
import { authority } from '../support/certificates.js';
import { replaceFile, rig, service, tempFile } from '../support/rig.js';
import { until } from '../support/wire.js';

const DAY_MS = 86_400_000;
const EXPIRY = 'slashgate_certificate_expiration_timestamp_seconds';
const NOW = Math.floor(Date.now() / 1000) * 1000;
const day = (days) => new Date(NOW + days * DAY_MS);
const issuer = await authority();
const valid = (from, to, names) => issuer.issue(names, { notBeforeDate: day(from), notAfterDate: day(to) });

const filesOf = (t, { cert, key }) => ({
  tlsCertFile: tempFile(t, 'tls.crt', cert),
  tlsPrivateKeyFile: tempFile(t, 'tls.key', key),
});
const banners = async (g) => (await g.admin('/page/overview')).alerts;
const warnings = (g) => g.gateway.events().filter(({ reason }) => reason.startsWith('Certificate'));

test('a certificate is due in the last quarter of its life, and for 30 days at most', async (t) => {
  for (const [from, to, reason, warningDay] of [
    [-59, 29, undefined, 7],
    [-68, 20, 'CertificateExpiring', -2],
    [-334, 31, undefined, 1],
    [-336, 29, 'CertificateExpiring', -1],
    [0, 1, undefined, 0.75],
    [-9, -1, 'CertificateExpired', -3],
    [1, 9, 'CertificateNotYetValid', 7],
  ]) {
    await t.test(`from day ${from} to day ${to}`, async (t) => {
      const files = filesOf(t, await valid(from, to));
      const g = await rig(t, files);
      const events = warnings(g);
      deepEqual(
        events.map((event) => event.reason),
        reason ? [reason] : [],
      );
      deepEqual(
        await banners(g),
        events.map(({ message }) => message),
      );
      equal(await g.metric(`${EXPIRY}{file="${files.tlsCertFile}"}`), day(to) / 1000);
      equal(await g.metric('slashgate_certificate_warning_timestamp_seconds'), day(warningDay) / 1000);
    });
  }
});

test('as time passes it warns once of each stage, unasked, until the certificate in use is a new one', async (t) => {
  const files = filesOf(t, await valid(0, 90));
  const renewed = await valid(90, 180);
  const g = await rig(t, files);
  const realNow = Date.now;
  let daysLater = 0;
  t.mock.method(Date, 'now', () => realNow() + daysLater * DAY_MS);
  for (const [i, days] of [80, 91].entries()) {
    daysLater = days;
    await until('an event', () => warnings(g).length === i + 1);
  }
  replaceFile(files.tlsCertFile, renewed.cert);
  await g.untilEvent('ReloadFailed');
  equal(await g.metric(EXPIRY), day(90) / 1000);
  const end = day(90).toISOString().replace('.000', '');
  equal(
    (await banners(g)).at(-1),
    `The certificate in ${files.tlsCertFile} expired at ${end}, so it is refused. Renew it.`,
  );

  replaceFile(files.tlsPrivateKeyFile, renewed.key);
  await until('the banners to go', async () => (await banners(g)).length === 0);
  equal(await g.metric(EXPIRY), day(180) / 1000);
  deepEqual(
    warnings(g).map(({ type, reason, count }) => `${type} ${reason} ${count}`),
    ['Warning CertificateExpiring 1', 'Warning CertificateExpired 1'],
  );
});

test("an issuer's certificate counts, in a file that also has the key, with workers", async (t) => {
  const [own, above] = [await valid(0, 90), await valid(-400, 3, ['intermediate'])];
  const file = tempFile(t, 'all.pem', [own.key, own.cert, above.cert].join('\n').replaceAll('\n', '\r\n'));
  const g = await rig(t, { tlsCertFile: file, tlsPrivateKeyFile: file, workers: 2 });
  match(`${await banners(g)}`, /^The issuer's certificate "CN=intermediate" in \S+all\.pem expires at /);
  equal(await g.metric(EXPIRY), day(3) / 1000);
});

test("the admin listener's certificate counts, and once if both listeners have it", async (t) => {
  const { tlsCertFile, tlsPrivateKeyFile } = filesOf(t, await valid(-9, -1));
  for (const traffic of [{}, { tlsCertFile, tlsPrivateKeyFile }]) {
    const g = await rig(t, { ...traffic, adminTlsCertFile: tlsCertFile, adminTlsPrivateKeyFile: tlsPrivateKeyFile });
    await g.gateway.close();
    deepEqual(
      warnings(g).map(({ reason, count }) => [reason, count]),
      [['CertificateExpired', 1]],
    );
  }
});

test('a client certificate for backends counts for as long as a service has it', async (t) => {
  const { tlsCertFile, tlsPrivateKeyFile } = filesOf(t, await valid(-90, 1));
  const annotations = { 'slashgate/tls-cert-file': tlsCertFile, 'slashgate/tls-key-file': tlsPrivateKeyFile };
  const g = await rig(t, { objects: [service('web')] });
  await g.save([service('web', {}, annotations), service('wiki', {}, annotations)]);
  deepEqual([(await banners(g)).length, await g.metric(EXPIRY)], [1, day(1) / 1000]);
  await g.untilEvent('CertificateExpiring', /tls\.crt expires at/);
  await g.save([service('web')]);
  deepEqual([await banners(g), await g.metric(EXPIRY)], [[], 0]);
});
