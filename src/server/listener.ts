import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import tls from 'node:tls';
import type { HostPort } from '../base/address.js';
import { clientNetwork, TCP_KEEP_ALIVE_MS, unmapped } from '../base/address.js';
import { ignoreError, messageOf } from '../base/errors.js';
import { withTimeout } from '../base/timeouts.js';
import type { RequestHandler } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import { Connection, closeLingering } from './connection.js';
import { Http1Connection, type Http1Options } from './http1-connection.js';
import { closingReply } from './http1-reply.js';
import { type Http2Limits, Http2Server } from './http2-server.js';

const IDLE_SWEEP_MS = 5000;
/** Refused connections linger to get their answer across. Past this many they are dropped without one. */
const MAX_LINGERING = 256;

export interface ListenerOptions extends Http2Limits {
  secure: boolean;
  maxConnections: number;
  /** 0 for no limit. */
  maxConnectionsPerClient: number;
  isTrustedProxy(address: string): boolean;
}

/** The traffic port: it accepts and counts connections, hands each to its protocol's server, and drains them. */
export class Listener {
  readonly #options: ListenerOptions;
  readonly #handler: RequestHandler;
  readonly #report: Report;
  readonly #tcp: Server;
  readonly #tls: tls.Server | undefined;
  readonly #http1: Http1Options;
  readonly #http2: Http2Server;
  readonly #sockets = new Set<Socket>();
  /** Only with a limit for each client. */
  readonly #countByClient = new Map<string, number>();
  readonly #refused = new Set<Socket>();
  readonly #connections = new Set<Connection>();
  readonly #idleSweeps = setInterval(() => this.#closeIdle(), IDLE_SWEEP_MS).unref();
  /** Set once the listener is closing. */
  #onDrained: (() => void) | undefined;

  constructor(options: ListenerOptions, handler: RequestHandler, report: Report) {
    this.#options = options;
    this.#handler = handler;
    this.#report = report;
    this.#http2 = new Http2Server(options, handler);
    this.#http1 = { limits: options, handler, serveHttp2: (connection) => this.#serve(connection, true) };
    if (options.secure) {
      this.#tls = tls.createServer(
        { ALPNProtocols: ['h2', 'http/1.1', 'http/1.0'], handshakeTimeout: options.headerTimeoutMs },
        (socket) => {
          socket.allowHalfOpen = true;
          socket.on('error', ignoreError);
          // A client that has already reset its connection has no address.
          if (socket.remoteAddress === undefined) socket.destroy();
          else this.#serve(this.#track(socket), socket.alpnProtocol === 'h2');
        },
      );
      this.#tls.on('tlsClientError', (_, socket) => socket.destroy());
    }
    this.#tcp = createServer(
      { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEP_ALIVE_MS },
      (socket) => this.accept(socket),
    );
  }

  get openConnections(): number {
    return this.#sockets.size;
  }

  /** Connections that are open keep the certificate that they began with. */
  useCertificate(cert: string, key: string): void {
    this.#tls?.setSecureContext({ cert, key });
  }

  /** Without `host`, it listens on every address. A Unix socket's address is its path, with port 0. */
  async listen(address: { host: string | undefined; port: number } | { path: string }): Promise<HostPort> {
    await once(this.#tcp.listen({ ...address, backlog: 4096 }), 'listening');
    this.#tcp.on('error', (error) => this.#report(warning(THE_GATEWAY, 'AcceptFailed', messageOf(error))));
    const bound = this.#tcp.address() as AddressInfo | string;
    return typeof bound === 'string' ? { host: bound, port: 0 } : { host: bound.address, port: bound.port };
  }

  /** Stops accepting, lets exchanges and tunnels run until the deadline, and then closes what is left. */
  async close(timeoutMs: number): Promise<void> {
    this.#tcp.close();
    clearInterval(this.#idleSweeps);
    const drained = new Promise<void>((resolve) => {
      this.#onDrained = resolve;
    });
    for (const connection of this.#connections) this.#tellIfClosing(connection);
    if (this.#connections.size > 0) await withTimeout(drained, timeoutMs);
    for (const connection of this.#connections) connection.onDeadline?.();
    await nextTurn();
    const left = [...this.#sockets, ...this.#refused];
    await Promise.all(left.map((socket) => new Promise((closed) => socket.once('close', closed).destroy())));
  }

  /** The first sweep may come at once, so a connection gets one more than the time that it was promised. */
  #closeIdle(): void {
    for (const connection of this.#connections) {
      if (connection.proxying) continue;
      connection.idleMs += IDLE_SWEEP_MS;
      if (connection.idleMs > connection.maxIdleMs + IDLE_SWEEP_MS) connection.socket.destroy();
    }
  }

  /** Serves a connection that was accepted here or elsewhere. */
  accept(socket: Socket): void {
    socket.on('error', ignoreError);
    const refusal = this.#checkTotal() ?? this.#countForClient(socket);
    if (refusal) {
      this.#refuse(socket, refusal);
      return;
    }
    this.#sockets.add(socket);
    socket.on('close', () => this.#sockets.delete(socket));
    if (this.#tls) {
      // Until its handshake is over, a client that stops sending has left.
      socket.allowHalfOpen = false;
      this.#tls.emit('connection', socket);
    } else {
      this.#serve(this.#track(socket), false);
    }
  }

  #track(socket: Socket): Connection {
    const connection = new Connection(socket);
    this.#connections.add(connection);
    socket.on('close', () => {
      this.#connections.delete(connection);
      if (this.#connections.size === 0) this.#onDrained?.();
    });
    return connection;
  }

  #serve(connection: Connection, http2: boolean): void {
    if (http2) this.#http2.serve(connection);
    else new Http1Connection(connection, this.#http1);
    this.#tellIfClosing(connection);
  }

  #tellIfClosing(connection: Connection): void {
    if (!this.#onDrained) return;
    connection.closing = true;
    connection.onClosing?.();
  }

  #checkTotal(): GatewayError | undefined {
    const { maxConnections: max } = this.#options;
    if (this.#sockets.size < max) return undefined;
    const message = `the gateway has ${max} connections open, which is its limit (--max-connections)`;
    return new GatewayError('ServiceUnavailable', message);
  }

  /** Counts the connection until it closes, unless its client has too many. */
  #countForClient(socket: Socket): GatewayError | undefined {
    const { maxConnectionsPerClient: max, isTrustedProxy } = this.#options;
    if (max === 0) return undefined;
    const address = unmapped(socket.remoteAddress ?? '');
    if (isTrustedProxy(address)) return undefined;
    const [client, counts] = [clientNetwork(address), this.#countByClient];
    const count = counts.get(client) ?? 0;
    if (count >= max) {
      const message = `a client has ${max} connections open, which is its limit (--max-connections-per-client)`;
      return new GatewayError('TooManyRequests', message);
    }
    counts.set(client, count + 1);
    socket.on('close', () => {
      const left = (counts.get(client) as number) - 1;
      if (left > 0) counts.set(client, left);
      else counts.delete(client);
    });
    return undefined;
  }

  #refuse(socket: Socket, refusal: GatewayError): void {
    if (this.#refused.size === 0) this.#report(warning(THE_GATEWAY, 'TooManyConnections', refusal.message));
    this.#handler.recordRefusal(unmapped(socket.remoteAddress ?? ''), refusal.code);
    // Over TLS an answer would cost a handshake, which is the very work that is being refused.
    if (this.#tls || this.#refused.size >= MAX_LINGERING) {
      socket.destroy();
      return;
    }
    this.#refused.add(socket);
    socket.on('close', () => this.#refused.delete(socket));
    socket.write(closingReply(refusal));
    closeLingering(socket);
  }
}
