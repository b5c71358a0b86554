// The helpers whose mistakes would let other tests pass, or fail by chance.
import { deepEqual, equal, rejects } from 'node:assert/strict';
import { test } from 'node:test';
import { run } from '../support/cli.js';
import { P, rig } from '../support/rig.js';
import { closedPort } from '../support/wire.js';

test('an unknown metric or label throws, and a known one without a sample is 0', async (t) => {
  const g = await rig(t);
  for (const count of [0, 1]) {
    equal(await g.metric('slashgate_requests_total{code="200",service="web"}'), count);
    equal(await g.metric('slashgate_request_duration_seconds_count'), count);
    equal(await g.metric('slashgate_requests_total{code="500"}'), 0);
    await rejects(g.metric('slashgate_requests'), /no metric slashgate_requests$/);
    await rejects(g.metric('slashgate_requests_total{status="200"}'), /no label status/);
    await g.send(`${P}/`);
  }
  await rejects(g.metric('slashgate_requests_total{state="ready"}'), /no label state/);
});

test('a closed port is not given to another process, even one that begins its search there', async (t) => {
  const mine = await closedPort();
  const script = `Object.defineProperty(process, 'pid', { value: ${process.pid} });
    const { closedPort } = await import('./test/support/wire.js');
    process.stdout.write(String(await closedPort()));`;
  const { code, out } = await run(t, [process.execPath, '--input-type=module', '-e', script]);
  deepEqual([code, Number(out) === mine], [0, false]);
});
