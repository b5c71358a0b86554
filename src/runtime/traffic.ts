import type { Socket } from 'node:net';
import { renderError } from '../api/render-error.js';
import { whoIs } from '../api/sign-in/pages.js';
import { createOwnRoutes } from '../api/traffic/own-routes.js';
import type { HostPort } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import type { Config } from '../config/options.js';
import type { Change } from '../model/change.js';
import type { Report } from '../model/event.js';
import { droppedLinesOf, type Logger } from '../model/logger.js';
import type { SignInService } from '../model/session.js';
import type { PassOver, Spending, TrafficReport } from '../model/traffic.js';
import { RateLimits } from '../policy/rate-limits.js';
import { protectSignIn } from '../proxy/access-steps.js';
import { ClientOrigins } from '../proxy/client-origin.js';
import { hintAtClientPaths } from '../proxy/client-path-hint.js';
import { ApiServer } from '../proxy/cluster/api-server.js';
import { Ways } from '../proxy/cluster/ways.js';
import { EndpointJudge } from '../proxy/endpoint-judge.js';
import { Pipeline } from '../proxy/pipeline.js';
import { applyReplySettings, hintAtWithheldBearer } from '../proxy/policy-steps.js';
import { Recorder } from '../proxy/recorder.js';
import { dropHopByHop } from '../proxy/reply-filters.js';
import { mapHeaderUrls } from '../proxy/rewrite/header-filter.js';
import { htmlparser2 } from '../proxy/rewrite/html-rewriter.js';
import { rewritePage } from '../proxy/rewrite/page-filter.js';
import type { Router } from '../proxy/router.js';
import { createSteps, inOrder, type Steps } from '../proxy/steps.js';
import { Listener } from '../server/listener.js';
import { reportOn } from '../table/traffic-report.js';
import { bind } from './bind.js';
import { watchDescriptors } from './descriptor-watch.js';
import { atLevel } from './log.js';
import type { Replica } from './replica.js';
import { trafficAccessOf } from './traffic-access.js';

/** The part of the gateway that carries traffic: in this process, or in workers. */
export interface Traffic {
  listen(): Promise<HostPort>;
  /** Resolves once new requests see the changes. */
  apply(changes: Change[]): Promise<void>;
  report(): Promise<TrafficReport>;
  /** Resolves once a drained pod has no work, or its grace period is over. */
  whenPodIdle(podId: string): Promise<void>;
  /** Stops accepting, and drains within `--shutdown-timeout`. */
  close(): Promise<void>;
}

export interface LocalTraffic extends Traffic {
  /** Serves a connection that another process accepted. */
  accept(socket: Socket): void;
  absorbSpending(spending: Spending): void;
}

/** Where the traffic side sends what it has to tell or to ask. */
export interface TrafficOutputs {
  report: Report;
  /** It takes every level, since the access log is written whatever `--log-level` says. */
  logger: Logger;
  signIn: SignInService;
  /** For a worker, whose table is not the one that the admin listener shows. */
  onPassOver?(passOver: PassOver): void;
  /** For a worker, whose rate limits the others count toward. */
  shareSpending?(spending: Spending): void;
}

/** Where a traffic listener differs from that of `serve`. */
export interface Front {
  /** Taken off the start of each path. */
  basePath: string;
  steps(usual: Steps, parts: { router: Router; ways: Ways }): Steps;
  listen(listener: Listener): Promise<HostPort>;
}

/** Serves traffic in this process, from `replica`. */
export async function serveTraffic(
  config: Config,
  replica: Replica,
  outputs: TrafficOutputs,
  front?: Front,
): Promise<LocalTraffic> {
  const { report, onPassOver } = outputs;
  const logger = atLevel(outputs.logger, config.logLevel);
  const { table, network, probes } = replica;
  const { via } = config;
  const api = replica.cluster?.api;
  const ways = api && via !== 'direct' ? new Ways({ via, apiServer: new ApiServer(api.server), report }) : undefined;
  const origins = new ClientOrigins(config.externalUrl, config.trustedProxies, front?.basePath);
  const access = trafficAccessOf(config, replica, outputs.signIn);
  const { gate, router } = access;
  const recorder = new Recorder(origins, config.accessLog ? outputs.logger : undefined);
  const rateLimits = new RateLimits(outputs.shareSpending);
  const usual = createSteps({
    ways,
    apiClientPaths: config.apiClientPaths,
    isClusterCredential: api && ways && ((value) => api.isOwnAuthorization(value)),
    table,
    rateLimits,
    network,
    origins,
    router,
    judge: new EndpointJudge(report, onPassOver),
    access: access.steps,
    serveOwnPage: await createOwnRoutes({ table, origins, probes, logger, gate, domain: config.domain }),
    replyFilters: [
      dropHopByHop,
      applyReplySettings,
      gate.locked ? protectSignIn : [],
      mapHeaderUrls,
      rewritePage,
      ways?.learn ?? [],
      hintAtWithheldBearer(report),
      config.apiClientPaths ? [] : hintAtClientPaths(report),
    ].flat(),
    sendRequestId: config.accessLog,
    forwardBearer: config.forwardBearerTokens,
    connectTimeoutMs: config.connectTimeout,
    halfCloseTimeoutMs: config.halfCloseTimeout,
    idleTimeoutMs: config.idleTimeout,
    maxRequestsPerService: config.maxRequestsPerService,
  });
  const steps = inOrder(front && ways ? front.steps(usual, { router, ways }) : usual);
  const pipeline = new Pipeline({
    steps,
    recorder,
    logger,
    renderError: (error, { client, admission, origin }) => renderError(error, client, () => whoIs(admission, origin)),
    idleTimeoutMs: config.idleTimeout,
  });
  const limits = {
    secure: config.tlsCertFile !== undefined,
    maxStreams: config.http2MaxStreamsPerConnection,
    resetsPerSecond: config.http2MaxResetRate,
    maxConnections: config.maxConnections,
    maxConnectionsPerClient: config.maxConnectionsPerClient,
    isTrustedProxy: (address: string) => origins.trusts(address),
    maxHeaderBytes: config.maxHeaderSize,
    headerTimeoutMs: config.headerTimeout,
  };
  const listener = new Listener(limits, pipeline, report);
  const stopWatching = watchDescriptors(report);
  // Loading it takes 20 ms, which neither the start nor the first page should add to its own.
  const preloading = setTimeout(() => Promise.resolve().then(htmlparser2).catch(ignoreError), 1000).unref();
  return {
    listen: () => front?.listen(listener) ?? bind('--listen', config.listen, listener),
    accept: (socket) => listener.accept(socket),
    absorbSpending: (spending) => rateLimits.absorb(spending),
    async apply(changes) {
      replica.apply(changes);
      for (const change of changes) {
        if (change.kind === 'certificate') listener.useCertificate(change.cert, change.key);
        else access.apply(change);
      }
    },
    report: async () => ({
      ...reportOn(table),
      refusals: recorder.refusals,
      ownReplies: recorder.ownReplies,
      connections: listener.openConnections,
      droppedLogLines: droppedLinesOf(outputs.logger),
    }),
    whenPodIdle: async (podId) => table.podById(podId)?.whenIdle(),
    async close() {
      await listener.close(config.shutdownTimeout);
      stopWatching();
      clearTimeout(preloading);
      table.close();
      ways?.apiServer.endpoint.closeIdleConnections();
    },
  };
}
