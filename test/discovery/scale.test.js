// Inputs that once took time with the square of their size. `bench/scale.js` measures that; these check the results.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { list, P, pod, rig, service, tempFile } from '../support/rig.js';
import { aggregatedRbac, endpointsAt } from '../support/scale.js';
import { Backend } from '../support/wire.js';

const skip = process.platform !== 'linux';

test('bindings in 5,000 namespaces to a role that aggregates 5,000 others each grant in their own', async (t) => {
  const backend = await Backend.start(t);
  const tokenAuthFile = tempFile(t, 'tokens.csv', 'token-here,editor0,1\ntoken-elsewhere,editor1,2\n');
  const objects = [service(), pod('web-0', backend.port), ...aggregatedRbac(5000)];
  const g = await rig(t, { objects, backend, tokenAuthFile, authorizationMode: 'RBAC' });
  const status = async (token, method) =>
    (await g.send(`${P}/`, { method, headers: [`Authorization: Bearer token-${token}`] })).status;
  deepEqual(
    [await status('here', 'GET'), await status('here', 'PUT'), await status('elsewhere', 'GET')],
    [200, 403, 403],
  );
});

/** Only 127.0.0.1 listens on the backend's port. */
async function amongRefusing(t, count, more = []) {
  const backend = await Backend.start(t);
  const filename = tempFile(t, 'endpoints.json', list(endpointsAt(count, backend.port, more)));
  return rig(t, { filename, backend, accessLog: true });
}

test('a request tries 100 of 3,000 endpoints that all refuse, and is then a 503', { skip }, async (t) => {
  const g = await amongRefusing(t, 3000);
  equal((await g.send(`${P}/`)).status, 503);
  equal(g.logs.find(({ message }) => message === 'request').attempts, 100);
});

test('one live endpoint among 100 is always found, and among 1,000 by all but a few requests', {
  skip,
}, async (t) => {
  for (const [count, mayFail] of [
    [99, 0],
    [999, 10],
  ]) {
    const g = await amongRefusing(t, count, ['127.0.0.1']);
    // Which requests fail is chance. But each that does rules out at least 99 endpoints, so only so many can.
    let failed = 0;
    for (let i = 0; i < 20; i++) if ((await g.send(`${P}/`)).status !== 200) failed++;
    ok(failed <= mayFail, `${failed} requests failed`);
  }
});
