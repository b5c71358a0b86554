import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { SessionKeeper } from './access/session-keeper.js';
import { TokenStore } from './access/tokens.js';
import { AdminListener } from './api/admin/listener.js';
import { linksToAll, type ServiceLinks, type Site } from './api/links.js';
import { type HostPort, isUnspecified, joinHostPort } from './base/address.js';
import { ignoreError, messageOf } from './base/errors.js';
import { withTimeout } from './base/timeouts.js';
import { type Config, type FlagOptions, readOptions } from './config/options.js';
import { type Lookup, systemLookup } from './discovery/names.js';
import { Supervisor } from './health/supervisor.js';
import type { ClusterAccess } from './kube/cluster-access.js';
import type { Phase } from './model/change.js';
import { ConfigError } from './model/errors.js';
import { EventLog, type GatewayEvent } from './model/event-log.js';
import type { Logger } from './model/logger.js';
import type { Source } from './model/source.js';
import { adminGateOf } from './runtime/admin-gate.js';
import { bind } from './runtime/bind.js';
import type { KubectlParts } from './runtime/kubectl-proxy.js';
import { atLevel, logEvent, SILENT, stderrLogger } from './runtime/log.js';
import type { OidcClient } from './runtime/oidc.js';
import { type ClusterClient, Replica } from './runtime/replica.js';
import { secretsOf } from './runtime/secrets.js';
import { clusterClientFor, serviceSourcesOf } from './runtime/sources.js';
import { type Front, serveTraffic, type Traffic } from './runtime/traffic.js';
import { Workers } from './runtime/workers/workers.js';

/** The longest that `/readyz` waits for the first round of probes. */
const FIRST_PROBES_MS = 5000;

export interface GatewayOptions extends FlagOptions {
  /** Takes the place of the log on stderr. `false` logs nothing. */
  logger?: Logger | false;
  /** Takes the place of the system's DNS resolver for the names in flags and manifests. */
  lookup?: Lookup;
}

/** A running gateway. */
export interface Gateway {
  /** The traffic listener, such as `http://127.0.0.1:8080`. */
  readonly url: string;
  /** Undefined if the admin listener is off. */
  readonly adminUrl: string | undefined;
  /** Resolves when `/readyz` first passes, or when the gateway is closed before that. */
  readonly ready: Promise<void>;
  /** The services of this moment, with the URLs that reach them. */
  services(): ServiceLinks[];
  /** The stored events, oldest first. */
  events(): GatewayEvent[];
  /** Reads the files again, as SIGHUP does. Rejects, with the last good state kept, if a manifest, token file or certificate is wrong. */
  reload(): Promise<void>;
  /** Fails `/readyz`, waits out `shutdownDelay`, and drains within `shutdownTimeout`. It may be called again. */
  close(): Promise<void>;
}

/** What `slashgate proxy` does in another way than `serve`. */
export interface ProxyMode {
  access: ClusterAccess;
  front(parts: KubectlParts): Front;
}

/** An address that a client on this machine can dial. */
function reachable({ host, port }: HostPort): string {
  // Only a Unix socket has no port.
  if (port === 0) return 'localhost';
  return joinHostPort(isUnspecified(host) ? '127.0.0.1' : host, port);
}

/** Wires the parts together, and keeps the order in which they start and stop. */
class RunningGateway implements Gateway {
  url = '';
  address: HostPort | undefined;
  adminUrl: string | undefined;
  ready: Promise<void> = Promise.resolve();
  readonly #config: Config;
  /** It takes every level, as the access log needs. */
  readonly #fullLogger: Logger;
  readonly #logger: Logger;
  readonly #events = new EventLog();
  readonly #replica: Replica;
  #traffic: Traffic | undefined;
  #sources: Source[] = [];
  #supervisor: Supervisor | undefined;
  #admin: AdminListener | undefined;
  #oidc: OidcClient | undefined;
  #closing: Promise<void> | undefined;
  readonly #stopper = new AbortController();
  readonly #stopping = once(this.#stopper.signal, 'abort');

  constructor(config: Config, logger: Logger, cluster: ClusterClient | undefined) {
    this.#config = config;
    this.#fullLogger = logger;
    this.#logger = atLevel(logger, config.logLevel);
    this.#replica = new Replica(config, cluster);
    this.#events.subscribe((event) => logEvent(this.#logger, event));
  }

  /** Everything that can refuse to start does so before the first probe or hook is sent. */
  async start(lookup: Lookup, mode: ProxyMode | undefined): Promise<void> {
    const config = this.#config;
    const { report } = this.#events;
    const [replica, logger] = [this.#replica, this.#logger];
    const oidc = config.oidcIssuerUrl ? new (await import('./runtime/oidc.js')).OidcClient(config, report) : undefined;
    this.#oidc = oidc;
    const signIn: SessionKeeper = new SessionKeeper({
      provider: oidc?.provider,
      lifetimeMs: config.sessionLifetime,
      publish: (changes) => traffic.apply(changes),
    });
    const outputs = { report, logger: this.#fullLogger, signIn };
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
      publish: supervisor.accept,
      api: replica.cluster?.api,
      onDemand: mode !== undefined,
    });
    const applied = (): Promise<void> => supervisor.applied();
    const front = cluster && mode?.front({ replica, catalog, source: cluster, domain: config.domain, logger, applied });
    const traffic: Traffic = this.#traffic ?? (await serveTraffic(config, replica, outputs, front));
    this.#traffic = traffic;
    const adminTokens = new TokenStore();
    if (config.adminListen) {
      this.#admin = new AdminListener({
        table: this.#replica.table,
        supervisor,
        gate: adminGateOf(config, config.adminListen.host, adminTokens),
        events: this.#events,
        logger: this.#logger,
        secure: config.adminTlsCertFile !== undefined,
        readOnly: config.adminReadOnly,
        reloads: local.reloads,
        cluster,
        probes: this.#replica.probes,
        urlOptions: config,
        site: () => this.#site(),
        traffic: traffic.report,
        whenPodIdle: traffic.whenPodIdle,
      });
    }
    const admin = {
      tokens: adminTokens,
      useCertificate: (cert: Buffer, key: Buffer) => this.#admin?.useCertificate(cert, key),
    };
    this.#sources = [local, cluster ?? [], secretsOf(config, { admin, oidc }, traffic.apply, report)].flat();
    for (const source of this.#sources) await source.prepare();

    const listening = await traffic.listen();
    const addresses = [listening];
    this.address = listening;
    this.url = `${config.tlsCertFile ? 'https' : 'http'}://${reachable(listening)}`;
    if (config.adminListen && this.#admin) {
      const address = await bind('--admin-listen', config.adminListen, this.#admin);
      this.adminUrl = `${config.adminTlsCertFile ? 'https' : 'http'}://${reachable(address)}`;
      addresses.push(address);
    }
    await traffic.apply([{ kind: 'listeners', addresses }]);

    // The local services come first, since they hide a cluster's of the same name.
    await local.start();
    for (const source of this.#sources) if (source !== local) source.start();
    oidc?.start();
    await supervisor.applied();
    this.ready = this.#becomeReady(supervisor);
    if (!supervisor.settling && this.#sources.every(({ synced }) => !synced)) await this.ready;
  }

  services(): ServiceLinks[] {
    return linksToAll(this.#replica.table.services.all(), this.#site());
  }

  events(): GatewayEvent[] {
    return this.#events.list();
  }

  async reload(): Promise<void> {
    const outcomes = await Promise.allSettled(this.#sources.map((source) => source.reload()));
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

  #site(): Site {
    const { protocol, host, pathname } = new URL(this.#config.externalUrl ?? this.url);
    return { scheme: protocol.slice(0, -1), host, base: pathname.replace(/\/$/, ''), domain: this.#config.domain };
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
    for (const source of this.#sources) source.close();
    this.#replica.cluster?.api.close();
    this.#oidc?.close();
    this.#supervisor?.close();
    await this.#admin?.close();
  }
}

/** Starts a gateway from options that have been read. */
export async function startWith(
  config: Config,
  { logger, lookup = systemLookup, mode }: { logger: Logger; lookup?: Lookup; mode?: ProxyMode },
): Promise<Gateway & { address: HostPort | undefined }> {
  const { kubeconfig, context } = config;
  const access = {
    kubeconfig,
    context,
    ...mode?.access,
    warn: (message: string) => atLevel(logger, config.logLevel).warn({}, message),
  };
  const gateway = new RunningGateway(
    config,
    logger,
    config.cluster ? await clusterClientFor(config, access) : undefined,
  );
  try {
    await gateway.start(lookup, mode);
  } catch (error) {
    // If the traffic side never came up, stopping it only says so again.
    await gateway.abandon().catch(ignoreError);
    throw error;
  }
  return gateway;
}

/**
 * Starts a gateway, and resolves once it is listening. It installs no signal handlers.
 *
 * @example
 * const gateway = await startGateway({ service: 'web=http://127.0.0.1:3000', listen: '127.0.0.1:0', adminListen: 'off' });
 * await fetch(`${gateway.url}/namespaces/default/services/web/proxy/`);
 * await gateway.close();
 *
 * @throws {ConfigError} if an option or a file is wrong, or a port is taken.
 */
export async function startGateway({ logger, lookup = systemLookup, ...flags }: GatewayOptions = {}): Promise<Gateway> {
  return startWith(readOptions(flags), { logger: logger === false ? SILENT : (logger ?? stderrLogger()), lookup });
}
