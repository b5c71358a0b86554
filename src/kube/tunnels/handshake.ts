import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { createWebSocketStream, WebSocket } from 'ws';
import { codedError, codeOf, ignoreError, messageOf } from '../../base/errors.js';
import { abortable } from '../../base/timeouts.js';
import {
  ApiServerError,
  type ClusterLink,
  type DialLimits,
  FORBIDDEN,
  NOT_SERVED,
  type PodName,
  TOO_MANY_REQUESTS,
  UNAUTHORIZED,
} from '../../model/cluster-link.js';
import { connectTo, credentialsOf, withCredentials, within } from '../connect.js';
import { retryAfterMsOf } from '../retry-after.js';
import { Tunnel } from './tunnel.js';

const PROTOCOL = 'portforward.k8s.io';
const MAX_REFUSAL_BYTES = 16 * 1024;
const NOT_FOUND = 404;

type Headers = Record<string, string | string[]>;
/** Asks for a tunnel on a connection that already has its TLS. */
type Upgrade = (connection: Socket, url: URL, headers: Headers) => Promise<Duplex>;

async function refusalIn(reply: IncomingMessage): Promise<ApiServerError> {
  const { statusCode, headers } = reply;
  let body = '';
  try {
    for await (const text of reply.setEncoding('utf8')) {
      body += text;
      if (body.length > MAX_REFUSAL_BYTES) break;
    }
  } catch {
    // The status says enough.
  }
  let status: { message?: unknown } | null = null;
  try {
    status = JSON.parse(body);
  } catch {
    // A kubelet, or a proxy in front of the API server, answers in plain text.
  }
  const message = `port-forward got a ${statusCode}: ${`${status?.message ?? body}`.trim().slice(0, 500)}`;
  const isPodGone = statusCode === NOT_FOUND && status?.message !== undefined;
  const code = isPodGone || statusCode === UNAUTHORIZED || statusCode === TOO_MANY_REQUESTS ? undefined : NOT_SERVED;
  return new ApiServerError(message, statusCode, code, retryAfterMsOf(headers['retry-after']));
}

/** Plain SPDY needs the right to `create`, and any proxy in front of the API server must pass unknown upgrades. */
const plainSpdy: Upgrade = (connection, url, headers) =>
  new Promise((resolve, reject) => {
    request(`http://${url.host}${url.pathname}`, {
      method: 'POST',
      createConnection: () => connection,
      headers: { ...headers, Connection: 'Upgrade', Upgrade: 'SPDY/3.1', 'X-Stream-Protocol-Version': PROTOCOL },
    })
      .on('error', reject)
      .on('response', (reply) => refusalIn(reply).then(reject))
      .on('upgrade', (_reply, socket, early) => {
        socket.unshift(early);
        resolve(socket);
      })
      .end();
  });

/** SPDY in a WebSocket needs Kubernetes 1.31 and the right to `get`, and passes a proxy that knows only WebSockets. */
const inWebSocket: Upgrade = (connection, url, headers) =>
  new Promise((resolve, reject) => {
    // `ws` takes no subprotocol with a slash in its name, so it must see it neither asked for nor granted.
    const socket = new WebSocket(`ws://${url.host}${url.pathname}`, {
      createConnection: () => connection,
      headers: { ...headers, 'Sec-WebSocket-Protocol': `SPDY/3.1+${PROTOCOL}` },
      perMessageDeflate: false,
    });
    // Made at once, since the first messages can come in the same read as the 101.
    const stream = createWebSocketStream(socket).on('error', reject);
    socket
      .on('upgrade', (reply) => delete reply.headers['sec-websocket-protocol'])
      .on('unexpected-response', (_request, reply) => refusalIn(reply).then(reject))
      .on('open', () => resolve(stream));
  });

function asHeaders(credentials: readonly string[]): Record<string, string[]> {
  const headers: Record<string, string[]> = {};
  for (let i = 0; i < credentials.length; i += 2) {
    const name = credentials[i] as string;
    headers[name] = [...(headers[name] ?? []), credentials[i + 1] as string];
  }
  return headers;
}

async function untilAnswered(tunnel: Tunnel, signal: AbortSignal): Promise<void> {
  tunnel.check();
  const closed = once(tunnel, 'close').then(() => Promise.reject(new Error('it was closed before it answered')));
  closed.catch(ignoreError);
  await Promise.race([once(tunnel, 'free', { signal }), closed]);
}

/** Opens tunnels in whichever of kubectl's two ways the cluster takes, and remembers that one. */
export class Handshakes {
  readonly #link: ClusterLink;
  #known: Upgrade | undefined;

  constructor(link: ClusterLink) {
    this.#link = link;
  }

  /**
   * Each way has `timeoutMs`, toward which the time for a credential plugin does not count.
   *
   * @throws {ApiServerError} if the API server refuses, or cannot be reached. Its code is `NOT_SERVED` if both ways are shut.
   */
  async open({ namespace, name }: PodName, limits: DialLimits): Promise<Tunnel> {
    const link = this.#link;
    const path = `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}/portforward`;
    const known = this.#known;
    const failures: unknown[] = [];
    // Plain SPDY costs the API server less.
    for (const upgrade of known === inWebSocket ? [inWebSocket, plainSpdy] : [plainSpdy, inWebSocket]) {
      const open = (credentials: string[]): Promise<Tunnel> =>
        within(limits, (signal) => this.#shakeHands(upgrade, new URL(link.server + path), credentials, signal));
      try {
        return await withCredentials(link, () => credentialsOf(link), open);
      } catch (error) {
        // A proxy in front may also leave an upgrade that it does not know unanswered.
        const isIgnored = !known && codeOf(error) === 'ETIMEDOUT' && !(error instanceof ApiServerError);
        if (codeOf(error) !== NOT_SERVED && !isIgnored) throw error;
        failures.push(error);
      }
    }
    const forbidden = failures.find((error) => error instanceof ApiServerError && error.statusCode === FORBIDDEN);
    throw (!known && forbidden) || failures[0];
  }

  async #shakeHands(upgrade: Upgrade, url: URL, credentials: string[], signal: AbortSignal): Promise<Tunnel> {
    const connection = (await connectTo(this.#link, signal)) as Socket;
    const headers = { ...asHeaders(credentials), Host: url.host, 'User-Agent': 'slashgate' };
    try {
      const tunnel = new Tunnel(await abortable(upgrade(connection, url, headers), signal));
      // A 101 does not show that a proxy in front passes what follows it.
      if (upgrade !== this.#known) await untilAnswered(tunnel, signal);
      this.#known = upgrade;
      return tunnel;
    } catch (error) {
      connection.destroy();
      if (error instanceof ApiServerError) throw error;
      signal.throwIfAborted();
      throw codedError(NOT_SERVED, `no port-forward was opened: ${messageOf(error)}`);
    }
  }
}
