import type { IncomingMessage } from 'node:http';
import type { Server as HttpsServer } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import type { FastifyInstance } from 'fastify';
import type { HostPort } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import { GatewayError } from '../model/errors.js';
import { closeLingering } from '../server/connection.js';
import { closingReply } from '../server/http1-reply.js';
import { closeIfPipelined, serveAsPlain } from '../server/offered-upgrade.js';
import { splitQuery } from '../url/normalize.js';
import { addAccess, admitUpgrade } from './access.js';
import type { AdminContext } from './admin-context.js';
import { createApp } from './app.js';
import { AdminConnections } from './connections.js';
import { EventStream } from './event-stream.js';
import { addMetricsRoute } from './metrics-route.js';
import { addRequestRoutes } from './request-routes.js';
import { addStateRoutes } from './state-routes.js';
import { addStatusRoutes } from './status-routes.js';

const EVENTS_PATH = '/api/v1/events';

/** The listener for the status page, the state, events and metrics. */
export class AdminListener {
  readonly #context: AdminContext;
  readonly #app: FastifyInstance;
  readonly #stream: EventStream;
  readonly #connections = new AdminConnections();
  readonly #admitted = new WeakMap<Socket, Promise<boolean>>();

  constructor(context: AdminContext) {
    this.#context = context;
    this.#stream = new EventStream(context.events);
    this.#app = createApp(context);
    this.#app.addHook('onRequest', ({ raw }, reply, next) => this.#connections.inTurn(raw.socket, reply.raw, next));
    if (context.localUsers) {
      this.#app.addHook('onRequest', async ({ raw }, reply) => {
        const refusal = await this.#refusalFor(raw.socket);
        if (!refusal) return;
        reply.header('Connection', 'close');
        throw refusal;
      });
    }
    addAccess(this.#app, context.gate);
    this.#app.server.on('connection', (socket) => this.#connections.admit(socket));
    this.#app.server.on('upgrade', (request, socket, head) => void this.#onUpgrade(request, socket as Socket, head));
    addStateRoutes(this.#app, context);
    addRequestRoutes(this.#app, context);
    addMetricsRoute(this.#app, context);
    addStatusRoutes(this.#app, context);
  }

  /** Connections that are open keep the certificate that they began with. */
  useCertificate(cert: Buffer, key: Buffer): void {
    (this.#app.server as HttpsServer).setSecureContext({ cert, key });
  }

  /** Drops a session from this listener's cache, or without a key all of them. */
  forgetSession(key: string | undefined): void {
    this.#context.gate.sessions.forget(key);
  }

  async listen(address: HostPort): Promise<HostPort> {
    await this.#app.listen(address);
    this.#app.server.on('error', (err) =>
      this.#context.logger.warn({ err }, 'the admin listener could not accept a connection'),
    );
    const bound = this.#app.server.address() as AddressInfo;
    return { host: bound.address, port: bound.port };
  }

  async close(): Promise<void> {
    this.#stream.close();
    this.#connections.closeAll();
    await this.#app.close();
  }

  /** A connection's user is looked up once, at its first request. */
  async #refusalFor(socket: Socket): Promise<GatewayError | undefined> {
    const { localUsers } = this.#context;
    if (!localUsers) return undefined;
    if (!this.#admitted.has(socket)) this.#admitted.set(socket, localUsers.admits(socket));
    return (await this.#admitted.get(socket)) ? undefined : localUsers.refusal;
  }

  async #onUpgrade(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void> {
    socket.on('error', ignoreError);
    if (closeIfPipelined(request, socket)) return;
    if (request.headers.upgrade?.toLowerCase() !== 'websocket') {
      serveAsPlain(this.#app.server, request, socket, head);
      return;
    }
    try {
      const refusal = await this.#refusalFor(socket);
      if (refusal) throw refusal;
      const admission = await admitUpgrade(request, this.#context.gate);
      if (request.method !== 'GET' || splitQuery(request.url ?? '')[0] !== EVENTS_PATH)
        throw new GatewayError('NotFound', `only ${EVENTS_PATH} takes a WebSocket`);
      if (socket.destroyed) return;
      admission?.watch(() => socket.destroy());
      socket.once('close', () => admission?.unwatch());
      this.#connections.markBusy(socket);
      this.#stream.accept(request, socket, head);
    } catch (error) {
      if (error instanceof GatewayError) socket.write(closingReply(error));
      closeLingering(socket);
    }
  }
}
