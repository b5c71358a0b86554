import type { HostPort } from '../../base/address.js';
import type { Config } from '../../config/options.js';
import type { Change } from '../../model/change.js';
import type { NewEvent } from '../../model/event.js';
import type { Logger } from '../../model/logger.js';
import type { PassOver, TrafficReport } from '../../model/traffic.js';

/** What the primary can ask of a worker. Arguments and results travel as JSON. */
export interface WorkerCalls {
  start(config: Config): Promise<void>;
  apply(changes: Change[]): Promise<void>;
  listen(): Promise<HostPort>;
  report(): Promise<TrafficReport>;
  whenPodIdle(podId: string): Promise<void>;
  close(): Promise<void>;
}

export interface ToWorker {
  id: number;
  call: keyof WorkerCalls;
  argument: unknown;
}

export type FromWorker =
  | { kind: 'answer'; id: number; result?: unknown; error?: string }
  | { kind: 'event'; newEvent: NewEvent }
  | { kind: 'passOver'; passOver: PassOver }
  | { kind: 'log'; level: keyof Logger; fields: object; message: string };

/** A worker's answer with this id says that it is ready for calls. */
export const HELLO = 0;
