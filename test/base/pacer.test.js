// The order in which long work runs. bench/busy.js and bench/reload.js measure what it costs a request.
import { equal, match, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { forEachInSlices, nextSlice, Pacer, sliceIsOver } from '../../dist/base/pacer.js';
import { Loader } from '../../dist/discovery/local/loader.js';
import { NOTHING } from '../../dist/discovery/local/local-state.js';
import { planFor } from '../../dist/discovery/local/plan.js';
import { Supervisor } from '../../dist/health/supervisor.js';
import { readConfig } from '../../dist/runtime/read-config.js';
import { loaderOptions } from '../../dist/runtime/sources.js';
import { list, pod, tempFile } from '../support/rig.js';
import { until } from '../support/wire.js';

function block(ms) {
  for (const end = performance.now() + ms; performance.now() < end; );
}

/** Returns what moves both clocks on. They stand still otherwise, so that a busy machine changes nothing. */
function ownClocks(t) {
  let now = performance.now();
  t.mock.method(performance, 'now', () => now);
  t.mock.method(process, 'cpuUsage', (before) => ({ user: now * 1000 - (before?.user ?? 0), system: 0 }));
  return (ms) => (now += ms);
}

test('jobs of both kinds take turns with each other and with the event loop', async () => {
  let order = '';
  const step = (name) => {
    block(30);
    order += name;
    setImmediate(() => (order += '.'));
  };
  const awaiting = async () => {
    for (let i = 0; i < 3; i++) {
      if (sliceIsOver()) await nextSlice();
      step('a');
    }
  };
  await Promise.all([awaiting(), forEachInSlices([1, 2, 3], () => step('b'))]);
  // On a busy machine the last job may find its end in the turn of its last step.
  await nextTurn();
  equal(order, 'a.b.a.b.a.b.');
});

/** Each takes a step that is longer than the shortest slice, and runs it thirty times. */
const JOBS = {
  'a reload': (step) => forEachInSlices(Array(30), step),
  probes: (step, pacer = new Pacer()) => Promise.all(Array.from({ length: 30 }, () => pacer.run(step))),
};

for (const [name, job] of Object.entries(JOBS)) {
  test(`under heavy traffic, slices grow for ${name}`, async (t) => {
    const spend = ownClocks(t);
    let order = '';
    let traffic = setImmediate(function serve() {
      spend(40);
      order += '.';
      traffic = setImmediate(serve);
    });
    await job(() => {
      spend(2.5);
      order += 'x';
    });
    clearImmediate(traffic);
    match(order, /xxxx/);
    ok(!order.includes('x'.repeat(15)), `a slice had no bound: ${order}`);
  });
}

test('a hook does not wait behind the probes that are due', async (t) => {
  const PODS = 100;
  const container = { readinessProbe: { tcpSocket: { port: 1 } }, lifecycle: { preStop: { sleep: { seconds: 0 } } } };
  const filename = tempFile(t, 'm.json', list(Array.from({ length: PODS }, (_, i) => pod(`p${i}`, 1, container))));
  const load = await new Loader(loaderOptions(readConfig({ filename }))).load();
  const { groups, state } = await planFor(load, NOTHING, (host) => ({ hosts: [{ host }] }));
  let probes = 0;
  const dial = () => {
    probes++;
    block(3);
    return () => {};
  };
  const supervisor = new Supervisor({ network: { dial }, report() {}, hooks: true, async publish() {} });
  t.after(() => supervisor.close());
  supervisor.accept(groups.flat());
  // The first probes are due 1 ms apart.
  block(2 * PODS);
  await until('the first probe', () => probes > 0);
  await supervisor.drain([...state.pods.values()][0]);
  ok(probes < PODS / 2, `the hook ran after ${probes} probes`);
});
