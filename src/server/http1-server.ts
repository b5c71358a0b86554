import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codeOf } from '../base/errors.js';
import type { Client, RequestHandler } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { type Connection, closeLingering } from './connection.js';
import { Http1Client } from './http1-client.js';
import { closingReply, headProblem } from './http1-head.js';
import { headOverflowed, headTimedOut, type ServerLimits } from './limits.js';
import { protocolsToTunnel, replayAsPlain, UpgradeClient } from './upgrade-client.js';

/** Node reads pipelined requests without limit for as long as none has been answered. */
const MAX_PIPELINED = 1024;

/** Undefined if the connection is broken, and there is nobody to tell. */
function refusalFor(error: Error, limits: ServerLimits): GatewayError | undefined {
  const code = codeOf(error);
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT') return headTimedOut(limits);
  if (code === 'HPE_HEADER_OVERFLOW') return headOverflowed(limits);
  if (!code.startsWith('HPE_') || code === 'HPE_INVALID_EOF_STATE') return undefined;
  const fix = code === 'HPE_INVALID_URL' ? '; percent-encode spaces, controls and everything beyond ASCII' : '';
  return new GatewayError('BadRequest', `the request is not valid HTTP/1.1: ${error.message}${fix}`);
}

/** Speaks HTTP/1.1 on the connections that it is given, and turns each request into a `Client`. */
export class Http1Server {
  readonly #server: Server;
  readonly #connections = new WeakMap<Duplex, Connection>();
  readonly #limits: ServerLimits;
  readonly #handler: RequestHandler;

  constructor(limits: ServerLimits, handler: RequestHandler) {
    this.#limits = limits;
    this.#handler = handler;
    const onRequest = (request: IncomingMessage, response: ServerResponse): void => this.#onRequest(request, response);
    this.#server = createServer({
      maxHeaderSize: limits.maxHeaderBytes,
      headersTimeout: limits.headerTimeoutMs,
      connectionsCheckingInterval: Math.min(1000, Math.ceil(limits.headerTimeoutMs / 4)),
      // Node's default of 300 s would cut a long upload.
      requestTimeout: 0,
      // The listener closes idle connections. Node would make a timer for it after every reply.
      keepAliveTimeout: 0,
      requireHostHeader: false,
    })
      .on('request', onRequest)
      .on('checkContinue', onRequest)
      .on('checkExpectation', onRequest)
      .on('upgrade', (request, socket, head) => this.#onUpgrade(request, socket, head))
      .on('connect', (_, socket) => {
        this.#refuseAndClose(
          socket,
          new GatewayError('MethodNotAllowed', 'CONNECT is not supported: this is not a forward proxy'),
        );
      })
      .on('clientError', (error, socket) => this.#onClientError(error, socket));
    // Node's default drops the headers past the 2000th without a word. The size limit bounds them well enough.
    this.#server.maxHeadersCount = 0;
    // This server never listens itself, but only this event starts its check for slow heads.
    this.#server.emit('listening');
  }

  serve(connection: Connection): void {
    this.#connections.set(connection.socket, connection);
    this.#server.emit('connection', connection.socket);
    connection.socket.resume();
  }

  close(): void {
    this.#server.close();
  }

  #connectionOf(socket: Duplex): Connection {
    return this.#connections.get(socket) as Connection;
  }

  #onRequest(request: IncomingMessage, response: ServerResponse): void {
    const connection = this.#connectionOf(request.socket);
    const client = new Http1Client(request, response, connection);
    if (response.socket) this.#admit(client, request, response);
    else if (connection.busy > MAX_PIPELINED) connection.socket.destroy();
    // A pipelined request waits its turn: it may depend on the one before (RFC 9112 §9.3.2).
    else response.once('socket', () => process.nextTick(() => this.#admit(client, request, response)));
  }

  #admit(client: Client, request: IncomingMessage, response?: ServerResponse): void {
    if (client.gone) return;
    const problem = headProblem(request);
    if (problem) {
      if (response) response.shouldKeepAlive = false;
      this.#handler.refuse(client, problem);
    } else {
      this.#handler.handle(client);
    }
  }

  #onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    const connection = this.#connectionOf(socket);
    const protocols = protocolsToTunnel(request);
    socket.pause();
    connection.whenIdle(() => {
      if (!socket.writable) return;
      connection.socket.setTimeout(0);
      if (protocols === undefined) {
        replayAsPlain(request, connection.socket, head, () => this.serve(connection));
        return;
      }
      const client = new UpgradeClient(request, connection, protocols);
      client.start(head, () => this.#admit(client, request));
    });
  }

  #onClientError(error: Error, socket: Duplex): void {
    const refusal = refusalFor(error, this.#limits);
    if (refusal) this.#refuseAndClose(socket, refusal);
    else socket.destroy();
  }

  #refuseAndClose(socket: Duplex, error: GatewayError): void {
    const connection = this.#connectionOf(socket);
    const send = (): void => {
      if (!socket.writable) return;
      this.#handler.recordRefusal(connection.address, error.code);
      socket.write(closingReply(error));
      closeLingering(socket as Socket);
    };
    const { reading } = connection;
    if (!reading || reading.complete) connection.whenIdle(send);
    else if (!reading.refuseBody(error)) setImmediate(closeLingering, socket as Socket);
  }
}
