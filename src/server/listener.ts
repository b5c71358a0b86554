import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import tls from 'node:tls';
import type { HostPort } from '../base/address.js';
import { clientNetwork, TCP_KEEP_ALIVE_MS } from '../base/address.js';
import { ignoreError, messageOf } from '../base/errors.js';
import { type Member, Roster } from '../base/roster.js';
import { withTimeout } from '../base/timeouts.js';
import type { RequestHandler } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { MemoryLimits } from '../model/memory.js';
import { noteCarrier } from '../wire/reset.js';
import { Connection, type ConnectionKeeper, closeLingering, endsOf } from './connection.js';
import { ConnectionPlaces } from './connection-places.js';
import { HANDSHAKE_BYTES, type Held, type Holder, REQUEST_BYTES, TLS_BYTES, UNFINISHED_HEAD_BYTES } from './held.js';
import { Http1Connection, type Http1Options } from './http1-connection.js';
import { closingReply } from './http1-reply.js';
import { type Http2Limits, Http2Server } from './http2-server.js';
import { MemoryGuard, memoryIsFull } from './memory-guard.js';

const IDLE_SWEEP_MS = 5000;
/** Refused connections linger to get their answer across. Past this many they are dropped without one. */
const MAX_LINGERING = 256;

const HANDSHAKE = {
  addHeld(held: Held): void {
    held.native += HANDSHAKE_BYTES;
  },
};

export interface ListenerOptions extends Http2Limits {
  secure: boolean;
  maxConnections: number;
  /** 0 for no limit. */
  maxConnectionsPerClient: number;
  memory: MemoryLimits;
  isTrustedProxy(address: string): boolean;
}

/** The traffic port: it accepts and counts connections, hands each to its protocol's server, and drains them. */
export class Listener implements ConnectionKeeper {
  readonly #options: ListenerOptions;
  readonly #handler: RequestHandler;
  readonly #report: Report;
  readonly #tcp: Server;
  readonly #tls: tls.Server | undefined;
  readonly #http1: Http1Options;
  readonly #http1InTunnel: Http1Options;
  readonly #http2: Http2Server;
  readonly #places: ConnectionPlaces;
  readonly #memory: MemoryGuard;
  /** Connections in their TLS handshake, by `endsOf`. */
  readonly #handshaking = new Map<string, Connection>();
  /** Open connections, counted only with `--max-connections-per-client`. */
  readonly #countByClient = new Map<string, number>();
  readonly #refused = new Set<Socket>();
  /** The connections that are past their TLS handshake, or need none. */
  readonly #served = new Roster<Member & { connection: Connection }>();
  readonly #idleSweeps = setInterval(() => this.#closeIdle(), IDLE_SWEEP_MS).unref();
  /** Set once the listener is closing. */
  #onDrained: (() => void) | undefined;

  constructor(options: ListenerOptions, handler: RequestHandler, report: Report) {
    this.#options = options;
    this.#handler = handler;
    this.#report = report;
    this.#places = new ConnectionPlaces(options.maxConnections);
    this.#memory = new MemoryGuard(options.memory, () => this.#holders(), report);
    this.#http2 = new Http2Server(options, handler);
    this.#http1 = { limits: options, handler, serveHttp2: (connection) => this.#serve(connection, true) };
    this.#http1InTunnel = { ...this.#http1, limits: { ...options, isForwardProxy: false } };
    if (options.secure) {
      this.#tls = tls.createServer(
        { ALPNProtocols: ['h2', 'http/1.1', 'http/1.0'], handshakeTimeout: options.headerTimeoutMs },
        (socket) => this.#onSecured(socket),
      );
      this.#tls.on('tlsClientError', (_, socket) => socket.destroy());
    }
    this.#tcp = createServer(
      { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEP_ALIVE_MS },
      (socket) => this.accept(socket),
    );
  }

  get openConnections(): number {
    return this.#places.open.size;
  }

  noteGrowth(holder: Holder, bytes: number): void {
    this.#memory.noteGrowth(holder, bytes);
  }

  onClientChanged(connection: Connection): void {
    this.#places.recount(connection);
  }

  serveInTunnel(connection: Connection): void {
    this.#serve(connection, false, this.#http1InTunnel);
    connection.socket.resume();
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
    if (this.#served.size > 0) await withTimeout(drained, timeoutMs);
    for (const connection of this.#connections) connection.onDeadline?.();
    await nextTurn();
    this.#memory.close();
    // A socket is `closed` before its event, which is what ends and logs its request. These lists go by the event.
    const served = [...this.#connections, ...this.#handshaking.values()].map(({ socket }) => socket);
    const closings = [...served, ...this.#refused].map(
      (socket) => new Promise((done) => socket.once('close', done).destroy()),
    );
    for (const { socket } of this.#places.open.members) socket.destroy();
    await Promise.all(closings);
  }

  get #connections(): Connection[] {
    return this.#served.members.map(({ connection }) => connection);
  }

  *#holders(): Iterable<Holder> {
    for (const connection of this.#places.open.members) {
      yield connection;
      if (connection.streams && !connection.dropped) yield* connection.streams;
    }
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
    const connection = new Connection(socket, this, this.#tls !== undefined);
    const refusal = this.#countForClient(connection) ?? this.#takePlace(connection);
    if (refusal) this.#refuse(connection, refusal);
    else if (this.#tls) this.#shakeHands(connection, this.#tls);
    else this.#serve(this.#track(connection), false);
  }

  #shakeHands(connection: Connection, server: tls.Server): void {
    const { socket } = connection;
    const ends = endsOf(socket);
    this.#handshaking.set(ends, connection);
    socket.on('close', () => this.#handshaking.get(ends) === connection && this.#handshaking.delete(ends));
    // Until its handshake is over, a client that stops sending has left.
    socket.allowHalfOpen = false;
    server.emit('connection', socket);
    connection.user = HANDSHAKE;
    connection.noteGrowth(TLS_BYTES + HANDSHAKE_BYTES);
  }

  #onSecured(socket: tls.TLSSocket): void {
    const ends = endsOf(socket);
    const connection = this.#handshaking.get(ends);
    socket.allowHalfOpen = true;
    socket.on('error', ignoreError);
    // A client that has already reset its connection has no address.
    if (!connection || socket.remoteAddress === undefined) {
      socket.destroy();
      return;
    }
    this.#handshaking.delete(ends);
    noteCarrier(socket, connection.socket);
    connection.socket = socket;
    this.#serve(this.#track(connection), socket.alpnProtocol === 'h2');
  }

  #track(connection: Connection): Connection {
    const entry = { connection, slot: 0 };
    this.#served.add(entry);
    connection.socket.on('close', () => {
      this.#served.delete(entry);
      if (this.#served.size === 0) this.#onDrained?.();
    });
    return connection;
  }

  #serve(connection: Connection, http2: boolean, http1 = this.#http1): void {
    if (http2) this.#http2.serve(connection);
    else new Http1Connection(connection, http1);
    this.#tellIfClosing(connection);
    connection.noteGrowth(http2 ? UNFINISHED_HEAD_BYTES : REQUEST_BYTES);
  }

  #tellIfClosing(connection: Connection): void {
    if (!this.#onDrained) return;
    connection.closing = true;
    connection.onClosing?.();
  }

  #takePlace(connection: Connection): GatewayError | undefined {
    const { maxConnections: max } = this.#options;
    if (this.#memory.isFull) return memoryIsFull();
    if (this.#places.admit(connection)) return undefined;
    const message = `the gateway has ${max} connections open, which is its limit (--max-connections)`;
    return new GatewayError('ServiceUnavailable', message);
  }

  /** Counts the connection until it closes, unless its client has too many. */
  #countForClient({ socket, address }: Connection): GatewayError | undefined {
    const { maxConnectionsPerClient: max, isTrustedProxy } = this.#options;
    if (max === 0 || isTrustedProxy(address)) return undefined;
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

  #refuse({ socket, address }: Connection, refusal: GatewayError): void {
    if (this.#refused.size === 0) this.#report(warning(THE_GATEWAY, 'TooManyConnections', refusal.message));
    this.#handler.recordRefusal(address, refusal.code);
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
