import type { EventEmitter } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, finished } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { ignoreError } from '../base/errors.js';
import { withTimeout } from '../base/timeouts.js';
import type { Caller, Mounted } from '../model/caller.js';
import type { Client, ClientConnection, RequestHandler } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Report } from '../model/event.js';
import type { MemoryLimits } from '../model/memory.js';
import { Connection } from './connection.js';
import { headBytes, STALL_BYTES } from './held.js';
import { Http1Connection } from './http1-connection.js';
import { MemoryGuard, memoryIsFull } from './memory-guard.js';
import { MountedClient, type NodeResponse } from './mounted-client.js';
import { headersOf, type NodeRequest } from './mounted-request.js';
import { hasParsedBody, lastResponseOn, offeredUpgrades, putBack } from './offered-upgrade.js';
import type { ServerLimits } from './refusals.js';

/** Where a request is for the gateway. */
export interface Arrival {
  /** With the mount path. */
  url: string;
  mounted: Mounted;
  /** Set if it is to be refused. */
  problem?: GatewayError | undefined;
}

export type Claim = Pick<Caller, 'url' | 'host' | 'mounted'>;

/** A client's connection to the app's server, with those of its requests that the gateway is answering. */
class SharedConnection implements ClientConnection {
  readonly closers = new Set<() => void>();
  #closed = false;

  constructor(carrier: EventEmitter) {
    carrier.once('close', () => {
      this.#closed = true;
      for (const close of [...this.closers]) close();
    });
  }

  whenClosed(then: () => void): void {
    if (this.#closed) then();
    else this.closers.add(then);
  }
}

/** Takes the place of the listener, for a gateway inside another server. It closes none of that one's other connections. */
export class MountedListener {
  readonly #handler: RequestHandler;
  readonly #limits: ServerLimits;
  readonly #memory: MemoryGuard;
  readonly #shared = new WeakMap<EventEmitter, SharedConnection>();
  readonly #clients = new Set<MountedClient>();
  /** The connections that the app's server has handed over for an upgrade. */
  readonly #connections = new Set<Connection>();
  /** Set once it is closing. */
  #onDrained: (() => void) | undefined;

  constructor(limits: ServerLimits & { memory: MemoryLimits }, handler: RequestHandler, report: Report) {
    this.#memory = new MemoryGuard(limits.memory, () => [...this.#clients, ...this.#connections], report);
    this.#limits = limits;
    this.#handler = handler;
  }

  get openConnections(): number {
    return this.#connections.size + new Set([...this.#clients].map(({ connection }) => connection)).size;
  }

  handle(request: NodeRequest, response: NodeResponse, arrival: Arrival): void {
    const offered = offeredUpgrades.get(request);
    if (offered) {
      (response as ServerResponse).detachSocket(offered.socket as Socket);
      // Middleware that counts requests waits for this, which a response passes on only while it has the socket.
      finished(offered.socket, { readable: false, writable: false }, () => response.emit('close'));
      this.upgrade(request as IncomingMessage, offered.socket, offered.rest, arrival);
      return;
    }
    const { url, mounted, problem } = arrival;
    const carrier = 'stream' in request ? request.stream.session : request.socket;
    // The client may have left while the app's middleware was at work.
    if (!carrier || carrier.destroyed || ('stream' in request && request.stream.destroyed)) return;
    const connection = this.#shared.get(carrier) ?? new SharedConnection(carrier);
    this.#shared.set(carrier, connection);
    const client = new MountedClient(request, response, url, mounted, connection);
    const onClose = (): void => {
      connection.closers.delete(onClose);
      if (!this.#clients.delete(client)) return;
      client.onClose();
      this.#noteIfDrained();
    };
    this.#clients.add(client);
    // A response that waits behind another on its connection hears nothing of that closing.
    connection.whenClosed(onClose);
    response.once('close', onClose);
    this.#serve(client, problem ?? client.problem);
    this.#memory.noteGrowth(client, headBytes(request.rawHeaders) + STALL_BYTES);
  }

  /** The socket is the gateway's from here on, so the request is read anew by its own HTTP/1.1. No second one is served. */
  upgrade(request: IncomingMessage, socket: Duplex, rest: Buffer, arrival: Arrival): void {
    socket.on('error', ignoreError);
    if (hasParsedBody(request)) {
      this.handle(request, lastResponseOn(socket, request), arrival);
      return;
    }
    if (!socket.readable) {
      socket.destroy();
      return;
    }
    const { headers, problem: unreadable } = headersOf(request);
    putBack({ method: request.method, url: arrival.url, httpVersion: request.httpVersion }, headers, socket, rest);
    const connection = new Connection(socket as Socket, this.#memory);
    connection.closing = true;
    this.#connections.add(connection);
    socket.once('close', () => {
      this.#connections.delete(connection);
      this.#noteIfDrained();
    });
    const serve = (client: Client, problem?: GatewayError): void =>
      this.#serve(Object.assign(client, { mounted: arrival.mounted }), arrival.problem ?? unreadable ?? problem);
    const handler = { handle: serve, refuse: serve, recordRefusal: this.#handler.recordRefusal.bind(this.#handler) };
    new Http1Connection(connection, { limits: this.#limits, handler, serveHttp2: () => socket.destroy() });
    socket.resume();
  }

  /** Refuses new requests, lets exchanges and tunnels run until the deadline, and then cuts what is left. */
  async close(timeoutMs: number): Promise<void> {
    const drained = new Promise<void>((resolve) => {
      this.#onDrained = resolve;
    });
    this.#noteIfDrained();
    await withTimeout(drained, timeoutMs);
    this.#memory.close();
    for (const client of this.#clients) client.cut();
    for (const connection of this.#connections) connection.onDeadline?.();
    await nextTurn();
    for (const client of this.#clients) client.onClose();
    const left = [...this.#connections].map(({ socket }) => socket);
    await Promise.all(left.map((socket) => new Promise((closed) => socket.once('close', closed).destroy())));
  }

  #serve(client: Client, problem: GatewayError | undefined): void {
    const refusal = this.#onDrained ? new GatewayError('ServiceUnavailable', 'the gateway has been closed') : problem;
    if (refusal) this.#handler.refuse(client, refusal);
    else if (this.#memory.isFull) this.#handler.refuse(client, memoryIsFull());
    else this.#handler.handle(client);
  }

  #noteIfDrained(): void {
    if (this.#clients.size + this.#connections.size === 0) this.#onDrained?.();
  }
}
