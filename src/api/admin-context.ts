import type { Supervisor } from '../health/supervisor.js';
import type { Access } from '../model/caller.js';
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
  access: Access;
  readOnly: boolean;
  reloads: { success: number; failure: number; lastFailed: boolean };
  site(): Site;
  /** Summed over the workers. */
  traffic(): Promise<TrafficReport>;
}
