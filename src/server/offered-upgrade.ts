// A request that `node:http` has given to an `upgrade` listener, and that is to be served as HTTP after all.
import type { EventEmitter } from 'node:events';
import { type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { isNamed, type RawHeaders, withoutHeaders } from '../wire/headers.js';
import { fieldLines } from '../wire/writing.js';

/** From this version on, Node reads such a request's body itself. Before, it leaves the body on the socket. */
const PARSES_BODIES = Number.parseInt(process.versions.node, 10) >= 26;

export function hasParsedBody({ headers }: IncomingMessage): boolean {
  return PARSES_BODIES && (headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0);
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
export function serveAsPlain(server: EventEmitter, request: IncomingMessage, socket: Duplex, rest: Buffer): void {
  if (hasParsedBody(request)) {
    server.emit('request', request, lastResponseOn(socket, request));
    return;
  }
  putBack(
    request,
    withoutHeaders(request.rawHeaders, (name) => isNamed(name, 'upgrade')),
    socket,
    rest,
  );
  // Node is still inside the parser that it has just freed.
  setImmediate(() => {
    if (socket.destroyed) return;
    server.emit('encrypted' in socket ? 'secureConnection' : 'connection', socket);
    socket.resume();
  });
}
