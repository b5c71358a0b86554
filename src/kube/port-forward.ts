import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { ignoreError } from '../base/errors.js';
import {
  ApiServerError,
  type ClusterLink,
  type ClusterStreams,
  type DialLimits,
  type PodName,
} from '../model/cluster-link.js';
import { connectTo, credentialsOf, withCredentials, within } from './connect.js';
import { PodStream } from './pod-stream.js';

/** One TCP connection to a WebSocket. kubectl's own protocol puts many in one, but has no flow control. */
const PROTOCOL = 'v4.channel.k8s.io';

async function refusalIn(reply: IncomingMessage): Promise<ApiServerError> {
  const body = await text(reply);
  let message = body.trim().slice(0, 300);
  try {
    message = JSON.parse(body).message ?? message;
  } catch {
    // A kubelet, or a proxy in front of the API server, answers in plain text.
  }
  const why = message.includes('cannot get') ? '; the tunnel is a WebSocket, so "create" alone is not enough' : '';
  return new ApiServerError(`port-forward got a ${reply.statusCode}: ${message}${why}`, reply.statusCode);
}

async function handshake(link: ClusterLink, path: string, credentials: string[], signal: AbortSignal): Promise<Duplex> {
  const connection = await connectTo(link, signal);
  const { host, pathname, search } = new URL(link.server + path);
  const headers: Record<string, string[]> = {};
  for (let i = 0; i < credentials.length; i += 2) {
    const name = credentials[i] as string;
    headers[name] = [...(headers[name] ?? []), credentials[i + 1] as string];
  }
  // The connection already has its TLS.
  const socket = new WebSocket(`ws://${host}${pathname}${search}`, PROTOCOL, {
    createConnection: () => connection as Socket,
    headers: { ...headers, Host: host },
    perMessageDeflate: false,
  });
  // Made at once, since the first messages can come in the same read as the 101.
  const stream = new PodStream(socket).on('error', ignoreError);
  const refused = new Promise<never>((_, reject) =>
    socket.once('unexpected-response', (_request, reply) => refusalIn(reply).then(reject, reject)),
  );
  try {
    await Promise.race([once(socket, 'open', { signal }), refused]);
    if (stream.errored) throw stream.errored;
    return stream;
  } catch (error) {
    stream.destroy();
    connection.destroy();
    throw error;
  }
}

/**
 * Opens a TCP connection to `localhost:port` in a pod. Nothing says that the pod accepted it: a refusal is an
 * `ECONNREFUSED`, which mostly comes later, as the stream's error. The time for a credential plugin does not count toward `timeoutMs`.
 *
 * @throws {ApiServerError} if the API server refuses, or cannot be reached.
 */
export function openPortForward(link: ClusterLink, pod: PodName, port: number, attempt: DialLimits): Promise<Duplex> {
  const [namespace, name] = [pod.namespace, pod.name].map(encodeURIComponent);
  const path = `/api/v1/namespaces/${namespace}/pods/${name}/portforward?ports=${port}`;
  const open = (credentials: string[]): Promise<Duplex> =>
    within(attempt, (signal) => handshake(link, path, credentials, signal));
  return withCredentials(link, () => credentialsOf(link), open);
}

export function streamsOf(link: ClusterLink): ClusterStreams {
  return {
    link,
    toApiServer: (attempt) => within(attempt, (signal) => connectTo(link, signal)),
    toPod: (pod, port, attempt) => openPortForward(link, pod, port, attempt),
  };
}
