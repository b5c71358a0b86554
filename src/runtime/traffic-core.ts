import type { ProxyView } from '../admin/proxy-view.js';
import type { PortStates } from '../api/verdict.js';
import type { HostPort } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import type { Config } from '../config/options.js';
import { Inspector } from '../inspect/inspector.js';
import type { Authorize } from '../model/authorize.js';
import type { Change } from '../model/change.js';
import type { Report } from '../model/event.js';
import { droppedLinesOf, type Logger } from '../model/logger.js';
import { memoryLimitsOf } from '../model/memory.js';
import type { SignInService } from '../model/session.js';
import type { PassOver, Spending, TrafficReport } from '../model/traffic.js';
import { linkPage } from '../own-pages/link-page.js';
import { indexUrlFinder, serveOwnPage } from '../own-pages/own-routes.js';
import { RateLimits } from '../policy/rate-limits.js';
import { askingWith, authorizeStep, type MayUse } from '../proxy/authorize-step.js';
import { UnconfirmedLink } from '../proxy/browsers/origin-guard.js';
import { sandboxReply } from '../proxy/browsers/sandbox.js';
import { ClientOrigins } from '../proxy/client-origin.js';
import { ApiServer } from '../proxy/cluster/api-server.js';
import type { ForwardOptions } from '../proxy/cluster/forward-steps.js';
import { PodAccess } from '../proxy/cluster/pod-access.js';
import { portForwardRightStep } from '../proxy/cluster/port-forward-right.js';
import { TunnelRefusals } from '../proxy/cluster/tunnel-refusals.js';
import { limitSetCookies } from '../proxy/cookies.js';
import { Outcomes } from '../proxy/outcomes.js';
import { Pipeline } from '../proxy/pipeline.js';
import { applyReplySettings, hintAtWithheldBearer } from '../proxy/policy-steps.js';
import { forStrangers } from '../proxy/public-access.js';
import { Recorder } from '../proxy/recorder.js';
import { dropHopByHop } from '../proxy/reply-filters.js';
import { mapHeaderUrls } from '../proxy/rewrite/header-filter.js';
import { htmlparser2 } from '../proxy/rewrite/html-rewriter.js';
import { pageFilter } from '../proxy/rewrite/page-filter.js';
import { PageMemory } from '../proxy/rewrite/page-memory.js';
import type { Router, RouterOptions } from '../proxy/router.js';
import { protectSignIn } from '../proxy/session-replies.js';
import { createSteps, inOrder, type Steps } from '../proxy/steps.js';
import { renderError } from '../render/error.js';
import type { Listener } from '../server/listener.js';
import { whoIs } from '../sign-in/pages.js';
import { urlWithoutBase } from '../sign-in/traffic-visit.js';
import { reportOn } from '../table/traffic-report.js';
import type { Tracing } from '../tracing/tracing.js';
import type { ContextLabel } from '../url/hostname.js';
import { atLevel } from './log.js';
import { originGuardsOf } from './origin-guards.js';
import type { Replica } from './replica.js';
import { type MountChoices, trafficAccessOf } from './traffic-access.js';

/** Where the traffic side sends what it has to tell or to ask. */
export interface TrafficOutputs {
  report: Report;
  /** It takes every level, since the access log is written whatever `--log-level` says. */
  logger: Logger;
  signIn: SignInService;
  tracing?: Tracing | undefined;
  /** For the index, from what all workers have seen. */
  portStates(): Promise<PortStates>;
  /** For a worker, whose table is not the one that the admin listener shows. */
  onPassOver?(passOver: PassOver): void;
  /** Set if other workers or replicas count toward the same rate limits. */
  shareSpending?: ((spending: Spending) => void) | undefined;
}

/** What `slashgate proxy` changes in the traffic listener of `serve`, to act as `kubectl proxy` does. */
export interface KubectlMode {
  /** Taken off the start of each path. */
  basePath: string;
  /** Its address is a loopback one, or a name. */
  mayBeOnLoopback: boolean;
  contextLabel: ContextLabel;
  view: ProxyView;
  /** Its steps include the guard against other origins. */
  guardsOrigins: boolean;
  /** Whether its filters let a route through. */
  mayUse: MayUse;
  namespaceAt: RouterOptions['namespaceAt'];
  steps(usual: Steps, parts: Pick<ForwardOptions, 'router' | 'origins' | 'podAccess' | 'tunnels'>): Steps;
  listen(listener: Listener): Promise<HostPort>;
  onReady(): void;
}

export interface TrafficChoices {
  /** The gateway runs inside another program. */
  isEmbedded?: boolean | undefined;
  kubectl?: KubectlMode | undefined;
  mount?: MountChoices | undefined;
  authorize?: Authorize | undefined;
}

/** The pipeline of one process and its state, without the listener that feeds it. */
export interface TrafficCore {
  pipeline: Pipeline;
  origins: ClientOrigins;
  router: Router;
  signsIn: boolean;
  inspector: Inspector;
  apply(changes: Change[]): void;
  report(connections: number): TrafficReport;
  close(): void;
}

export function trafficCoreOf(
  config: Config,
  replica: Replica,
  outputs: TrafficOutputs,
  { kubectl, mount, authorize }: TrafficChoices,
): TrafficCore {
  const { report, onPassOver, portStates, tracing } = outputs;
  const logger = atLevel(outputs.logger, config.logLevel);
  const { table, network, probes } = replica;
  const { via } = config;
  const api = replica.cluster?.api;
  const podAccess =
    api && via !== 'direct' ? new PodAccess({ via, apiServer: new ApiServer(api.server), report }) : undefined;
  table.apiEndpoint = podAccess?.apiServer.endpoint;
  const origins = new ClientOrigins(config.externalUrl, config.trustedProxies, kubectl?.basePath);
  const access = trafficAccessOf(config, replica, outputs.signIn, { ...kubectl, mount });
  const mayUse = authorize && askingWith(authorize, table, logger);
  const { gate, router } = access;
  const inspector = new Inspector({
    ...config,
    table,
    routeOf: (caller) => router.route(caller, origins.stripBasePath(caller)),
    handle: (client) => pipeline.handle(client),
  });
  const refusals = new TunnelRefusals(report);
  const observers = [inspector, kubectl ? refusals : [], tracing ?? []].flat();
  const recorder = new Recorder(origins, config.accessLog ? outputs.logger : undefined, observers);
  const rateLimits = new RateLimits(outputs.shareSpending);
  const indexUrlOf = mount ? () => undefined : indexUrlFinder(config.externalUrl, origins, router);
  const { holdsCredentials } = router;
  const guards = originGuardsOf(config, { replica, router, signsIn: gate.locked, kubectl, mount });
  const pageMemory = new PageMemory(memoryLimitsOf(config).pageBytes);
  const portForwardRight =
    podAccess && via !== 'apiserver' && access.reviewer
      ? portForwardRightStep(access.reviewer, table, podAccess)
      : undefined;
  const ownPages = {
    ...config,
    table,
    origins,
    probes,
    gate,
    mayUse: mayUse ?? kubectl?.mayUse,
    holdsCredentials,
    portStates,
  };
  const backends = {
    network,
    podAccess,
    outcomes: new Outcomes(report, onPassOver),
    connectTimeoutMs: config.connectTimeout,
    halfCloseTimeoutMs: config.halfCloseTimeout,
    idleTimeoutMs: config.idleTimeout,
  };
  const tunnels = { ...backends, table, headerTimeoutMs: config.headerTimeout, refusals };
  const usual = createSteps({
    ...config,
    ...backends,
    pageMemory,
    servesOwner: kubectl !== undefined,
    report,
    isClusterCredential: api && podAccess && ((value) => api.isOwnAuthorization(value)),
    table,
    rateLimits,
    origins,
    router,
    access: [access.steps, guards.steps, mayUse ? authorizeStep(mayUse) : [], portForwardRight ?? []].flat(),
    capture: inspector.startCapture,
    serveOwnPage: (context) => serveOwnPage(context, ownPages),
    replyFilters: [
      dropHopByHop,
      applyReplySettings,
      gate.locked ? protectSignIn : [],
      limitSetCookies(report),
      mapHeaderUrls,
      pageFilter(pageMemory),
      podAccess?.learn ?? [],
      hintAtWithheldBearer(report),
      guards.replyFilters,
      holdsCredentials ? sandboxReply : [],
    ].flat(),
    sendRequestId: config.accessLog,
    forwardBearer: config.forwardBearerTokens,
  });
  const steps = inOrder(kubectl && podAccess ? kubectl.steps(usual, { router, origins, podAccess, tunnels }) : usual);
  const pipeline: Pipeline = new Pipeline({
    steps,
    recorder,
    logger,
    tracing,
    renderError: (error, context) =>
      error instanceof UnconfirmedLink
        ? linkPage(error, context.client.host + context.client.url)
        : renderError(context.publicAccess ? forStrangers(error) : error, context.client, () => ({
            who: whoIs(context.admission, context.origin, error.code === 403 ? urlWithoutBase(context) : undefined),
            indexUrl: indexUrlOf(context),
          })),
    idleTimeoutMs: config.idleTimeout,
    bodyTimeoutMs: config.bodyTimeout,
  });
  // Loading it takes 20 ms, which neither the start nor the first page should add to its own.
  const preloading = setTimeout(() => Promise.resolve().then(htmlparser2).catch(ignoreError), 1000).unref();
  return {
    pipeline,
    origins,
    router,
    signsIn: gate.locked,
    inspector,
    apply(changes) {
      replica.apply(changes);
      for (const change of changes) {
        if (change.kind === 'spending') rateLimits.absorb(change.spending);
        else if (change.kind === 'captures') inspector.switchedOn = new Set(change.services);
        else access.apply(change);
      }
    },
    report: (connections) => ({
      ...reportOn(table),
      proxied: recorder.proxied,
      refusals: recorder.refusals,
      ownReplies: recorder.ownReplies,
      connections,
      droppedLogLines: droppedLinesOf(outputs.logger),
    }),
    close() {
      clearTimeout(preloading);
      inspector.close();
      table.close();
      podAccess?.apiServer.endpoint.closeIdleConnections();
      replica.cluster?.streams?.close();
    },
  };
}
