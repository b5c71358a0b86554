import { setTimeout as sleep } from 'node:timers/promises';
import type { PodView, ServiceView } from '../admin/views.js';
import { ConfigError } from '../model/errors.js';
import type { GatewayEvent } from '../model/event-log.js';
import { AdminClient, pathOf, type Resource, type Selection, type ServerFlags, select } from './admin-client.js';
import { columns } from './columns.js';
import { getRequests, type RequestFlags } from './get-requests.js';

const WATCH_POLL_MS = 500;
const MAX_ADDRESSES = 3;

type GetFlags = ServerFlags & RequestFlags;
type Listed = Exclude<Resource, 'requests'>;

type Item = ServiceView | PodView | GatewayEvent;

const HEADINGS: Record<Listed, string[]> = {
  services: ['NAMESPACE', 'NAME', 'PORT(S)', 'READY', 'ENDPOINTS'],
  pods: ['NAMESPACE', 'NAME', 'READY', 'STATUS', 'RESTARTS', 'IP', 'REASON'],
  events: ['NAMESPACE', 'LAST SEEN', 'TYPE', 'REASON', 'OBJECT', 'MESSAGE'],
};

/** `45s`, `12m`, `3h` or `2d`. */
function age(timestamp: string): string {
  const seconds = Math.max(0, Math.round((Date.now() - Date.parse(timestamp)) / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)}h` : `${Math.floor(seconds / 86_400)}d`;
}

export function lastSeen({ count, firstTimestamp, lastTimestamp }: GatewayEvent): string {
  return age(lastTimestamp) + (count > 1 ? ` (x${count} over ${age(firstTimestamp)})` : '');
}

function rowOf(item: Item): string[] {
  const { namespace = '', name } = item.metadata;
  if (item.kind === 'Pod')
    return [
      namespace,
      name,
      item.ready ? '1/1' : '0/1',
      item.state,
      `${item.restarts ?? 0}`,
      item.address ?? '<none>',
      item.reason,
    ];
  if (item.kind === 'Event') {
    const object = `${item.involvedObject.kind.toLowerCase()}/${item.involvedObject.name}`;
    return [namespace, lastSeen(item), item.type, item.reason, object, item.message];
  }
  const endpoints = item.ports.flatMap((port) => port.endpoints);
  const ready = endpoints.filter((endpoint) => endpoint.ready).map(({ address }) => address);
  const more = ready.length > MAX_ADDRESSES ? ` + ${ready.length - MAX_ADDRESSES} more...` : '';
  const ports = item.ports.map((port) => (port.name ? `${port.name}:${port.port}` : port.port)).join(',');
  return [
    namespace,
    name,
    ports || '<none>',
    `${ready.length}/${endpoints.length}`,
    (ready.slice(0, MAX_ADDRESSES).join(',') || '<none>') + more,
  ];
}

function concerns({ namespace, name }: Selection, { involvedObject }: GatewayEvent): boolean {
  return (!namespace || involvedObject.namespace === namespace) && (!name || involvedObject.name === name);
}

/** Prints each item that is new or has changed: as a row, or as one line of JSON. */
function watchPrinter(resource: Listed, json: boolean): (items: Item[]) => void {
  const widths: number[] = [];
  const printed = new Map<string, string>();
  let heading = json ? [] : [HEADINGS[resource]];
  return (items) => {
    const changed = items.filter((item) => {
      const key = `${item.metadata.namespace}/${item.metadata.name}`;
      const state = item.kind === 'Event' ? `${item.count}` : rowOf(item).join();
      return printed.get(key) !== state && printed.set(key, state);
    });
    const text = json
      ? changed.map((item) => JSON.stringify(item)).join('\n')
      : columns([...heading, ...changed.map(rowOf)], '', widths);
    heading = [];
    if (text) console.log(text);
  };
}

export async function get(type: string, name: string | undefined, flags: GetFlags): Promise<void> {
  const selection = select(type, name, flags.namespace, ['services', 'pods', 'events', 'requests']);
  const { resource } = selection;
  const client = new AdminClient(flags);
  if (resource === 'requests') return getRequests(client, selection.name, flags);
  if (flags.service ?? flags.status) throw new ConfigError('--service and --status are only for "get requests"');
  const read = async (): Promise<{ body: object; items: Item[] }> => {
    const body = await client.get<Item | { items: Item[] }>(pathOf(selection));
    if (!('items' in body)) return { body, items: [body] };
    const items = body.items.filter((item) => item.kind !== 'Event' || concerns(selection, item));
    return { body: { ...body, items }, items };
  };

  const { body, items } = await read();
  if (!flags.watch) {
    if (flags.output) console.log(JSON.stringify(body, null, 2));
    else if (items.length > 0) console.log(columns([HEADINGS[resource], ...items.map(rowOf)]));
    else console.error(`No resources found${selection.namespace ? ` in ${selection.namespace} namespace` : ''}.`);
    return;
  }
  const print = watchPrinter(resource, flags.output === 'json');
  const printAll = async (): Promise<void> => print((await read()).items);
  if (resource === 'events')
    await client.watchEvents(printAll, (event) => print(concerns(selection, event) ? [event] : []));
  for (print(items); ; await printAll()) await sleep(WATCH_POLL_MS);
}
