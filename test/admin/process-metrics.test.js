// The process metrics, against what the system itself says of each process.
import { deepEqual, equal, ok } from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { test } from 'node:test';
import { serve } from '../support/cli.js';
import { needing } from '../support/programs.js';
import { rig } from '../support/rig.js';
import { until } from '../support/wire.js';
import { childrenOf } from '../support/workers.js';

const ARGS = ['--service=web=http://127.0.0.1:1', '--workers=2'];

/** One metric's values by worker, with the first process's as `first`. */
async function byProcess(g, name) {
  const text = await (await fetch(`${g.adminUrl}/metrics`)).text();
  const samples = text.matchAll(RegExp(`^${name}(?:\\{worker="(\\d+)"\\})? (.*)`, 'gm'));
  return Object.fromEntries([...samples].map(([, worker = 'first', value]) => [worker, Number(value)]));
}

test('CPU, memory and the start are in seconds and bytes', async (t) => {
  const g = await rig(t);
  const cpuSeconds = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e6;
  const [before, cpu, after] = [cpuSeconds(), await g.metric('process_cpu_seconds_total'), cpuSeconds()];
  ok(before <= cpu && cpu <= after, `${cpu} is not between ${before} and ${after}`);
  const resident = await g.metric('process_resident_memory_bytes');
  const heap = await g.metric('nodejs_heap_size_used_bytes');
  ok(2 ** 20 < heap && heap < resident && resident <= 2 * 1024 * process.resourceUsage().maxRSS, `${heap} ${resident}`);
  ok(Math.abs((await g.metric('process_start_time_seconds')) - performance.timeOrigin / 1000) < 1);
});

test('a stall of the event loop shows to every scraper', async (t) => {
  const g = await rig(t);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
  const longest = () => g.metric('nodejs_eventloop_lag_max_seconds');
  await until('the stall', async () => (await longest()) > 0.3);
  const again = await longest();
  ok(again > 0.3 && again < process.uptime(), `${again}`);
});

test('each worker has its own series, also while it is out of descriptors', needing('prlimit'), async (t) => {
  const g = await serve(t, ARGS);
  const [pid] = childrenOf(g.child);
  const limit = (count) => execFileSync('prlimit', [`--pid=${pid}`, `--nofile=${count}:`]);
  limit(777);
  const limits = await byProcess(g, 'process_max_fds');
  deepEqual(Object.keys(limits), ['1', '2', 'first']);
  const [worker, ...others] = Object.keys(limits).filter((key) => limits[key] === 777);
  deepEqual(others, []);
  await until('the count that Linux has', async () => {
    return (await byProcess(g, 'process_open_fds'))[worker] === readdirSync(`/proc/${pid}/fd`).length;
  });
  limit(3);
  ok((await byProcess(g, 'process_cpu_seconds_total'))[worker] > 0);
  equal((await byProcess(g, 'process_max_fds'))[worker], 777);
});

test("a worker's replacement takes over its series", needing('ps'), async (t) => {
  const g = await serve(t, ARGS);
  const before = await byProcess(g, 'process_start_time_seconds');
  process.kill(childrenOf(g.child)[0], 'SIGKILL');
  await g.untilEvent('WorkerDied');
  const after = await until('three processes', async () => {
    const starts = await byProcess(g, 'process_start_time_seconds');
    return Object.keys(starts).length === 3 && starts;
  });
  deepEqual(Object.keys(after), ['1', '2', 'first']);
  equal(Object.keys(after).filter((key) => after[key] > before[key]).length, 1);
});
