import type { Gate } from '../access/gate.js';
import type { Supervisor } from '../health/supervisor.js';
import type { EventLog } from '../model/event-log.js';
import type { Logger } from '../model/logger.js';
import type { TrafficReport } from '../model/traffic.js';
import type { Table } from '../upstream/table.js';
import type { Site } from './links.js';

/** What the admin listener shows and controls. */
export interface AdminContext {
  table: Table;
  supervisor: Supervisor;
  events: EventLog;
  logger: Logger;
  gate: Gate;
  /** Undefined without `--cluster`. */
  cluster: { readonly connected: boolean } | undefined;
  readOnly: boolean;
  reloads: { success: number; failure: number; lastFailed: boolean };
  site(): Site;
  /** Summed over the workers. */
  traffic(): Promise<TrafficReport>;
}
