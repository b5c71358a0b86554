import { hostGuard } from '../access/hosts.js';
import { createOwnRoutes } from '../api/own-routes.js';
import { renderError } from '../api/render-error.js';
import type { HostPort } from '../model/address.js';
import type { Change } from '../model/change.js';
import type { Report } from '../model/event.js';
import type { Logger } from '../model/logger.js';
import type { TrafficReport } from '../model/traffic.js';
import { FrontDoor } from '../proxy/front-door.js';
import { Listener } from '../proxy/listener.js';
import { Pipeline } from '../proxy/pipeline.js';
import { Router } from '../proxy/router.js';
import { reportOn } from '../upstream/traffic-report.js';
import { bind } from './bind.js';
import { watchDescriptors } from './descriptor-watch.js';
import type { Config } from './options.js';
import type { Replica } from './replica.js';

/** The part of the gateway that carries traffic: in this process, or in workers. */
export interface Traffic {
  listen(): Promise<HostPort>;
  /** Resolves once new requests see the changes. */
  apply(changes: Change[]): Promise<void>;
  report(): Promise<TrafficReport>;
  /** Stops accepting, and drains within `--shutdown-timeout`. */
  close(): Promise<void>;
}

/** Serves traffic in this process, from `replica`. */
export async function serveTraffic(config: Config, replica: Replica, report: Report, logger: Logger): Promise<Traffic> {
  const { table, network, probes } = replica;
  const frontDoor = new FrontDoor(config.externalUrl, config.trustedProxies);
  const pipeline = new Pipeline({
    table,
    network,
    frontDoor,
    report,
    logger,
    renderError,
    router: new Router(config.domain, config.externalUrl),
    access: hostGuard({ ...config, boundTo: config.listen.host }),
    serveOwn: await createOwnRoutes({ table, frontDoor, probes, logger, domain: config.domain }),
    connectTimeoutMs: config.connectTimeout,
    halfCloseTimeoutMs: config.halfCloseTimeout,
    idleTimeoutMs: config.idleTimeout,
    maxRequestsPerService: config.maxRequestsPerService,
  });
  const limits = {
    maxConnections: config.maxConnections,
    maxHeaderBytes: config.maxHeaderSize,
    headerTimeoutMs: config.headerTimeout,
    idleTimeoutMs: config.idleTimeout,
  };
  const listener = new Listener(limits, pipeline, report);
  const stopWatching = watchDescriptors(report);
  return {
    listen: () => bind('--listen', config.listen, listener),
    apply: async (changes) => replica.apply(changes),
    report: async () => ({ ...reportOn(table), refusals: pipeline.refusals, connections: listener.openConnections }),
    async close() {
      await listener.close(config.shutdownTimeout);
      stopWatching();
      table.close();
    },
  };
}
