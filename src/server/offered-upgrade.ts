// Node gives an upgrade to no request handler. This leads it through the app's, and so past its middleware and hooks.
import { type IncomingMessage, type Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { ignoreError } from '../base/errors.js';
import { isNamed, type RawHeaders, withoutHeaders } from '../wire/headers.js';
import { tunnellable } from '../wire/hop-by-hop.js';
import { fieldLines } from '../wire/writing.js';
import { hasBody, mayHaveLostHeaders } from './mounted-request.js';

/** From this version on, Node reads such a request's body itself. Before, it leaves the body on the socket. */
const PARSES_BODIES = Number.parseInt(process.versions.node, 10) >= 26;

/** The upgrades that are on their way through the app. */
export const offeredUpgrades = new WeakMap<object, { socket: Duplex; rest: Buffer }>();

export function hasParsedBody(request: IncomingMessage): boolean {
  return PARSES_BODIES && hasBody(request, request.rawHeaders);
}

/** Closes a connection on which an upgrade has come before the reply to an earlier request, and says whether it did. */
export function closeIfPipelined(request: IncomingMessage, socket: Duplex): boolean {
  const trial = new ServerResponse(request);
  try {
    trial.assignSocket(socket as Socket);
  } catch {
    socket.destroy();
    return true;
  }
  trial.detachSocket(socket as Socket);
  return false;
}

/** A response after which the connection closes. */
export function lastResponseOn(socket: Duplex, request: IncomingMessage): ServerResponse {
  const response = new ServerResponse(request);
  response.shouldKeepAlive = false;
  response.assignSocket(socket as Socket);
  // A server passes this on only for the responses that it has made.
  socket.on('drain', () => response.emit('drain'));
  return response.on('finish', () => socket.end(() => socket.destroy()));
}

/** Puts the request back on its socket, with these headers, to be read anew. */
export function putBack(
  { method, url, httpVersion }: Pick<IncomingMessage, 'method' | 'url' | 'httpVersion'>,
  headers: RawHeaders,
  socket: Duplex,
  rest: Buffer,
): void {
  const head = Buffer.from(`${method} ${url} HTTP/${httpVersion}\r\n${fieldLines(headers)}\r\n`, 'latin1');
  socket.pause().unshift(Buffer.concat([head, rest]));
}

/** Gives the server the request as if it had offered no upgrade. Node 20 cannot be told to ignore one, such as curl's `h2c`. */
export function serveAsPlain(server: Server, request: IncomingMessage, socket: Duplex, rest: Buffer): void {
  if (hasParsedBody(request)) {
    server.emit('request', request, lastResponseOn(socket, request));
    return;
  }
  // Without its `Content-Length`, the body would be read as a second request.
  if (mayHaveLostHeaders(request, server.maxHeadersCount)) {
    lastResponseOn(socket, request).writeHead(431).end();
    return;
  }
  const headers = withoutHeaders(request.rawHeaders, (name) => isNamed(name, 'upgrade'));
  putBack(request, headers, socket, rest);
  // Node is still inside the parser that it has just freed.
  setImmediate(() => {
    if (socket.destroyed) return;
    server.emit('encrypted' in socket ? 'secureConnection' : 'connection', socket);
    socket.off('error', ignoreError).resume();
  });
}

/**
 * Prepares an upgrade for the server's request handler, and says whether the caller is to pass it on to that.
 * `isOurs` is whether it is known to be for the gateway. Any other is left to the other listeners, if there are any.
 */
export function prepareUpgrade(
  server: Server,
  request: IncomingMessage,
  { socket, rest }: { socket: Duplex; rest: Buffer },
  isOurs: boolean,
): boolean {
  const isAlone = server.listenerCount('upgrade') === 1;
  if (!isOurs && !isAlone) return false;
  socket.on('error', ignoreError);
  if (closeIfPipelined(request, socket)) return false;
  if (hasParsedBody(request)) return true;
  const isPlain = !tunnellable(request.headers.upgrade ?? '') || (!isOurs && hasBody(request, request.rawHeaders));
  if (isAlone && isPlain) {
    serveAsPlain(server, request, socket, rest);
    return false;
  }
  offeredUpgrades.set(request, { socket, rest });
  return true;
}
