// A worker process: it carries traffic, from a table that the primary's changes build.
import '../tune-v8.js';
import type { Socket } from 'node:net';
import { ignoreError } from '../../base/errors.js';
import { inTurn } from '../../base/pacer.js';
import { ProcessMeter } from '../../base/process-usage.js';
import type { Change } from '../../model/change.js';
import type { Tally } from '../../model/traffic.js';
import { talliesOf } from '../../table/traffic-report.js';
import { readTraceSettings } from '../../tracing/settings.js';
import { Replica } from '../replica.js';
import { clusterClientFor } from '../sources.js';
import { type LocalTraffic, serveTraffic } from '../traffic.js';
import { CallChannel } from './calls.js';
import { send, sendRequest, workerOutputs } from './worker-outputs.js';
import { PAGE_SIZE, type PrimaryCalls, type ToWorker, type WorkerCalls } from './worker-protocol.js';

let replica: Replica;
let meter: ProcessMeter;
let traffic: LocalTraffic;
let unsentTallies: Iterator<[string, Tally]>;
const batch: Change[] = [];

const calls: WorkerCalls = {
  async start(config) {
    const { via, authorizationMode, kubeconfig, context } = config;
    const callsCluster = via !== 'direct' || authorizationMode === 'Cluster';
    replica = new Replica(config, callsCluster ? await clusterClientFor(config, { kubeconfig, context }) : undefined);
    const traces = config.disableTraces ? undefined : readTraceSettings(process.env, ignoreError);
    if (traces) {
      const { Tracing } = await import('../../tracing/tracing.js');
      outputs.tracing = new Tracing(traces, outputs.report, replica.cluster?.api.server);
    }
    traffic = await serveTraffic(config, replica, outputs);
    meter = new ProcessMeter();
  },
  async apply({ changes, last }) {
    batch.push(...changes);
    if (!last) return;
    // One read from the primary may hold many batches.
    const whole = batch.splice(0);
    await inTurn(() => traffic.apply(whole));
  },
  async ping() {},
  async totals() {
    const { readTallies: _, ...totals } = await traffic.report();
    return totals;
  },
  usage: () => meter.read(),
  async tallies(from) {
    if (from === 'start') unsentTallies = talliesOf(replica.table)[Symbol.iterator]();
    const page: [string, Tally][] = [];
    while (page.length < PAGE_SIZE) {
      const { done, value } = unsentTallies.next();
      if (done) break;
      page.push(value);
    }
    return page;
  },
  listRequests: (filter) => traffic.requests.list(filter),
  findRequest: (id) => traffic.requests.find(id),
  replay: (order) => traffic.requests.replay(order),
  sendRequests: async (wanted) => traffic.requests.listen(wanted ? sendRequest : undefined),
  whenPodIdle: (podId) => traffic.whenPodIdle(podId),
  close: () => traffic.close().then(() => outputs.tracing?.close()),
};

const primary = new CallChannel<WorkerCalls, PrimaryCalls>(calls, send);
const outputs = workerOutputs((name, argument) => primary.call(name, argument));

function accept(socket: Socket): void {
  send({ kind: 'accepted' });
  // The kernel keeps the TCP options that the primary set, but this one is Node's own.
  socket.allowHalfOpen = true;
  traffic.accept(socket);
}

// A terminal signals the whole process group, and the primary alone decides what follows.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, ignoreError);
// The primary has died.
process.on('disconnect', () => process.exit(1));

process.on('message', (message: ToWorker, socket) => {
  if (message.kind === 'connection') accept(socket as Socket);
  else void primary.receive(message);
});
send({ kind: 'hello' });
