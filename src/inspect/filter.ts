// Which requests a list is to have.
import { randomBytes } from 'node:crypto';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { parseCount, parseDurationMs } from '../base/units.js';
import { GatewayError } from '../model/errors.js';
import type { RequestQuery, RequestSummary } from '../model/request-record.js';
import type { Table } from '../table/table.js';

const DEFAULT_LIMIT = 100;
const MAX_LIMIT = 1000;
const MAX_WORDS = 16;

/** A query once it is read. It travels to the workers. */
export interface Filter {
  namespace: string | undefined;
  service: string | undefined;
  statuses: string[];
  words: string[];
  /** In milliseconds since 1970. */
  since: number;
  /** For each mark, the number of the last request that the reader has seen. Undefined without a cursor. */
  after: Record<string, number> | undefined;
  limit: number;
}

/** Keeps ids apart between workers, and between runs. */
export function newMark(): string {
  return randomBytes(4).toString('hex');
}

/** An id is a mark and a number. A cursor is the latest id of each mark. */
export function partsOfId(id: string): [mark: string, number: number] | undefined {
  const [, mark, number] = /^([\da-f]+)-(\d{1,15})$/.exec(id) ?? [];
  return mark === undefined ? undefined : [mark, Number(number)];
}

function readStatus(text: string): string {
  if (/^(?:failed|[1-9](?:xx|\d\d))$/.test(text)) return text;
  throw new Error(`${quoted(text)} is not "failed", a class such as 5xx, or a code such as 404`);
}

function readTime(text: string): number {
  const time = /^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : Date.now() - parseDurationMs(text);
  if (Number.isNaN(time)) throw new Error(`${quoted(text)} is not a time such as 2030-01-31T12:00:00Z`);
  return time;
}

function readCursor(text: string): Record<string, number> {
  const ids = text.split(',').map(partsOfId);
  if (ids.every((id) => id !== undefined)) return Object.fromEntries(ids);
  throw new Error(`${quoted(text)} is not the metadata.cursor of a list`);
}

/** @throws {GatewayError} a 400 that names the parameter. */
export function readParameter<T>(name: string, value: unknown, read: (text: string) => T): T | undefined {
  try {
    return value === undefined || value === '' ? undefined : read(`${value}`);
  } catch (error) {
    throw new GatewayError('BadRequest', `${name}: ${messageOf(error)}`);
  }
}

export function readFilter(query: Partial<Record<keyof RequestQuery, unknown>>): Filter {
  const read = <T>(name: keyof RequestQuery, parse: (text: string) => T): T | undefined =>
    readParameter(name, query[name], parse);
  const [service, namespace] = read('service', (text) => text.split('/').reverse()) ?? [];
  return {
    namespace: namespace ?? read('namespace', String),
    service,
    statuses: read('status', (text) => [...new Set(text.toLowerCase().split(',').map(readStatus))]) ?? [],
    words: read('search', (text) => text.toLowerCase().split(/\s+/, MAX_WORDS)) ?? [],
    since: read('since', readTime) ?? 0,
    after: read('after', readCursor),
    limit: Math.min(read('limit', parseCount) ?? DEFAULT_LIMIT, MAX_LIMIT),
  };
}

/** A request by a pod's route belongs to each of the pod's services. */
function isFor(wanted: string, { namespace = '', service, pod }: RequestSummary, table: Table): boolean {
  if (service === wanted) return true;
  const live = pod === undefined ? undefined : table.pods.get(namespace, pod);
  return live !== undefined && table.servicesOf(live).some(({ spec }) => spec.name === wanted);
}

function hasStatus(statuses: string[], { status, failed, waiting }: RequestSummary): boolean {
  const fitting = [`${status}`, `${Math.floor(status / 100)}xx`, (failed || waiting) && 'failed'];
  return statuses.some((wanted) => fitting.includes(wanted));
}

function hasWords(words: string[], summary: RequestSummary): boolean {
  const { id, method, path, status, error, namespace, service, pod, user, traceId, attempts } = summary;
  const tried = attempts.flatMap(({ endpoint, cause }) => [endpoint, cause]);
  const text = [id, method, path, status, error, namespace, service, pod, user, traceId, ...tried].join(' ');
  const lowerCase = text.toLowerCase();
  return words.every((word) => lowerCase.includes(word));
}

export function matches(
  { namespace, service, statuses, words }: Filter,
  summary: RequestSummary,
  table: Table,
): boolean {
  if (namespace && summary.namespace !== namespace) return false;
  if (service && !isFor(service, summary, table)) return false;
  return (statuses.length === 0 || hasStatus(statuses, summary)) && (words.length === 0 || hasWords(words, summary));
}
