// What `get` and `describe` share: which objects their arguments mean, and a client of the admin listener.
import { readFileSync } from 'node:fs';
import type { SecureContextOptions } from 'node:tls';
import { Agent, fetch } from 'undici';
import { WebSocket } from 'ws';
import { codeOf, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { ConfigError, located } from '../model/errors.js';
import type { GatewayEvent } from '../model/event-log.js';

const TIMEOUT_MS = 10_000;

export type Resource = 'services' | 'pods' | 'events' | 'requests';

const SPELLINGS: Record<Resource, string[]> = {
  services: ['services', 'service', 'svc'],
  pods: ['pods', 'pod', 'po'],
  events: ['events', 'event', 'ev'],
  requests: ['requests', 'request', 'req'],
};

export interface Selection {
  resource: Resource;
  namespace: string | undefined;
  name: string | undefined;
}

/** Reads `pods`, `pod NAME`, `pod/NAME` and `pod NS/NAME`, with kubectl's short names. */
export function select(
  first: string,
  second: string | undefined,
  namespace: string | undefined,
  allowed: readonly Resource[],
): Selection {
  const [word = '', ...path] = [first, second].filter(Boolean).join('/').split('/');
  const resource = allowed.find((candidate) => SPELLINGS[candidate].includes(word.toLowerCase()));
  if (!resource) throw new ConfigError(`there is no resource type ${quoted(word)}; choose from ${allowed.join(', ')}`);
  return { resource, name: path.at(-1), namespace: path.at(-2) ?? namespace };
}

/** A name without a namespace is looked for in `default`; a list without one covers them all. */
export function pathOf({ resource, namespace, name }: Selection): string {
  if (name && resource !== 'events')
    return `/api/v1/namespaces/${encodeURIComponent(namespace ?? 'default')}/${resource}/${encodeURIComponent(name)}`;
  return namespace ? `/api/v1/namespaces/${encodeURIComponent(namespace)}/${resource}` : `/api/v1/${resource}`;
}

export interface ServerFlags {
  namespace?: string;
  server: string;
  token?: string;
  certificateAuthority?: string;
}

/** Reads a running gateway through its admin listener. */
export class AdminClient {
  readonly #base: string;
  readonly #headers: Record<string, string>;
  readonly #trust: SecureContextOptions;
  readonly #agent: Agent;
  readonly #timeoutMs: number;

  constructor({ server, token, certificateAuthority: caFile }: ServerFlags, timeoutMs = TIMEOUT_MS) {
    this.#timeoutMs = timeoutMs;
    this.#base = (/^https?:\/\//.test(server) ? server : `http://${server}`).replace(/\/+$/, '');
    if (!URL.canParse(this.#base))
      throw new ConfigError(`--server: ${quoted(server)} is not a URL such as http://127.0.0.1:8081`);
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    const ca = caFile ? located('--certificate-authority', () => readFileSync(caFile)) : undefined;
    // As in a kubeconfig, the certificate that is given need not be a root.
    this.#trust = { ca, allowPartialTrustChain: ca !== undefined };
    this.#agent = new Agent({ connect: this.#trust });
  }

  async get<T>(path: string): Promise<T> {
    const reply = await fetch(this.#base + path, {
      headers: this.#headers,
      dispatcher: this.#agent,
      signal: AbortSignal.timeout(this.#timeoutMs),
    }).catch((error) => {
      throw this.#unreachable(error.cause ?? error);
    });
    const body = (await reply.json().catch(() => undefined)) as
      | { kind?: string; message?: string; reason?: string; details?: object }
      | undefined;
    if (reply.ok && body?.kind) return body as T;
    if (body?.kind === 'Status' && (reply.status !== 404 || body.details)) {
      throw new ConfigError(`${body.message}${reply.status === 401 ? '. Pass it with --token' : ''}`);
    }
    throw new ConfigError(
      `${this.#base} is not a gateway's admin listener; --server takes the address in --admin-listen`,
    );
  }

  /** Calls `onOpen` once the stream is up, so that nothing falls between a list and the watch. Rejects when it ends. */
  watchEvents(onOpen: () => Promise<void>, onEvent: (event: GatewayEvent) => void): Promise<never> {
    return new Promise((_, reject) => {
      const socket = new WebSocket(`${this.#base}/api/v1/events`, {
        headers: this.#headers,
        ...this.#trust,
        handshakeTimeout: this.#timeoutMs,
      });
      socket.on('open', () => {
        socket.pause();
        onOpen().then(() => socket.resume(), reject);
      });
      socket.on('message', (data) => onEvent(JSON.parse(`${data}`)));
      socket.on('error', (error) => reject(this.#unreachable(error)));
      socket.on('close', () => reject(new ConfigError(`the gateway at ${this.#base} closed the event stream`)));
    });
  }

  #unreachable(cause: unknown): ConfigError {
    const fix = /CERT|SIGNATURE/.test(codeOf(cause))
      ? 'Name its CA with --certificate-authority, and use a host name that its certificate has'
      : 'Is the gateway running? --server names its admin listener, with https:// if that has TLS';
    return new ConfigError(`cannot reach ${this.#base}: ${messageOf(cause)}. ${fix}`);
  }
}
