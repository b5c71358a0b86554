import type { PortStates } from '../../api/verdict.js';
import type { ProcessUsage } from '../../base/process-usage.js';
import type { Config } from '../../config/options.js';
import type { Filter } from '../../inspect/filter.js';
import type { Listed, StoredRequest } from '../../inspect/inspector.js';
import type { ReplayOrder } from '../../inspect/replay-client.js';
import type { Change } from '../../model/change.js';
import type { NewEvent } from '../../model/event.js';
import type { Logger } from '../../model/logger.js';
import type { RequestSummary } from '../../model/request-record.js';
import type { SignInService } from '../../model/session.js';
import type { PassOver, Spending, Tally, TrafficTotals } from '../../model/traffic.js';
import type { CallMessage } from './calls.js';

/**
 * What the primary can ask of a worker. Arguments and results travel as JSON, and a process does nothing else while it
 * writes or reads a message. So what grows with the number of services goes in pages.
 */
export interface WorkerCalls {
  start(config: Config): Promise<void>;
  /** The pages of a batch are kept until its last, and then applied at once. */
  apply(page: { changes: Change[]; last: boolean }): Promise<void>;
  ping(): Promise<void>;
  totals(): Promise<TrafficTotals>;
  usage(): Promise<ProcessUsage>;
  /** The next page. One that is not full is the last. */
  tallies(from: 'start' | 'next'): Promise<[key: string, tally: Tally][]>;
  listRequests(filter: Filter): Promise<Listed[]>;
  findRequest(id: string): Promise<StoredRequest | undefined>;
  replay(order: ReplayOrder): Promise<StoredRequest>;
  /** Whether to send each request as it ends. */
  sendRequests(wanted: boolean): Promise<void>;
  whenPodIdle(podId: string): Promise<void>;
  close(): Promise<void>;
}

/** What a worker can ask of the primary. */
export interface PrimaryCalls extends SignInService {
  portStates(): Promise<PortStates>;
}

export const PAGE_SIZE = 250;

export type ToWorker =
  | CallMessage
  /** Comes with a client's socket, and is answered with `accepted`. */
  | { kind: 'connection' };

export type FromWorker =
  | CallMessage
  /** The worker has loaded its code, and is ready for calls. */
  | { kind: 'hello' }
  | { kind: 'accepted' }
  | { kind: 'event'; newEvent: NewEvent }
  | { kind: 'request'; request: RequestSummary }
  | { kind: 'passOver'; passOver: PassOver }
  | { kind: 'spending'; spending: Spending }
  | { kind: 'log'; level: keyof Logger; fields: object; message: string };
