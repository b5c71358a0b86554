import { once } from 'node:events';
import { existsSync } from 'node:fs';
import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { KubeConfig, Watch } from '@kubernetes/client-node';
import { listed, quoted } from '../base/text.js';
import { ConfigError, located } from '../model/errors.js';

const LIST_TIMEOUT_MS = 60_000;
const REVIEW_TIMEOUT_MS = 5000;

export interface ClusterAccess {
  kubeconfig: string | undefined;
  context: string | undefined;
}

/** A refusal by the API server. */
class ApiError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }
}

function loadConfig({ kubeconfig, context }: ClusterAccess): KubeConfig {
  const config = new KubeConfig();
  const load = (): void => {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else if (process.env.KUBECONFIG || existsSync(join(homedir(), '.kube', 'config')))
      config.loadFromDefault(undefined, true);
    else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
    // The library would now try localhost:8080, which is this gateway.
    else throw new Error('no kubeconfig was found and this is not a pod; give --kubeconfig or set KUBECONFIG');
  };
  // A YAML error goes on to quote the lines around it, which may hold a credential.
  located(kubeconfig ? `--kubeconfig ${quoted(kubeconfig)}` : '--cluster', () => {
    try {
      load();
    } catch (error) {
      throw new Error(`${(error as Error).message}`.split('\n', 1)[0]);
    }
  });
  if (context) config.setCurrentContext(context);
  if (config.getCurrentCluster()) return config;
  const known = listed(config.getContexts().map(({ name }) => name)) || 'none';
  throw new ConfigError(
    `--context: the kubeconfig has no usable context ${quoted(config.getCurrentContext() ?? '')}; it has ${known}`,
  );
}

/**
 * The API server, through the official client's credentials and watches. Lists and reviews are plain JSON requests
 * with those credentials, because its generated classes would copy every field of every object.
 */
export class ClusterApi {
  readonly server: string;
  readonly #config: KubeConfig;
  readonly #agent: http.Agent;

  constructor(access: ClusterAccess) {
    this.#config = loadConfig(access);
    this.server = this.#config.getCurrentCluster()?.server.replace(/\/$/, '') ?? '';
    this.#agent = new this.#protocol.Agent({ keepAlive: true, timeout: 30_000 });
  }

  get<T>(path: string, signal: AbortSignal): Promise<T> {
    return this.#request(path, undefined, LIST_TIMEOUT_MS, signal);
  }

  readonly post = <T>(path: string, body: object): Promise<T> =>
    this.#request(path, JSON.stringify(body), REVIEW_TIMEOUT_MS);

  /** Resolves when the server ends the watch, and rejects if it breaks or `signal` aborts. */
  watch(
    path: string,
    query: Record<string, string | number | boolean>,
    signal: AbortSignal,
    listener: { onOpen(): void; onEvent(type: string, object: unknown): void },
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      let over = false;
      const done = (error: unknown): void => {
        over = true;
        if (error) reject(error);
        else resolve();
      };
      const onEvent = (type: string, object: { code?: number; message?: string }): void => {
        if (type === 'ERROR') done(new ApiError(object.code ?? 500, object.message ?? 'the watch failed'));
        else if (!over) listener.onEvent(type, object);
      };
      // The library gives a way to abort only once the server has answered. Until then, its agent is the way.
      let agent: unknown;
      const config: KubeConfig = Object.create(this.#config);
      config.applyToFetchOptions = async (options) => {
        const init = await this.#config.applyToFetchOptions(options);
        agent = init.agent;
        return init;
      };
      const opening = new Watch(config).watch(path, query, onEvent, done);
      opening.then(() => over || listener.onOpen(), done);
      signal.addEventListener('abort', () => {
        done(signal.reason);
        if (agent instanceof http.Agent) agent.destroy();
        opening.then((controller) => controller.abort(), done);
      });
    });
  }

  close(): void {
    this.#agent.destroy();
  }

  get #protocol(): typeof http | typeof https {
    return this.server.startsWith('https:') ? https : http;
  }

  async #request<T>(path: string, body: string | undefined, timeoutMs: number, signal?: AbortSignal): Promise<T> {
    const options: RequestOptions = {
      method: body ? 'POST' : 'GET',
      signal,
      headers: { 'Content-Type': 'application/json' },
    };
    await this.#config.applyToHTTPSOptions(options);
    // The library makes an agent for each request, and with it a new TLS connection. Only a proxy needs that one.
    if (!this.#config.getCurrentCluster()?.proxyUrl) options.agent = this.#agent;
    const request = this.#protocol.request(this.server + path, options).end(body);
    const timer = setTimeout(
      () => request.destroy(new Error(`the API server did not answer within ${timeoutMs / 1000}s`)),
      timeoutMs,
    );
    try {
      const [reply] = (await once(
        request.on('error', () => {}),
        'response',
      )) as [IncomingMessage];
      const { statusCode = 0, statusMessage, headers } = reply;
      if (statusCode < 300) return (await json(reply)) as T;
      const status = (await json(reply).catch(() => undefined)) as { message?: string } | undefined;
      throw new ApiError(
        statusCode,
        status?.message ?? `${statusCode} ${statusMessage}`,
        Number(headers['retry-after']) * 1000 || 0,
      );
    } finally {
      clearTimeout(timer);
    }
  }
}
