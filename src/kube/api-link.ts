import type { Socket } from 'node:net';
import type { ClusterLink } from '../model/cluster-link.js';
import { located } from '../model/errors.js';
import { ConnectionMonitor, type MonitorClock } from './connection-monitor.js';
import { Connector } from './connector.js';
import { CredentialCache } from './credential-cache.js';
import { type ClusterAccess, currentContext } from './current-context.js';
import { trustOf } from './trust.js';
import { credentialSourceOf, impersonationOf } from './user-credentials.js';

/** Credentials and connections for the API server of a kubeconfig. */
export class ApiLink implements ClusterLink {
  readonly server: string;
  /** The context's, the pod's, or "default". */
  readonly namespace: string;
  readonly contextName: string;
  readonly #connector: Connector;
  readonly #monitor: ConnectionMonitor;
  readonly #credentials: CredentialCache;

  /** Throws a `ConfigError` if the kubeconfig cannot be used. Nothing is dialled or run yet. */
  constructor(access: ClusterAccess, clock?: MonitorClock) {
    const context = currentContext(access);
    const { server, cluster, user } = context;
    const { keepAliveMs, warn = () => {} } = access;
    this.server = server.origin + server.pathname.replace(/\/+$/, '');
    this.namespace = context.namespace;
    this.contextName = context.name;
    this.#connector = located(`the cluster at ${this.server}`, () => {
      const trust = server.protocol === 'https:' ? trustOf(cluster) : {};
      return new Connector({ server, trust, proxyUrl: cluster['proxy-url'], keepAliveMs });
    });
    const connect = (signal: AbortSignal): Promise<Socket> => this.#connector.connect(signal);
    this.#monitor = new ConnectionMonitor({ server: this.server, connect, warn, clock });
    this.#credentials = located(
      `the credentials for ${this.server}`,
      () =>
        new CredentialCache({
          source: credentialSourceOf(context, warn),
          impersonation: impersonationOf(user),
          onCertificate: (certificate) => {
            this.#connector.useCertificate(certificate);
            // The server checks a connection's certificate on each request, and the old one is about to expire.
            return this.#monitor.destroyAll(new Error('the client certificate for the API server was renewed'));
          },
        }),
    );
  }

  credentials(): string[] | Promise<string[]> {
    return this.#credentials.headers();
  }

  rejected(credentials: readonly string[]): void {
    this.#credentials.rejected(credentials);
  }

  isOwnAuthorization(value: string): boolean {
    return this.#credentials.isOwnAuthorization(value);
  }

  async connect(signal: AbortSignal): Promise<Socket> {
    const socket = await this.#connector.connect(signal);
    this.#monitor.add(socket);
    return socket;
  }

  /** Ends a credential plugin that is running. Connections from `connect` are left to their owners. */
  close(): void {
    this.#credentials.close();
  }
}
