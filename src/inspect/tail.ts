// The latest requests of one process. Every request passes through here, so the usual one allocates nothing.
import { detached } from '../base/text.js';
import type { AttemptSummary, RequestSummary } from '../model/request-record.js';
import type { Route } from '../model/route.js';
import { NO_REPLY, type RequestContext } from '../proxy/context.js';
import type { Attempt } from '../proxy/progress.js';
import type { LivePod } from '../table/live-pod.js';
import { LiveService } from '../table/live-service.js';
import { findPodPort } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import { maskMessage, maskPath } from './masking.js';

const MAX_PATH_BYTES = 512;
const MAX_NAME_CHARS = 253;
const MAX_CAUSE_CHARS = 300;
const MAX_ERROR_CHARS = 600;
/** Of more than these, the last and the first ones are kept. */
const MAX_ATTEMPTS = 10;
/** V8 copies a substring that is shorter than this. A longer one keeps alive what it was cut from, query and all. */
const SLICED_FROM_CHARS = 13;
const [QUESTION_MARK, HASH] = [0x3f, 0x23];

/** A copy of bounded length, which refers to no other string. */
function clipped(text: string, maxChars: number): string {
  if (text.length < SLICED_FROM_CHARS) return text;
  return Buffer.from(text.length > maxChars ? `${text.slice(0, maxChars)}…` : text).toString();
}

function rounded(ms: number): number {
  return Math.round(ms * 100) / 100;
}

function summarize(attempts: Attempt[], sentAt: number): AttemptSummary[] {
  attempts.splice(MAX_ATTEMPTS - 1, attempts.length - MAX_ATTEMPTS);
  return attempts.map(({ endpoint, startedAt, endedAt, status, cause }) => ({
    endpoint: endpoint.address,
    startMs: rounded(startedAt - sentAt),
    durationMs: rounded(endedAt - startedAt),
    status: status || undefined,
    cause: cause && clipped(cause, MAX_CAUSE_CHARS),
  }));
}

function errorOf({ client, error, progress, wasIdle, status }: RequestContext): string | undefined {
  const told = error?.message ?? progress?.failure;
  if (told !== undefined) return clipped(maskMessage(told), MAX_ERROR_CHARS);
  if (progress?.grpcError) return `the call ended with gRPC status ${progress.grpcError}`;
  if (wasIdle) return 'the idle timeout ended the request';
  if (status !== NO_REPLY) return undefined;
  return client.replayOf ? 'the replay got no reply in time' : 'the client left before a reply';
}

/** Of a pod's services, the one that sends to the port that is asked for, or else the first. */
function serviceOfPod(table: Table, pod: LivePod, { port }: Route): string | undefined {
  const services = table.servicesOf(pod);
  if (services.length < 2) return services[0]?.spec.name;
  const number = findPodPort(pod, port)?.port;
  const sendsThere = ({ destinations }: LiveService): boolean =>
    destinations.some((destination) => destination.endpoints[0]?.spec.port === number);
  return (services.find(sendsThere) ?? services[0])?.spec.name;
}

/** One place in the tail, overwritten in place. Nothing is formatted until somebody reads it. */
export class Slot {
  /** Counts the requests of this process from 1. */
  number = 0;
  /** In milliseconds since 1970. */
  endedAt = 0;
  failed = false;
  namespace: string | undefined;
  service: string | undefined;
  #pod: string | undefined;
  #method = '';
  #pathLength = 0;
  #status = 0;
  #error: string | undefined;
  #user: string | undefined;
  #endpoint: string | undefined;
  /** Undefined if the other fields say it all: there was none, or one without a fault. */
  #attempts: AttemptSummary[] | undefined;
  #durationMs = 0;
  #firstByteMs = 0;
  #replyStatus = 0;
  #sentBytes = 0;
  #traceId: string | undefined;
  #replayOf: string | undefined;
  /** One byte longer than a path that is kept whole. */
  readonly #path: Buffer;

  constructor(path: Buffer = Buffer.alloc(MAX_PATH_BYTES + 1)) {
    this.#path = path;
  }

  fill(number: number, context: RequestContext, endedAt: number, table: Table): void {
    const { client, progress, status } = context;
    this.number = number;
    this.endedAt = Date.now();
    this.failed = status >= 400 || (progress?.failure ?? progress?.grpcError) !== undefined;
    this.#method = clipped(client.method, 32);
    this.#copyPath(client.method === 'CONNECT' ? client.host : client.url);
    this.#status = status;
    this.#error = errorOf(context);
    this.#user = context.admission && clipped(context.admission.user.name, MAX_NAME_CHARS);
    this.#traceId = context.trace && detached(context.trace.traceId);
    this.#replayOf = client.replayOf;
    this.#fillPlace(context, table);
    this.#endpoint = progress && context.endpoint?.address;
    this.#durationMs = progress ? endedAt - progress.sentAt : 0;
    this.#firstByteMs = progress?.headAt ? progress.headAt - progress.sentAt : 0;
    this.#replyStatus = progress?.replyStatus ?? 0;
    this.#sentBytes = progress?.sentBytes ?? 0;
    this.#attempts =
      progress && context.endpoint && (progress.attempts > 1 || progress.failed)
        ? summarize(progress.attemptsUntil(endedAt, context.endpoint), progress.sentAt)
        : undefined;
  }

  summary(id: string, captured: boolean): RequestSummary {
    const [endpoint, durationMs] = [this.#endpoint, rounded(this.#durationMs)];
    const path = this.#path.toString('latin1', 0, Math.min(this.#pathLength, MAX_PATH_BYTES));
    return {
      id,
      time: new Date(this.endedAt - durationMs).toISOString(),
      method: this.#method,
      path: maskPath(path) + (this.#pathLength > MAX_PATH_BYTES ? '…' : ''),
      status: this.#status,
      failed: this.failed,
      error: this.#error,
      namespace: this.namespace,
      service: this.service,
      pod: this.#pod,
      user: this.#user,
      endpoint,
      attempts:
        this.#attempts ??
        (endpoint ? [{ endpoint, startMs: 0, durationMs, status: this.#replyStatus || undefined }] : []),
      durationMs,
      firstByteMs: rounded(this.#firstByteMs) || undefined,
      sentBytes: this.#sentBytes,
      traceId: this.#traceId,
      replayOf: this.#replayOf,
      captured,
    };
  }

  /** The bytes are copied, since the URL itself would keep its query in memory. */
  #copyPath(url: string): void {
    const path = this.#path;
    const most = Math.min(url.length, path.length);
    let length = 0;
    for (; length < most; length++) {
      const code = url.charCodeAt(length);
      if (code === QUESTION_MARK || code === HASH) break;
      path[length] = code;
    }
    this.#pathLength = length;
  }

  #fillPlace({ destination, route }: RequestContext, table: Table): void {
    const owner = destination?.owner;
    this.#pod = undefined;
    if (owner instanceof LiveService) {
      this.namespace = owner.spec.namespace;
      this.service = owner.spec.name;
      return;
    }
    const pod = route?.kind === 'pods' ? table.pods.get(route.namespace, route.name) : undefined;
    const name = pod?.spec.name ?? (route && clipped(route.name, MAX_NAME_CHARS));
    this.namespace = pod?.spec.namespace ?? (route && clipped(route.namespace, MAX_NAME_CHARS));
    if (route?.kind === 'pods') this.#pod = name;
    this.service = route?.kind === 'pods' ? pod && (owner?.serviceName ?? serviceOfPod(table, pod, route)) : name;
  }
}

/** A ring of slots. */
export class Tail {
  /** The number of the latest request. */
  latest = 0;
  readonly #slots: Slot[];

  constructor(length: number) {
    const bytes = MAX_PATH_BYTES + 1;
    const paths = Buffer.alloc(length * bytes);
    this.#slots = Array.from({ length }, (_, i) => new Slot(paths.subarray(i * bytes, (i + 1) * bytes)));
  }

  add(context: RequestContext, endedAt: number, table: Table): Slot {
    const slot = this.#slots[++this.latest % this.#slots.length] as Slot;
    slot.fill(this.latest, context, endedAt, table);
    return slot;
  }

  get(number: number): Slot | undefined {
    const slot = this.#slots[number % this.#slots.length];
    return number > 0 && slot?.number === number ? slot : undefined;
  }

  /** The number of the earliest request that it still has. */
  get earliest(): number {
    return Math.max(1, this.latest - this.#slots.length + 1);
  }
}
