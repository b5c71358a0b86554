import type { PodView, ProbeView, ServiceView } from '../admin/views.js';
import type { GatewayEvent } from '../model/event-log.js';
import { showPort } from '../model/service.js';
import { AdminClient, pathOf, type ServerFlags, select } from './admin-client.js';
import { columns } from './columns.js';
import { lastSeen } from './get.js';

function fields(rows: (string | number | undefined)[][], indent = ''): string {
  return columns(
    rows.filter(([, value]) => value !== undefined).map(([label, value = '']) => [label ? `${label}:` : '', value]),
    indent,
  );
}

/** A label, and its values one under the other. */
function several(label: string, values: string[]): string[][] {
  return values.length > 0 ? values.map((value, i) => [i === 0 ? label : '', value]) : [[label, '<none>']];
}

function lastResult({ recent, failures, failureThreshold }: ProbeView): string {
  const last = recent.at(-1);
  if (!last) return 'not run yet';
  return last.result === 'failure'
    ? `failed (${failures}/${failureThreshold}): ${last.message}`
    : `passed in ${last.durationMs}ms`;
}

function podSections(pod: PodView): string[] {
  const containers = pod.containers.flatMap(({ name, probes, postStart, preStop }) => [
    fields([[name, '']], '  '),
    fields(
      [
        ...probes.flatMap((probe) => [
          [probe.type, probe.description],
          ['', lastResult(probe)],
        ]),
        ['PostStart', postStart],
        ['PreStop', preStop],
      ],
      '    ',
    ),
  ]);
  return [
    fields([
      ['Name', pod.metadata.name],
      ['Namespace', pod.metadata.namespace],
      ['Source', pod.source],
      ['Status', pod.state],
      ['Reason', pod.reason || undefined],
      ['Restart Count', pod.restarts],
      ['IP', pod.address ?? '<none>'],
      ['Ports', pod.ports.map(showPort).join(', ') || '<none>'],
      ['Grace Period', `${pod.terminationGracePeriodSeconds}s`],
      ['In Flight', pod.inFlight],
    ]),
    ...(containers.length > 0 ? ['Containers:', ...containers] : []),
  ];
}

function serviceSections(service: ServiceView): string[] {
  const ports = service.ports.flatMap((port) => [
    ['Port', `${port.name || '<unset>'}  ${port.port}/${port.scheme}${port.http2 ? ' (HTTP/2)' : ''}`],
    ...several('URLs', [port.url, port.hostnameUrl]),
    ...several(
      'Endpoints',
      port.endpoints.map(
        ({ address, pod, ready, reason }) =>
          `${address}${pod ? ` (${pod})` : ''} ${ready ? 'ready' : `not ready: ${reason}`}`,
      ),
    ),
  ]);
  return [
    fields([
      ['Name', service.metadata.name],
      ['Namespace', service.metadata.namespace],
      ['Source', service.source],
      ...several(
        'Settings',
        Object.entries(service.settings).map(([name, value]) => `${name}=${value}`),
      ),
      ['Session Affinity', service.sessionAffinity],
      ...ports,
      ...(service.problems.length > 0 ? several('Problems', service.problems) : []),
    ]),
  ];
}

function eventsSection({ kind, metadata }: PodView | ServiceView, events: GatewayEvent[]): string {
  const rows = events
    .filter(
      ({ involvedObject: about }) =>
        about.kind === kind && about.namespace === metadata.namespace && about.name === metadata.name,
    )
    .map((event) => [event.type, event.reason, lastSeen(event), event.source.component, event.message]);
  const heading = ['Type', 'Reason', 'Age', 'From', 'Message'];
  return rows.length > 0
    ? `Events:\n${columns([heading, heading.map((word) => '-'.repeat(word.length)), ...rows], '  ')}`
    : 'Events:   <none>';
}

export async function describe(type: string, name: string | undefined, flags: ServerFlags): Promise<void> {
  const client = new AdminClient(flags);
  const body = await client.get<PodView | ServiceView | { items: (PodView | ServiceView)[] }>(
    pathOf(select(type, name, flags.namespace, ['pods', 'services'])),
  );
  const { items: events } = await client.get<{ items: GatewayEvent[] }>('/api/v1/events');
  const texts = ('items' in body ? body.items : [body]).map((view) =>
    [...(view.kind === 'Pod' ? podSections(view) : serviceSections(view)), eventsSection(view, events)].join('\n'),
  );
  if (texts.length > 0) console.log(texts.join('\n\n\n'));
  else console.error('No resources found.');
}
