import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import type { HostPort } from '../model/address.js';
import { GatewayError, ignoreError, messageOf } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import { TCP_KEEP_ALIVE_MS } from '../upstream/dialer.js';
import { Connection, closeLingering } from './connection.js';
import { closingReply } from './http1-head.js';
import { Http1Server, type Reception, type ServerLimits } from './http1-server.js';

/** While stopping, a connection is closed once it has been quiet from one sweep to the next. */
const SWEEP_MS = 100;
/** Refused connections linger to get their 503 across. Past this many they are dropped without one. */
const MOST_LINGERING = 256;

export interface ListenerOptions extends ServerLimits {
  maxConnections: number;
}

/** The traffic port: it accepts and counts connections, hands each to its protocol's server, and drains them. */
export class Listener {
  readonly #options: ListenerOptions;
  readonly #reception: Reception;
  readonly #report: Report;
  readonly #tcp: Server;
  readonly #http1: Http1Server;
  readonly #sockets = new Set<Socket>();
  readonly #refused = new Set<Socket>();
  readonly #connections = new Set<Connection>();

  constructor(options: ListenerOptions, reception: Reception, report: Report) {
    this.#options = options;
    this.#reception = reception;
    this.#report = report;
    this.#http1 = new Http1Server(options, reception);
    this.#tcp = createServer(
      { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEP_ALIVE_MS },
      (socket) => this.#accept(socket),
    );
  }

  get openConnections(): number {
    return this.#sockets.size;
  }

  async listen({ host, port }: HostPort): Promise<HostPort> {
    await once(this.#tcp.listen({ host, port, backlog: 4096 }), 'listening');
    this.#tcp.on('error', (error) => this.#report(warning(THE_GATEWAY, 'AcceptFailed', messageOf(error))));
    const bound = this.#tcp.address() as AddressInfo;
    return { host: bound.address, port: bound.port };
  }

  /**
   * Stops accepting, lets exchanges and tunnels run until the deadline, and then closes what is left.
   * Node's own `closeIdleConnections` is not used: it also drops a reply that is ended but not yet written out.
   */
  async close(timeoutMs: number): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    const bytesRead = new WeakMap<Connection, number>();
    this.#tcp.close();
    while (this.#sockets.size > 0 && performance.now() < deadline) {
      for (const connection of this.#connections) {
        const { socket } = connection;
        connection.closing = true;
        if (connection.busy === 0 && bytesRead.get(connection) === socket.bytesRead) socket.destroy();
        bytesRead.set(connection, socket.bytesRead);
      }
      await new Promise((resolve) => setTimeout(resolve, Math.min(SWEEP_MS, deadline - performance.now())));
    }
    const left = [...this.#sockets, ...this.#refused];
    await Promise.all(left.map((socket) => new Promise((closed) => socket.once('close', closed).destroy())));
    this.#http1.close();
  }

  #accept(socket: Socket): void {
    socket.on('error', ignoreError);
    if (this.#sockets.size >= this.#options.maxConnections) {
      this.#refuse(socket);
      return;
    }
    this.#sockets.add(socket);
    socket.on('close', () => this.#sockets.delete(socket));
    this.#http1.serve(this.#track(socket));
  }

  #track(socket: Socket): Connection {
    const connection = new Connection(socket);
    this.#connections.add(connection);
    socket.on('close', () => this.#connections.delete(connection));
    return connection;
  }

  #refuse(socket: Socket): void {
    const message = `the gateway has ${this.#options.maxConnections} connections open, which is its limit (--max-connections)`;
    if (this.#refused.size === 0) this.#report(warning(THE_GATEWAY, 'TooManyConnections', message));
    this.#reception.countRefusal(503);
    if (this.#refused.size >= MOST_LINGERING) {
      socket.destroy();
      return;
    }
    this.#refused.add(socket);
    socket.on('close', () => this.#refused.delete(socket));
    socket.write(closingReply(new GatewayError('ServiceUnavailable', message)));
    closeLingering(socket);
  }
}
