import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { Connection, endsOf } from '../server/connection.js';
import { ConnectionPlaces } from '../server/connection-places.js';

const MAX_CONNECTIONS = 1024;
/**
 * Node reads pipelined requests without limit. So each connection may have a few waiting, and beyond that all share one
 * allowance.
 */
const FEW_PIPELINED = 16;
const MAX_PIPELINED = 1024;

/** The admin listener's connections. It shares out their places, and answers each one's requests in turn. */
export class AdminConnections {
  readonly #places = new ConnectionPlaces(MAX_CONNECTIONS);
  /** For each connection, the functions that start its requests. The first is being answered. */
  readonly #open = new Map<string, { connection: Connection; turns: (() => void)[] }>();
  #pendingRequests = 0;

  admit(socket: Socket): void {
    const ends = endsOf(socket);
    // A connection whose upgrade was declined is emitted a second time.
    if (this.#open.get(ends)?.connection.socket === socket) return;
    const entry = { connection: new Connection(socket), turns: [] };
    if (socket.remoteAddress === undefined || !this.#places.admit(entry.connection)) {
      socket.destroy();
      return;
    }
    this.#open.set(ends, entry);
    socket.once('close', () => {
      this.#pendingRequests -= entry.turns.splice(0).length;
      if (this.#open.get(ends) === entry) this.#open.delete(ends);
    });
  }

  /** Calls `start` once the earlier requests on the socket have been answered. */
  inTurn(socket: Socket, response: ServerResponse, start: () => void): void {
    const entry = this.#open.get(endsOf(socket));
    if (!entry || (entry.turns.length >= FEW_PIPELINED && this.#pendingRequests >= MAX_PIPELINED)) {
      socket.destroy();
      return;
    }
    const { connection, turns } = entry;
    connection.proxying = true;
    response.once('close', () => {
      if (turns.shift()) this.#pendingRequests--;
      connection.proxying = turns.length > 0;
      if (!socket.destroyed) turns[0]?.();
    });
    this.#pendingRequests++;
    if (turns.push(start) === 1) start();
  }

  /** For a connection that carries a WebSocket, and so is never idle. */
  markBusy(socket: Socket): void {
    const entry = this.#open.get(endsOf(socket));
    if (entry) entry.connection.proxying = true;
  }

  /** Fastify does not close connections whose TLS handshake is unfinished, and would wait for them. */
  closeAll(): void {
    for (const { socket } of this.#places.open.members) socket.destroy();
  }
}
