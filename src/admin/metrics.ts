import { VERSION } from '../api/version.js';
import type { ProcessUsage } from '../base/process-usage.js';
import type { Histogram, Tallies, Tally, TrafficTotals } from '../model/traffic.js';
import type { AdminContext } from './admin-context.js';

export type Labels = Record<string, string>;
export type Sample = [labels: Labels, value: number | Histogram];

/** What one scrape knows of the traffic. */
export interface Scrape extends TrafficTotals {
  services: Tallies;
  /** This process, and its workers. */
  processes: ProcessUsage[];
}

export interface Family {
  name: string;
  type: 'counter' | 'gauge' | 'histogram';
  help: string;
  /** Samples are read one at a time, with traffic in between, so a long run of them must come from a generator. */
  samples(context: AdminContext, traffic: Scrape): Iterable<Sample>;
}

function perService(read: (tally: Tally) => Sample[] | Sample[1]): Family['samples'] {
  return function* (_, traffic) {
    for (const [key, tally] of traffic.services) {
      const [namespace = '', service = ''] = key.split('/');
      const found = read(tally);
      if (!Array.isArray(found)) yield [{ namespace, service }, found];
      else for (const [labels, value] of found) yield [{ namespace, service, ...labels }, value];
    }
  };
}

function perProbe(
  read: (prober: { totals: Record<string, number>; durations: Histogram }) => Sample[],
): Family['samples'] {
  return function* ({ supervisor }) {
    for (const { pod, containers } of [...supervisor.monitors()]) {
      for (const { container, probers } of containers) {
        const owner = { container: container.name, pod: pod.name, namespace: pod.namespace };
        for (const prober of Object.values(probers)) {
          for (const [labels, value] of read(prober)) yield [{ probe_type: prober.type, ...labels, ...owner }, value];
        }
      }
    }
  };
}

/** Not a sum, since limits on descriptors and stalls of the event loop are each process's own. */
function perProcess(read: (usage: ProcessUsage) => number | undefined): Family['samples'] {
  return function* (_, { processes }) {
    for (const usage of processes) {
      const value = read(usage);
      const labels: Labels = usage.worker ? { worker: `${usage.worker}` } : {};
      if (value !== undefined) yield [labels, value];
    }
  };
}

function perCertificate(time: 'expiresAt' | 'warnsAt'): Family['samples'] {
  return ({ certificates }) => certificates().map((each) => [{ file: each.file }, Math.floor(each[time] / 1000)]);
}

function by(label: string, counts: Record<string, number>): Sample[] {
  return Object.entries(counts).map(([key, count]) => [{ [label]: key }, count]);
}

function single(read: (context: AdminContext, traffic: Scrape) => number | boolean): Family['samples'] {
  return (context, traffic) => [[{}, Number(read(context, traffic))]];
}

function* endpointCounts({ table }: AdminContext): Generator<Sample> {
  for (const { spec, destinations } of table.services.all()) {
    const { namespace, name: service } = spec;
    const endpoints = destinations.flatMap((destination) => destination.readiness().endpoints);
    const ready = endpoints.filter((endpoint) => endpoint.ready).length;
    yield [{ namespace, service, state: 'ready' }, ready];
    yield [{ namespace, service, state: 'unready' }, endpoints.length - ready];
  }
}

const family =
  (type: Family['type']) =>
  (name: string, help: string, samples: Family['samples']): Family => ({ name, type, help, samples });
const [counter, gauge, histogram] = [family('counter'), family('gauge'), family('histogram')];

/** Under the names that Prometheus's own clients give them, so that dashboards for those work. */
const PROCESS_FAMILIES: Family[] = (
  [
    [counter, 'process_cpu_seconds_total', 'CPU time.', (usage) => usage.userSeconds + usage.systemSeconds],
    [counter, 'process_cpu_user_seconds_total', 'CPU time outside the kernel.', (usage) => usage.userSeconds],
    [counter, 'process_cpu_system_seconds_total', 'CPU time in the kernel.', (usage) => usage.systemSeconds],
    [gauge, 'process_start_time_seconds', 'When the process started.', (usage) => usage.startSeconds],
    [gauge, 'process_resident_memory_bytes', 'Resident memory.', (usage) => usage.residentBytes],
    [gauge, 'process_open_fds', 'Open file descriptors. Only on Linux.', (usage) => usage.openDescriptors],
    [gauge, 'process_max_fds', 'The limit on file descriptors. Only on Linux.', (usage) => usage.maxDescriptors],
    [gauge, 'nodejs_heap_size_used_bytes', 'JavaScript heap in use.', (usage) => usage.heapUsedBytes],
    [gauge, 'nodejs_heap_size_total_bytes', 'JavaScript heap allocated.', (usage) => usage.heapTotalBytes],
    [gauge, 'nodejs_external_memory_bytes', 'Buffers outside the heap.', (usage) => usage.externalBytes],
    [gauge, 'nodejs_eventloop_lag_seconds', 'How late a 50 ms timer last fired.', (usage) => usage.lagSeconds.last],
    [gauge, 'nodejs_eventloop_lag_p50_seconds', "The last minute's median lag.", (usage) => usage.lagSeconds.p50],
    [gauge, 'nodejs_eventloop_lag_p99_seconds', "The last minute's 99th percentile.", (usage) => usage.lagSeconds.p99],
    [gauge, 'nodejs_eventloop_lag_max_seconds', "The last minute's longest lag.", (usage) => usage.lagSeconds.max],
  ] satisfies [typeof gauge, string, string, Parameters<typeof perProcess>[0]][]
).map(([kind, name, help, read]) => kind(name, help, perProcess(read)));

/** Every metric. They are worked out on a scrape from plain counts, so a request pays for no labels. */
export const FAMILIES: Family[] = [
  counter(
    'slashgate_requests_total',
    'Finished requests, by status. 499 is a client that left before the reply.',
    perService((tally) => by('code', tally.codes)),
  ),
  histogram(
    'slashgate_request_duration_seconds',
    'Time from choosing an endpoint to the end of the reply, or to the 101.',
    perService((tally) => tally.durations),
  ),
  gauge(
    'slashgate_requests_in_flight',
    'Requests under way, without tunnels.',
    perService((tally) => tally.inFlight),
  ),
  counter(
    'slashgate_received_bytes_total',
    'Body and tunnel bytes from clients.',
    perService((tally) => tally.receivedBytes),
  ),
  counter(
    'slashgate_sent_bytes_total',
    'Body and tunnel bytes from backends, before any rewriting.',
    perService((tally) => tally.sentBytes),
  ),
  counter(
    'slashgate_tunnels_total',
    'Tunnels opened.',
    perService((tally) => tally.tunnels),
  ),
  gauge(
    'slashgate_tunnels_open',
    'Tunnels open now.',
    perService((tally) => tally.openTunnels),
  ),
  counter(
    'slashgate_retries_total',
    'Further attempts after a failed one.',
    perService((tally) => tally.retries),
  ),
  counter(
    'slashgate_ejections_total',
    'Times that an endpoint was passed over after connect failures.',
    perService((tally) => tally.passOvers),
  ),
  counter(
    'slashgate_outlier_ejections_total',
    'Times that an endpoint was passed over because its requests kept failing while others succeeded.',
    perService((tally) => tally.outliers),
  ),
  gauge('slashgate_endpoints', "Endpoints over all of a service's ports, by whether they get traffic.", endpointCounts),
  counter('slashgate_refusals_total', 'Requests refused before they were tied to a service, by status.', (_, traffic) =>
    by('code', traffic.refusals),
  ),
  counter(
    'slashgate_own_replies_total',
    'Requests that the gateway answered itself and did not refuse, such as /healthz and the probe endpoint, by status.',
    (_, traffic) => by('code', traffic.ownReplies),
  ),
  gauge(
    'slashgate_connections_open',
    'Client connections on the traffic listener.',
    single((_, traffic) => traffic.connections),
  ),
  counter(
    'slashgate_log_lines_dropped_total',
    'Log lines that were dropped, because the log was not read or could not be written.',
    single((_, traffic) => traffic.droppedLogLines),
  ),
  counter('slashgate_reloads_total', 'Reloads of the manifests, by result.', ({ reloads: { success, failure } }) =>
    by('result', { success, failure }),
  ),
  gauge(
    'slashgate_last_reload_successful',
    'Whether the manifests in use are those on disk.',
    single(({ reloads }) => !reloads.lastFailed),
  ),
  counter(
    'slashgate_lifecycle_handler_http_fallbacks_total',
    'HTTPS hooks that were sent again over HTTP.',
    single(({ supervisor }) => supervisor.fallbacks),
  ),
  counter(
    'prober_probe_total',
    'Declared probes run, by result.',
    perProbe(({ totals }) => by('result', totals)),
  ),
  histogram(
    'prober_probe_duration_seconds',
    'Time that declared probes took.',
    perProbe(({ durations }) => [[{}, durations]]),
  ),
  gauge(
    'slashgate_cluster_connected',
    'Whether the API server is being followed. At 0, the last known state is served.',
    ({ cluster }) => (cluster ? [[{}, Number(cluster.connected)]] : []),
  ),
  gauge('slashgate_session_store_up', 'Whether the session store answers.', ({ sessionStore }) => [
    [{}, Number(sessionStore.isUp)],
  ]),
  gauge(
    'slashgate_certificate_expiration_timestamp_seconds',
    'When a certificate in use expires, or the first of its chain does, by file.',
    perCertificate('expiresAt'),
  ),
  gauge(
    'slashgate_certificate_warning_timestamp_seconds',
    'When its renewal is overdue: with a quarter of its life left, and at most 30 days.',
    perCertificate('warnsAt'),
  ),
  gauge('slashgate_build_info', 'Always 1; the label gives the version.', () => [[{ version: VERSION }, 1]]),
  ...PROCESS_FAMILIES,
];
