import type { Gate } from '../access/gate.js';
import type { LocalUsers } from '../access/local-users.js';
import type { UrlOptions } from '../api/explain.js';
import { rootUrlOf, type Site } from '../api/links.js';
import type { ProbeEndpoint } from '../api/probe-endpoint.js';
import type { Supervisor } from '../health/supervisor.js';
import type { RequestsApi } from '../inspect/requests-api.js';
import type { CertificateExpiry } from '../model/certificate.js';
import { GatewayError } from '../model/errors.js';
import type { EventLog } from '../model/event-log.js';
import type { Logger } from '../model/logger.js';
import type { TrafficReport } from '../model/traffic.js';
import type { Table } from '../table/table.js';
import type { ProxyView } from './proxy-view.js';

/** What the admin listener shows and controls. */
export interface AdminContext {
  table: Table;
  supervisor: Supervisor;
  events: EventLog;
  requests: RequestsApi;
  logger: Logger;
  gate: Gate;
  /** Undefined without `--cluster`. */
  cluster: { readonly connected: boolean } | undefined;
  /** Only under `slashgate proxy`. */
  proxy: ProxyView | undefined;
  /** One line for each `--set` or `--endpoint` that matches no service of the cluster. */
  unusedFlags(): string[];
  /** The time from which the totals count. */
  startedAt: string;
  secure: boolean;
  readOnly: boolean;
  reloads: { success: number; failure: number; lastFailed: boolean };
  /** The files of tokens, keys and certificates. */
  secrets: readonly { readonly problem: string | undefined }[];
  /** The certificates that the listeners present, and the client certificates for backends. */
  certificates(): CertificateExpiry[];
  sessionStore: { readonly isUp: boolean };
  /** Set if only some users of this machine may connect. */
  localUsers: LocalUsers | undefined;
  probes: ProbeEndpoint;
  urlOptions: UrlOptions;
  firstByteTimeoutMs: number;
  /** Where the traffic listener is. Given the `Host` of an admin request, it is where that visitor reaches it. */
  site(visitedHost?: string): Site;
  /** The traffic listener's own, whatever is in front of it. Empty if it is mounted. */
  listenerUrl(): string;
  /** Summed over the workers. */
  traffic(): Promise<TrafficReport>;
  /** Resolves once a drained pod has no work in any worker, or its grace period is over. */
  whenPodIdle(podId: string): Promise<void>;
}

/** For reading a URL that a visitor of `site` has typed. */
export function urlOptionsAt({ urlOptions, listenerUrl }: AdminContext, site: Site): UrlOptions {
  return { ...urlOptions, ownUrls: site.host ? [rootUrlOf(site), listenerUrl()].filter(Boolean) : [] };
}

/** The options of a route that changes something. */
export function refuseIfReadOnly({ readOnly }: AdminContext): { onRequest(): Promise<void> } {
  return {
    async onRequest() {
      if (readOnly) throw new GatewayError('Forbidden', 'the admin listener is read-only (--admin-read-only)');
    },
  };
}
