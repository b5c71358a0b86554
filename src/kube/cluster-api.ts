import { STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { type Dispatcher, Pool } from 'undici';
import { abortable, sharedAborter, timeoutError, withDeadline } from '../base/timeouts.js';
import { ApiServerError, type ClusterLink, UNAUTHORIZED } from '../model/cluster-link.js';
import { located } from '../model/errors.js';
import { withCredentials } from './connect.js';
import { ConnectionMonitor, type MonitorClock } from './connection-monitor.js';
import { Connector, undiciConnector } from './connector.js';
import { CredentialCache } from './credential-cache.js';
import { type ClusterAccess, currentContext } from './current-context.js';
import { retryAfterMsOf, waitingOut429 } from './retry-after.js';
import { trustOf } from './trust.js';
import { credentialSourceOf, impersonationOf } from './user-credentials.js';

const LIST_TIMEOUT_MS = 60_000;
const REVIEW_TIMEOUT_MS = 5000;
const IDLE_TIMEOUT_MS = 30_000;
const HEADERS = ['Accept', 'application/json', 'User-Agent', 'slashgate'];

type Body = Dispatcher.ResponseData['body'];

async function* linesOf(body: Body): AsyncGenerator<string[]> {
  const decoder = new TextDecoder();
  let rest = '';
  for await (const chunk of body) {
    const lines = decoder.decode(chunk, { stream: true }).split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? '';
    yield lines.filter((line) => line.trim());
  }
  if (rest.trim()) yield [rest];
}

/** The API server of a kubeconfig: credentials and connections for it, and lists, watches and reviews as plain JSON. */
export class ClusterApi implements ClusterLink {
  readonly server: string;
  /** The context's, the pod's, or "default". */
  readonly namespace: string;
  readonly contextName: string;
  readonly #connector: Connector;
  readonly #monitor: ConnectionMonitor;
  readonly #credentials: CredentialCache;
  readonly #basePath: string;
  #open: { pool: Pool; closed: AbortController } | undefined;

  /** Throws a `ConfigError` if the kubeconfig cannot be used. Nothing is dialled or run yet. */
  constructor(access: ClusterAccess, clock?: MonitorClock) {
    const context = currentContext(access);
    const { server, cluster, user } = context;
    const { keepAliveMs, warn = () => {} } = access;
    this.#basePath = server.pathname.replace(/\/+$/, '');
    this.server = server.origin + this.#basePath;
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

  get<T>(path: string, signal?: AbortSignal): Promise<T> {
    return waitingOut429(() => this.#json<T>(path, undefined, LIST_TIMEOUT_MS, signal), signal);
  }

  readonly post = <T>(path: string, body: object): Promise<T> =>
    this.#json(path, JSON.stringify(body), REVIEW_TIMEOUT_MS);

  /** Resolves when the server ends the watch, and rejects if it breaks or `signal` aborts. */
  async watch(
    path: string,
    query: Record<string, string | number | boolean>,
    signal: AbortSignal,
    listener: { onOpen(): void; onEvent(type: string, object: unknown): void },
  ): Promise<void> {
    const search = new URLSearchParams({ watch: 'true' });
    for (const [name, value] of Object.entries(query)) search.set(name, `${value}`);
    const credentials = await abortable(this.credentials(), signal);
    const body = await abortable(this.#send(`${path}?${search}`, undefined, credentials, signal), signal);
    listener.onOpen();
    for await (const lines of linesOf(body)) {
      for (const line of lines) {
        signal.throwIfAborted();
        const { type, object } = JSON.parse(line) as { type: string; object: { code?: number; message?: string } };
        if (type === 'ERROR') throw new ApiServerError(object.message ?? 'the watch failed', object.code ?? 500);
        listener.onEvent(type, object);
      }
    }
  }

  /** Ends a credential plugin and the requests under way. Connections from `connect` are left to their owners. */
  close(): void {
    this.#credentials.close();
    void this.#open?.pool.destroy();
    this.#open?.closed.abort();
    this.#open = undefined;
  }

  #pool(): Pool {
    if (this.#open) return this.#open.pool;
    const closed = sharedAborter();
    const pool = new Pool(new URL(this.server).origin, {
      connect: undiciConnector(() => this.connect(closed.signal)),
      keepAliveTimeout: IDLE_TIMEOUT_MS,
      // Each caller has a deadline of its own, and a watch may be quiet for long.
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    this.#open = { pool, closed };
    return pool;
  }

  #json<T>(path: string, body: string | undefined, timeoutMs: number, signal?: AbortSignal): Promise<T> {
    const ask = (credentials: string[]): Promise<T> => {
      const read = async (deadline: AbortSignal): Promise<T> =>
        (await abortable(this.#send(path, body, credentials, deadline), deadline)).json() as Promise<T>;
      return withDeadline(timeoutMs, signal, read, timeoutError('the API server did not answer'));
    };
    // The time that a user spends at a plugin's prompt does not count.
    return withCredentials(this, () => abortable(this.credentials(), signal), ask);
  }

  async #send(path: string, body: string | undefined, credentials: string[], signal: AbortSignal): Promise<Body> {
    const reply = await this.#pool().request({
      method: body ? 'POST' : 'GET',
      path: this.#basePath + path,
      headers: [...HEADERS, ...(body ? ['Content-Type', 'application/json'] : []), ...credentials],
      body,
      signal,
    });
    const { statusCode, headers } = reply;
    if (statusCode < 300) return reply.body;
    if (statusCode === UNAUTHORIZED) this.rejected(credentials);
    const status = (await reply.body.json().catch(() => undefined)) as { message?: string } | undefined;
    const message = status?.message ?? `${statusCode} ${STATUS_CODES[statusCode]}`;
    throw new ApiServerError(message, statusCode, undefined, retryAfterMsOf(headers['retry-after']));
  }
}
