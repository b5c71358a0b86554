// The threshold logic and the schedule, on a fake clock.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { ContainerHealth } from '../../dist/health/container-health.js';
import { PROBE_DEFAULTS } from '../../dist/model/probe.js';

const settle = () => new Promise(setImmediate);
const outcome = (passed) => ({ result: passed ? 'success' : 'failure', message: 'why', durationMs: 1 });

function container(probes, run, turn = { rank: 0, lateMs: 0 }) {
  const warnings = [];
  const full = Object.fromEntries(
    Object.entries(probes).map(([type, probe]) => [type, { ...PROBE_DEFAULTS, action: type, ...probe }]),
  );
  const health = new ContainerHealth(
    { name: 'c', probes: full },
    { run, warn: (_, message) => warnings.push(message), onChange() {}, mayRunEarly: () => false },
  );
  health.start(turn, false);
  return Object.assign(health, { warnings });
}

/** How many of the last results are `value`. */
const streak = (results, value) => results.length - 1 - results.lastIndexOf(!value);

test('for any sequence of results, the verdict is that of the last threshold reached', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const threshold = fc.integer({ min: 1, max: 4 });
  const holds = async (type, results, failureThreshold, wanted) => {
    const successThreshold = type === 'Readiness' ? wanted : 1;
    const seen = [];
    const subject = container({ [type]: { failureThreshold, successThreshold } }, async () => outcome(seen.at(-1)));
    let ready = type === 'Liveness';
    for (const [i, passed] of results.entries()) {
      seen.push(passed);
      t.mock.timers.tick(i === 0 ? 1 : 10_000);
      await settle();
      const failures = streak(seen, false);
      if (streak(seen, true) >= successThreshold) ready = true;
      if (failures >= failureThreshold) ready = false;
      equal(subject.health.state === 'Ready', ready);
      equal(subject.health.state === 'Ejected', type !== 'Readiness' && failures >= failureThreshold);
      const count =
        failures < failureThreshold
          ? `${failures}/${failureThreshold}, will be ignored`
          : `${failureThreshold}/${failureThreshold}`;
      deepEqual(subject.warnings.splice(0), passed ? [] : [`${type} probe failed (${count}): why`]);
      if (type === 'Startup' && passed) break;
    }
    subject.stop();
  };
  const types = fc.constantFrom('Startup', 'Readiness', 'Liveness');
  await fc.assert(
    fc.asyncProperty(types, fc.array(fc.boolean(), { maxLength: 30, size: 'max' }), threshold, threshold, holds),
    { seed: 7, numRuns: 300 },
  );
});

test('a probe waits for its initial delay, never overlaps itself, and a late result does not count', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const pending = [];
  const subject = container(
    { Readiness: { initialDelaySeconds: 5 } },
    () => new Promise((resolve) => pending.push(resolve)),
  );
  t.mock.timers.tick(4999);
  equal(pending.length, 0);
  for (const ms of [1, 10_000, 10_000]) t.mock.timers.tick(ms);
  equal(pending.length, 1);
  pending[0](outcome(false));
  await settle();
  equal(pending.length, 2);
  subject.stop();
  pending[1](outcome(true));
  await settle();
  equal(subject.health.state, 'Starting');
});

test('after an ejection, readiness must pass again', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const passes = { Readiness: true, Liveness: true };
  const subject = container(
    { Readiness: { periodSeconds: 999 }, Liveness: { failureThreshold: 1 } },
    async ({ action }) => outcome(passes[action]),
  );
  const states = [];
  for (const change of [{}, { Liveness: false, Readiness: false }, { Liveness: true }]) {
    Object.assign(passes, change);
    t.mock.timers.tick(10_000);
    await settle();
    states.push(subject.health.state);
  }
  deepEqual(states, ['Ready', 'Ejected', 'Starting']);
});

test('pods that appear together are spread over the period', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  let runs = 0;
  for (let rank = 0; rank < 1000; rank++)
    container({ Readiness: {} }, async () => outcome(++runs), { rank, lateMs: 0 });
  const perSecond = [];
  for (let step = 1; step <= 300; step++) {
    t.mock.timers.tick(100);
    await settle();
    if (step % 10 === 0) [, runs] = [perSecond.push(runs), 0];
  }
  equal(perSecond[0], 1000);
  ok(Math.max(...perSecond.slice(20)) <= 170 && Math.min(...perSecond.slice(20)) >= 70, `${perSecond}`);
});
