// What can be asked of the inspector, whichever listener asks. Who may ask is for that listener to check.
import { ignoreError } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { formatDuration, parseDurationMs } from '../base/units.js';
import type { Change } from '../model/change.js';
import { GatewayError } from '../model/errors.js';
import type { CaptureList, RequestList, RequestRecord } from '../model/request-record.js';
import { keyOf } from '../model/service.js';
import type { Table } from '../table/table.js';
import { curlFor } from './curl.js';
import { readFilter, readParameter } from './filter.js';
import { harOf } from './har.js';
import type { Listed, RequestSource, StoredRequest } from './inspector.js';
import { originalOf, recordOf } from './record.js';
import { type Original, orderFor } from './replay.js';

const SWITCH_MS = 15 * 60_000;
const LONGEST_SWITCH_MS = 24 * 3_600_000;

type Query = Parameters<typeof readFilter>[0];
type Named = { namespace: string; name: string };

export interface RequestsApiOptions {
  table: Table;
  source: RequestSource;
  /** Capture is on for all services. */
  inspect: boolean;
  /** Resolves once new requests see the changes. */
  apply(changes: Change[]): Promise<void>;
}

function readSwitchMs(text: string): number {
  const ms = parseDurationMs(text);
  if (ms > 0 && ms <= LONGEST_SWITCH_MS) return ms;
  throw new Error(`${formatDuration(ms)} is not between 1ms and 24h; for longer, use the setting inspect`);
}

function capturedPartOf(stored: StoredRequest): Original {
  const original = originalOf(stored);
  if (original) return original;
  const message = `the request ${stored.summary.id} has no capture; turn capture on for its service, and send it again`;
  throw new GatewayError('Invalid', message);
}

export class RequestsApi {
  readonly #options: RequestsApiOptions;
  readonly #switches = new Map<string, Named & { until: string; timer: NodeJS.Timeout }>();

  constructor(options: RequestsApiOptions) {
    this.#options = options;
  }

  async list(query: Query): Promise<RequestList> {
    const filter = readFilter(query);
    const parts = await this.#options.source.list(filter);
    const rank = ({ summary }: Listed['items'][number]): number => (summary.waiting ? 1 : 0);
    const all = parts.flatMap(({ items }) => items).sort((a, b) => rank(b) - rank(a) || b.endedAt - a.endedAt);
    const items = all.slice(0, filter.limit).map(({ summary }) => summary);
    const missed = parts.reduce((sum, part) => sum + part.missed, filter.after ? all.length - items.length : 0);
    const cursor = parts.map((part) => part.cursor).join();
    return { kind: 'RequestList', apiVersion: 'v1', metadata: { cursor, missed }, items };
  }

  async record(id: string): Promise<RequestRecord> {
    return recordOf(await this.#find(id));
  }

  /** `origin` is the traffic listener's, here and for a HAR file. */
  async curl(id: string, origin: string): Promise<string> {
    const stored = await this.#find(id);
    if (stored.summary.method === 'CONNECT') throw new GatewayError('Invalid', "a tunnel's traffic is not kept");
    return curlFor(capturedPartOf(stored), stored.summary.user, origin);
  }

  async harOfOne(id: string, origin: string): Promise<AsyncIterable<string>> {
    return harOf([await this.#find(id)], origin);
  }

  async harOfList(query: Query, origin: string): Promise<AsyncIterable<string>> {
    const { items } = await this.list(query);
    const { source } = this.#options;
    async function* oldestFirst(): AsyncGenerator<StoredRequest> {
      // Traffic goes on meanwhile, and may push a request out before its turn.
      for (const summary of items.reverse())
        yield (summary.captured && (await source.find(summary.id))) || {
          summary: { ...summary, captured: false },
          capture: undefined,
        };
    }
    return harOf(oldestFirst(), origin);
  }

  /** `json` is a `Replay`, and `address` that of whoever asks for it. */
  async replay(id: string, json: string, address: string): Promise<RequestRecord> {
    const order = orderFor(capturedPartOf(await this.#find(id)), json, address);
    return recordOf(await this.#options.source.replay(order));
  }

  captures(writable: boolean): CaptureList {
    const { table, inspect } = this.#options;
    const bySetting = table.usersOf.inspect > 0 ? table.services.all().filter(({ settings }) => settings.inspect) : [];
    const switched = [...this.#switches.values()].filter(
      ({ namespace, name }) => table.services.get(namespace, name)?.settings.inspect === undefined,
    );
    const items = [
      ...bySetting.map(({ spec: { namespace, name } }) => ({ namespace, name })),
      ...switched.map(({ namespace, name, until }) => ({ namespace, name, until })),
    ];
    return { kind: 'CaptureList', apiVersion: 'v1', all: inspect, writable, items };
  }

  /** Resolves once new requests are captured. */
  async switchOn({ namespace, name }: Named, duration: unknown): Promise<void> {
    const ms = readParameter('for', duration, readSwitchMs) ?? SWITCH_MS;
    const service = this.#options.table.services.get(namespace, name);
    const described = `services ${quoted(name)}`;
    if (!service)
      throw new GatewayError('NotFound', `${described} not found in namespace ${quoted(namespace)}`, {
        name,
        kind: 'services',
      });
    if (service.settings.inspect === false)
      throw new GatewayError('Forbidden', `${described} may not be captured: it has the setting inspect=false`);
    const key = keyOf(service.spec);
    clearTimeout(this.#switches.get(key)?.timer);
    const timer = setTimeout(() => this.switchOff({ namespace, name }).catch(ignoreError), ms).unref();
    this.#switches.set(key, { namespace, name, until: new Date(Date.now() + ms).toISOString(), timer });
    await this.#publish();
  }

  async switchOff(service: Named): Promise<void> {
    clearTimeout(this.#switches.get(keyOf(service))?.timer);
    this.#switches.delete(keyOf(service));
    await this.#publish();
  }

  close(): void {
    for (const { timer } of this.#switches.values()) clearTimeout(timer);
  }

  #publish(): Promise<void> {
    return this.#options.apply([{ kind: 'captures', services: [...this.#switches.keys()] }]);
  }

  async #find(id: string): Promise<StoredRequest> {
    const found = await this.#options.source.find(id);
    if (found) return found;
    const message = `requests ${quoted(id)} not found: only the latest are kept, and none across a restart`;
    throw new GatewayError('NotFound', message, { name: id, kind: 'requests' });
  }
}
