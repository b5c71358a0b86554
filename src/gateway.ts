import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { TokenStore } from './access/tokens.js';
import type { AdminContext } from './admin/admin-context.js';
import type { AdminListener } from './admin/listener.js';
import { linksToAll, type ServiceLinks } from './api/links.js';
import { portStatesOf } from './api/verdict.js';
import type { HostPort } from './base/address.js';
import { ignoreError, messageOf } from './base/errors.js';
import { withTimeout } from './base/timeouts.js';
import type { Config } from './config/options.js';
import type { LocalSource } from './discovery/local/local-source.js';
import { type Lookup, systemLookup } from './discovery/names.js';
import { Supervisor } from './health/supervisor.js';
import type { RequestListener } from './inspect/inspector.js';
import { RequestsApi } from './inspect/requests-api.js';
import type { ClusterAccess } from './kube/current-context.js';
import type { Authorize } from './model/authorize.js';
import type { Phase } from './model/change.js';
import { ConfigError } from './model/errors.js';
import { EventLog, type GatewayEvent } from './model/event-log.js';
import type { Logger } from './model/logger.js';
import type { SessionStore } from './model/session-store.js';
import type { Source } from './model/source.js';
import { bind, siteOf, urlOf } from './runtime/addresses.js';
import { adminContextOf, adminListenerOf } from './runtime/admin.js';
import { announcingRules, requireLimitOnAccounts } from './runtime/authorization.js';
import { CertificateWatch } from './runtime/certificate-watch.js';
import { type ForwardChoices, forwardsSource } from './runtime/forwards.js';
import type { KubectlParts } from './runtime/kubectl-proxy.js';
import { atLevel, logEvent } from './runtime/log.js';
import { type MountedTraffic, mountTraffic } from './runtime/mounted-traffic.js';
import { warnOfPlainHttp } from './runtime/plain-http.js';
import { type ClusterClient, Replica } from './runtime/replica.js';
import { secretsOf } from './runtime/secrets.js';
import { clusterClientFor, serviceSourcesOf } from './runtime/sources.js';
import { serveTraffic, type Traffic } from './runtime/traffic.js';
import type { MountChoices } from './runtime/traffic-access.js';
import type { KubectlMode } from './runtime/traffic-core.js';
import { Workers } from './runtime/workers/workers.js';
import type { OidcClient } from './sign-in/oidc/client.js';
import { openSessions } from './sign-in/open-sessions.js';
import { readTraceSettings } from './tracing/settings.js';
import type { Tracing } from './tracing/tracing.js';

/** The longest that `/readyz` waits for the first round of probes. */
const FIRST_PROBES_MS = 5000;

/** What `slashgate proxy` does in another way than `serve`. */
export interface ProxyMode {
  access: ClusterAccess;
  kubectl(parts: KubectlParts): KubectlMode;
}

/** What a gateway is given beside its options. */
export interface GatewayParts {
  logger: Logger;
  lookup?: Lookup | undefined;
  authorize?: Authorize | undefined;
  mode?: ProxyMode;
  mount?: MountChoices;
  forwards?: ForwardChoices | undefined;
  /** It runs inside another program, whose memory is not the gateway's to free. */
  isEmbedded?: boolean;
}

/** Wires the parts together, and keeps the order in which they start and stop. */
export class RunningGateway {
  url = '';
  address: HostPort | undefined;
  adminUrl: string | undefined;
  ready: Promise<void> = Promise.resolve();
  mounted: MountedTraffic | undefined;
  readonly #config: Config;
  readonly #parts: GatewayParts;
  readonly #logger: Logger;
  readonly #events = new EventLog();
  readonly #replica: Replica;
  #traffic: Traffic | undefined;
  #sources: Source[] = [];
  #local: LocalSource | undefined;
  #supervisor: Supervisor | undefined;
  #admin: AdminListener | undefined;
  #requests: RequestsApi | undefined;
  #oidc: OidcClient | undefined;
  #store: SessionStore | undefined;
  #tracing: Tracing | undefined;
  #closing: Promise<void> | undefined;
  readonly #stopper = new AbortController();
  readonly #stopping = once(this.#stopper.signal, 'abort');

  constructor(config: Config, parts: GatewayParts, cluster: ClusterClient | undefined) {
    this.#config = config;
    this.#parts = parts;
    this.#logger = atLevel(parts.logger, config.logLevel);
    this.#replica = new Replica(config, cluster);
    this.#events.subscribe((event) => logEvent(this.#logger, event));
  }

  /** Everything that can refuse to start does so before the first probe or hook is sent. */
  async start(): Promise<void> {
    const { lookup = systemLookup, mode, mount, authorize } = this.#parts;
    const config = this.#config;
    const { report } = this.#events;
    const [replica, logger] = [this.#replica, this.#logger];
    const oidc = config.oidcIssuerUrl
      ? new (await import('./sign-in/oidc/client.js')).OidcClient(config, report)
      : undefined;
    this.#oidc = oidc;
    const sessions = await openSessions(config, {
      provider: oidc?.provider,
      apiServer: replica.cluster?.api.server,
      mountPath: mount?.path,
      report,
      publish: async (change) => {
        if (change.kind === 'session') this.#admin?.forgetSession(change.key);
        await this.#traffic?.apply([change]);
      },
    });
    const { service: signIn, store } = sessions;
    this.#store = store;
    const portStates = async () => portStatesOf(replica.table, await traffic.report());
    // Workers read the variables for themselves, but only this process warns of bad ones.
    const traces = config.disableTraces ? undefined : readTraceSettings(process.env, report);
    if (traces && config.workers <= 1)
      this.#tracing = new (await import('./tracing/tracing.js')).Tracing(traces, report, replica.cluster?.api.server);
    const outputs = {
      report,
      tracing: this.#tracing,
      logger: this.#parts.logger,
      signIn,
      portStates,
      shareSpending: store.shareSpending?.bind(store),
    };
    // Workers start while the sources are loaded.
    if (config.workers > 1) this.#traffic = new Workers(config, replica, outputs);
    const supervisor: Supervisor = new Supervisor({
      network: this.#replica.network,
      report,
      hooks: !config.disableHooks,
      publish: (changes) => traffic.apply(changes),
    });
    this.#supervisor = supervisor;
    const { catalog, local, cluster } = await serviceSourcesOf(config, {
      lookup,
      report,
      publish: announcingRules(config, report, supervisor.accept),
      api: replica.cluster?.api,
      onDemand: mode !== undefined,
      hasHostnames: mount?.hostnames ?? true,
    });
    const applied = (): Promise<void> => supervisor.applied();
    const kubectl: KubectlMode | undefined =
      cluster && mode?.kubectl({ replica, catalog, source: cluster, logger, applied, admin: () => adminContext });
    const choices = { isEmbedded: this.#parts.isEmbedded, kubectl, mount, authorize };
    this.#local = local;
    this.mounted = mount && mountTraffic(config, replica, outputs, choices);
    const traffic: Traffic = this.#traffic ?? this.mounted ?? (await serveTraffic(config, replica, outputs, choices));
    this.#traffic = traffic;
    const requests = new RequestsApi({
      ...config,
      table: replica.table,
      source: traffic.requests,
      apply: traffic.apply,
    });
    this.#requests = requests;
    const adminTokens = new TokenStore();
    const admin = {
      tokens: adminTokens,
      useCertificate: (cert: Buffer, key: Buffer) => this.#admin?.useCertificate(cert, key),
    };
    const certificates = new CertificateWatch(replica.table, report);
    const secrets = secretsOf(config, { admin, oidc, certificates, sessions }, traffic.apply, report);
    const adminContext: AdminContext = adminContextOf(config, {
      replica,
      supervisor,
      events: this.#events,
      requests,
      logger,
      tokens: adminTokens,
      signIn,
      mount,
      contextLabel: kubectl?.contextLabel,
      proxy: kubectl?.view,
      startedAt: new Date().toISOString(),
      reloads: local.reloads,
      secrets,
      certificates: certificates.check,
      sessionStore: store,
      cluster,
      unusedFlags: catalog.unusedFlags,
      site: (visitedHost) => siteOf(config, mount, this.address, visitedHost),
      listenerUrl: () => this.url,
      traffic: traffic.report,
      whenPodIdle: traffic.whenPodIdle,
    });
    if (config.adminListen) this.#admin = await adminListenerOf(config, config.adminListen.host, adminContext);
    const { kubeconfig, context } = config;
    const access = { kubeconfig, context, ...mode?.access };
    const forwards = this.#parts.forwards && forwardsSource(config, access, this.#parts.forwards, report);
    this.#sources = [local, cluster ?? [], secrets, certificates, forwards ?? []].flat();
    for (const source of this.#sources) await source.prepare?.();
    requireLimitOnAccounts(config, local.hasRules);
    warnOfPlainHttp(config, mount !== undefined, report);

    const listening = await traffic.listen();
    const addresses = listening ? [listening] : [];
    this.address = listening;
    if (listening) this.url = urlOf(listening, config.tlsCertFile);
    if (config.adminListen && this.#admin) {
      const address = await bind('--admin-listen', config.adminListen, this.#admin);
      this.adminUrl = urlOf(address, config.adminTlsCertFile);
      addresses.push(address);
    }
    await traffic.apply([{ kind: 'listeners', addresses }]);

    // The local services come first, since they hide a cluster's of the same name.
    await local.start();
    for (const source of this.#sources) if (source !== local) source.start();
    oidc?.start();
    await supervisor.applied();
    this.ready = this.#becomeReady(supervisor);
    if (cluster)
      void this.ready.then(() => this.#closing ?? (kubectl ? kubectl.onReady() : catalog.noteListed()), ignoreError);
    if (!supervisor.settling && this.#sources.every(({ synced }) => !synced)) await this.ready;
  }

  services(): ServiceLinks[] {
    return linksToAll(this.#replica.table.services.all(), siteOf(this.#config, this.#parts.mount, this.address));
  }

  events(): GatewayEvent[] {
    return this.#events.list();
  }

  /** Returns the function that unsubscribes. */
  subscribe(listener: (event: GatewayEvent) => void): () => void {
    return this.#events.subscribe(listener);
  }

  /** Takes the place of an earlier listener. */
  listenToRequests(listener: RequestListener | undefined): void {
    this.#traffic?.requests.listen(listener);
  }

  /** Resolves once new requests see the change. */
  async edit(verb: 'apply' | 'remove', objects: unknown): Promise<void> {
    if (this.#closing) throw new ConfigError('the gateway has been closed');
    await this.#local?.edit(verb, objects);
    await this.#supervisor?.applied();
  }

  /** `pod` is `[NS/]NAME`. With `wait`, it resolves when `preStop` has ended and the pod has no work. */
  async drain(pod: string, wait: boolean): Promise<void> {
    const spec = this.#replica.podNamed(pod, this.#config.namespace);
    const preStop = this.#supervisor?.drain(spec, 'by the program that runs the gateway');
    await this.#supervisor?.applied();
    if (!wait) return;
    await preStop;
    await this.#traffic?.whenPodIdle(spec.id);
  }

  async resume(pod: string): Promise<void> {
    this.#supervisor?.resume(this.#replica.podNamed(pod, this.#config.namespace));
    await this.#supervisor?.applied();
  }

  async reload(): Promise<void> {
    const outcomes = await Promise.allSettled(this.#sources.map((source) => source.reload?.()));
    await this.#supervisor?.applied();
    const failures = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []));
    if (failures.length > 0) throw new ConfigError(failures.flatMap((error) => messageOf(error).split('\n')));
  }

  close(): Promise<void> {
    this.#closing ??= this.#stop(this.#config.shutdownDelay);
    return this.#closing;
  }

  /** For a start that failed half-way. */
  abandon(): Promise<void> {
    this.#closing = this.#stop(0);
    return this.#closing;
  }

  async #enter(phase: Phase): Promise<void> {
    if (!this.#closing || phase === 'stopping') await this.#traffic?.apply([{ kind: 'phase', phase }]);
  }

  async #becomeReady(supervisor: Supervisor): Promise<void> {
    await Promise.all(this.#sources.map(({ synced }) => synced));
    await this.#enter('probing');
    await withTimeout(Promise.race([supervisor.settled(), this.#stopping]), FIRST_PROBES_MS);
    await this.#enter('ready');
  }

  /** Discovery and probes go on while traffic drains, and the admin listener answers to the last. */
  async #stop(delayMs: number): Promise<void> {
    this.#stopper.abort();
    await this.#enter('stopping');
    if (delayMs > 0) await sleep(delayMs);
    await this.#traffic?.close();
    await this.#tracing?.close();
    for (const source of this.#sources) source.close();
    this.#replica.cluster?.api.close();
    this.#requests?.close();
    this.#oidc?.close();
    this.#supervisor?.close();
    await this.#admin?.close();
    await this.#store?.close();
  }
}

/** Starts a gateway from options that have been read. */
export async function startWith(given: Config, parts: GatewayParts): Promise<RunningGateway> {
  const { logger, mode } = parts;
  const { kubeconfig, context } = given;
  const warn = (message: string): void => atLevel(logger, given.logLevel).warn({}, message);
  const cluster = given.cluster
    ? await clusterClientFor(given, { kubeconfig, context, ...mode?.access, warn })
    : undefined;
  // As with kubectl, a name in a flag is in the context's namespace.
  const config = mode ? { ...given, namespace: given.namespace ?? cluster?.api.namespace } : given;
  const gateway = new RunningGateway(config, parts, cluster);
  try {
    await gateway.start();
  } catch (error) {
    // If the traffic side never came up, stopping it only says so again.
    await gateway.abandon().catch(ignoreError);
    throw error;
  }
  return gateway;
}
