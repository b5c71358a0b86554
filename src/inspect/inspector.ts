// One process's records of its requests. They stay here until somebody asks.
import { isOpenRoute } from '../access/hosts.js';
import { forEachInSlices } from '../base/pacer.js';
import type { Caller } from '../model/caller.js';
import type { Client } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { RequestSummary } from '../model/request-record.js';
import type { Route } from '../model/route.js';
import { keyOf } from '../model/service.js';
import type { Settings } from '../model/settings.js';
import { NO_REPLY, type RequestContext, type Writes } from '../proxy/context.js';
import type { ExitObserver } from '../proxy/recorder.js';
import { settingsAt } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { Capturing, type Room, type StoredCapture } from './capture.js';
import { type Filter, matches, newMark, partsOfId } from './filter.js';
import { Hangs } from './hangs.js';
import { ReplayClient, type ReplayOrder } from './replay-client.js';
import { Shelves } from './shelves.js';
import { type Slot, Tail } from './tail.js';

const MiB = 2 ** 20;
// These are for all workers together. With the tail, which takes 12 MiB at the very worst, they make 64 MiB.
const TAIL_LENGTH = 1000;
const FAILURE_BYTES = 8 * MiB;
const CAPTURE_BYTES = 32 * MiB;
const IN_FLIGHT_BYTES = 12 * MiB;
const FAILURES_ON_SHELF = 100;
const CAPTURES_ON_SHELF = 200;
/** Measured: a record's objects, its short strings and its share of a shelf. */
const RECORD_BYTES = 1000;
const ATTEMPT_BYTES = 150;
const MAX_REPLAYS = 16;

/** A request as it is kept, and as it travels from a worker. */
export interface StoredRequest {
  summary: RequestSummary;
  capture: StoredCapture | undefined;
}

interface Kept extends StoredRequest {
  number: number;
  endedAt: number;
  bytes: number;
}

/** One mark's part of a list, with its newest request first. */
export interface Listed {
  cursor: string;
  missed: number;
  items: { endedAt: number; summary: RequestSummary }[];
}

export type RequestListener = (request: RequestSummary) => void;

/** The requests of the processes that carry traffic. */
export interface RequestSource {
  list(filter: Filter): Promise<Listed[]>;
  find(id: string): Promise<StoredRequest | undefined>;
  /** Resolves to the new request once it has ended. */
  replay(order: ReplayOrder): Promise<StoredRequest>;
  /** Takes the place of an earlier listener. Without one, no summary is made or sent for it. */
  listen(listener: RequestListener | undefined): void;
}

export interface InspectorOptions {
  table: Table;
  /** Capture is on for all services. */
  inspect: boolean;
  workers: number;
  maxHeaderSize: number;
  routeOf(caller: Pick<Caller, 'method' | 'host' | 'url'>): Route | undefined;
  /** Hands a replay to the pipeline. */
  handle(client: Client): void;
}

/** Text may take two bytes for each character. */
function bytesOf({ path, error, user, namespace, service, pod, attempts }: RequestSummary): number {
  let chars = 0;
  for (const text of [path, error, user, namespace, service, pod]) chars += text?.length ?? 0;
  for (const { cause } of attempts) chars += cause?.length ?? 0;
  return RECORD_BYTES + ATTEMPT_BYTES * attempts.length + 2 * chars;
}

function capturedBytes({ heads, requestBody, replyBody }: StoredCapture): number {
  return 2 * heads.length + (requestBody?.start.length ?? 0) + (replyBody?.start.length ?? 0);
}

/** Each kind has a shelf of its own, so that strangers' 401s, a scan's 404s or a poll's 500s do not push out a POST's. */
function kindOf({ client, status, progress }: RequestContext, failed: boolean): string {
  return `${status} ${failed} ${progress ? 'sent' : 'refused'} ${client.method === 'GET'}`;
}

/** Health checks, probes and the status page's own calls would fill the tail. */
function isRoutine({ client, route, status, error }: RequestContext): boolean {
  if (client.replayOf !== undefined) return false;
  return status < 400 || (status >= NO_REPLY && (error === undefined || isOpenRoute(client, route)));
}

function isSameRoute(a: Route | undefined, b: Route | undefined): boolean {
  return a !== undefined && (['action', 'kind', 'namespace', 'id'] as const).every((part) => a[part] === b?.[part]);
}

export class Inspector implements ExitObserver, RequestSource {
  /** The services whose switch is on, as `NAMESPACE/NAME`. */
  switchedOn: ReadonlySet<string> = new Set();
  readonly #mark = newMark();
  readonly #options: InspectorOptions;
  readonly #tail: Tail;
  readonly #hangs: Hangs;
  readonly #failures: Shelves<Kept>;
  readonly #captures: Shelves<Kept>;
  readonly #room: Room;
  readonly #replays = new Map<ReplayClient, (request: StoredRequest) => void>();
  #listener: RequestListener | undefined;

  constructor(options: InspectorOptions) {
    const { workers } = options;
    this.#options = options;
    this.#tail = new Tail(Math.ceil(TAIL_LENGTH / workers));
    this.#hangs = new Hangs(options.table);
    this.#failures = new Shelves(FAILURE_BYTES / workers, FAILURES_ON_SHELF);
    this.#captures = new Shelves(CAPTURE_BYTES / workers, CAPTURES_ON_SHELF);
    const bytes = Math.floor(IN_FLIGHT_BYTES / workers);
    this.#room = { bytes, reserve: Math.floor(bytes / 4) };
  }

  /**
   * The pipeline's step. It comes after access and the gateway's own pages, so neither a stranger's request nor any part
   * of a sign-in is ever captured.
   */
  readonly startCapture = (context: Writes<'capture'>): undefined => {
    const { table, inspect } = this.#options;
    const { client, route, destination } = context;
    const isAsked = inspect || client.replayOf !== undefined;
    if (!isAsked && this.switchedOn.size === 0 && table.usersOf.inspect === 0 && !destination) return;
    // This is the Kubernetes API, whose bodies hold Secrets.
    if (route.name === 'kubernetes' && route.namespace === 'default') return;
    const settings = destination?.owner.settings ?? settingsAt(table, route);
    if (this.#isCaptured(route, settings) ?? isAsked) context.capture = new Capturing(context, settings, this.#room);
  };

  onExit(context: RequestContext, complete: boolean, endedAt: number): void {
    const { client } = context;
    if (context.servedOwnPage && isRoutine(context)) return;
    const slot = this.#tail.add(context, endedAt, this.#options.table);
    this.#hangs.onExit(context, endedAt, slot.number);
    if (slot.failed || context.capture || this.#listener || client.replayOf) this.#keep(slot, context, complete);
  }

  async list(filter: Filter): Promise<Listed[]> {
    const { latest, earliest } = this.#tail;
    const after = filter.after?.[this.#mark] ?? 0;
    const older = new Set(
      [...this.#failures.numbers(), ...this.#captures.numbers()].filter((n) => n > after && n < earliest),
    );
    const first = Math.max(earliest, after + 1);
    const recent = Array.from({ length: latest - first + 1 }, (_, i) => latest - i);
    const items: Listed['items'] = [];
    let missed = Math.max(0, earliest - 1 - after) - older.size;
    await forEachInSlices([...recent, ...Float64Array.from(older).sort().reverse()], (number) => {
      if (items.length === filter.limit && !filter.after) return;
      const found = this.#get(number);
      if (found && (found.endedAt < filter.since || !matches(filter, found.summary, this.#options.table))) return;
      if (found && items.length < filter.limit) items.push({ endedAt: found.endedAt, summary: found.summary });
      else missed++;
    });
    return [this.#hangs.list(filter), { cursor: this.#idOf(latest), missed: filter.after ? missed : 0, items }];
  }

  async find(id: string): Promise<StoredRequest | undefined> {
    const [mark, number = 0] = partsOfId(id) ?? [];
    const hang = mark === this.#hangs.mark ? this.#hangs.find(number) : undefined;
    if (hang) return typeof hang === 'number' ? this.find(this.#idOf(hang)) : hang;
    const found = mark === this.#mark ? this.#get(number) : undefined;
    return found && { summary: found.summary, capture: found.capture };
  }

  async replay(order: ReplayOrder): Promise<StoredRequest> {
    this.#checkReplay(order);
    const client = new ReplayClient(order);
    return new Promise<StoredRequest>((resolve) => {
      this.#replays.set(client, resolve);
      this.#options.handle(client);
    }).finally(() => {
      this.#replays.delete(client);
      client.leave();
    });
  }

  listen(listener: RequestListener | undefined): void {
    this.#listener = listener;
  }

  close(): void {
    for (const client of this.#replays.keys()) client.leave();
  }

  /** An admin may be unable to reach the traffic listener, so a replay must not be a way to other services. */
  #checkReplay({ method, host, target, originalTarget, headers, forwarded }: ReplayOrder): void {
    const { routeOf, maxHeaderSize } = this.#options;
    // A forward proxy goes by the host alone, which cannot be edited.
    if (
      !forwarded &&
      !isSameRoute(routeOf({ method, host, url: originalTarget }), routeOf({ method, host, url: target }))
    )
      throw new GatewayError(
        'Invalid',
        'a replay goes where the original did; in target, edit only what follows the prefix',
      );
    if (target.length + headers.join(': ').length > maxHeaderSize)
      throw new GatewayError('Invalid', 'the target and the headers are larger than --max-header-size');
    if (this.#replays.size >= MAX_REPLAYS)
      throw new GatewayError('TooManyRequests', `${MAX_REPLAYS} replays are under way; wait for one to end`);
  }

  /** Undefined if neither a setting nor a switch decides. On a pod's route, `inspect=false` of any of its services wins. */
  #isCaptured(route: Route, settings: Settings): boolean | undefined {
    const { table } = this.#options;
    const isSwitchedOn = (service: { namespace: string; name: string }): true | undefined =>
      (this.switchedOn.size > 0 && this.switchedOn.has(keyOf(service))) || undefined;
    if (route.kind === 'services') return settings.inspect ?? isSwitchedOn(route);
    const pod = table.pods.get(route.namespace, route.name);
    const choices = pod
      ? table.servicesOf(pod).map(({ spec, settings }) => settings.inspect ?? isSwitchedOn(spec))
      : [];
    return choices.includes(false) ? false : choices.find(Boolean);
  }

  #keep(slot: Slot, context: RequestContext, complete: boolean): void {
    const { number, endedAt, namespace = '', service = '' } = slot;
    const capture = (context.capture as Capturing | undefined)?.finish(complete);
    const summary = slot.summary(this.#idOf(number), capture !== undefined);
    // Anybody can make up names, so those of no service share a shelf.
    const isKnown = this.#options.table.services.get(namespace, service) !== undefined;
    const shelf = `${isKnown ? `${namespace}/${service}` : ''} ${kindOf(context, slot.failed)}`;
    const bytes = bytesOf(summary);
    if (capture)
      this.#captures.add(shelf, { number, endedAt, summary, capture, bytes: bytes + capturedBytes(capture) });
    // A failure outlasts its capture, which is far larger.
    if (slot.failed)
      this.#failures.add(shelf, {
        number,
        endedAt,
        summary: { ...summary, captured: false },
        capture: undefined,
        bytes,
      });
    if (context.client instanceof ReplayClient) this.#replays.get(context.client)?.({ summary, capture });
    this.#listener?.(summary);
  }

  #get(number: number): (StoredRequest & { endedAt: number }) | undefined {
    const kept = this.#captures.get(number) ?? this.#failures.get(number);
    const slot = kept ? undefined : this.#tail.get(number);
    return slot
      ? { endedAt: slot.endedAt, summary: slot.summary(this.#idOf(number), false), capture: undefined }
      : kept;
  }

  #idOf(number: number): string {
    return `${this.#mark}-${number}`;
  }
}
