import { EventEmitter, once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { type HostPort, TCP_KEEP_ALIVE_MS } from '../../base/address.js';
import { ignoreError, messageOf } from '../../base/errors.js';
import { withTimeout } from '../../base/timeouts.js';
import { type Report, THE_GATEWAY, warning } from '../../model/event.js';

/** A connection that no worker takes within this time is closed. It is enough for frozen workers to be replaced. */
const MAX_WAIT_MS = 15_000;
/** Past this many, new connections are closed at once. */
const MAX_WAITING = 20_000;
/** How long a worker that missed a connection is offered no other. */
const REST_MS = 100;

/**
 * How a handover ended. After `missed` the connection is untouched, and can go to another worker. After `died` it
 * cannot, since the worker may have read the start of a request.
 */
export type Handover = 'accepted' | 'missed' | 'died';

interface Taker {
  handOver(socket: Socket): Promise<Handover>;
}

interface Waiting {
  socket: Socket;
  /** On the `performance.now()` clock. */
  until: number;
}

/**
 * The traffic port of a gateway with workers. The primary holds it, so it outlasts them all, and hands them its
 * connections in turn. A worker gets the next only when it has accepted the last, so a stuck one holds up just one.
 *
 * `node:cluster` does much the same. But it leaves a connection open for ever if the worker dies in the handover, closes
 * the port with the last worker, and gives all listeners on port 0 in a process the same port.
 */
export class SharedPort {
  readonly #server: Server;
  readonly #report: Report;
  readonly #workers = new Set<Taker>();
  /** The workers with no handover under way, in the order of their turns. */
  readonly #free = new Set<Taker>();
  /** Oldest first. */
  readonly #waiting: Waiting[] = [];
  readonly #events = new EventEmitter();
  #sweeps: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(report: Report) {
    this.#report = report;
    this.#server = createServer(
      { pauseOnConnect: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEP_ALIVE_MS },
      (socket) => {
        this.#waiting.push({ socket: socket.on('error', ignoreError), until: performance.now() + MAX_WAIT_MS });
        this.#dispatch();
      },
    );
    this.#server.maxConnections = MAX_WAITING;
  }

  get hasWorkers(): boolean {
    return this.#workers.size > 0;
  }

  async listen({ host, port }: HostPort): Promise<HostPort> {
    await once(this.#server.listen({ host, port, backlog: 4096 }), 'listening');
    this.#server.on('error', (error) => this.#report(warning(THE_GATEWAY, 'AcceptFailed', messageOf(error))));
    this.#sweeps = setInterval(() => this.#closeOverdue(), 1000).unref();
    const bound = this.#server.address() as AddressInfo;
    return { host: bound.address, port: bound.port };
  }

  add(worker: Taker): void {
    this.#workers.add(worker);
    this.#offerTo(worker);
  }

  remove(worker: Taker): void {
    this.#workers.delete(worker);
    this.#free.delete(worker);
  }

  /** Stops accepting. The connections that are waiting have `timeoutMs` to reach a worker. */
  async close(timeoutMs: number): Promise<void> {
    // The server's own `close` would wait for the connections that the workers have, too.
    this.#server.close();
    clearInterval(this.#sweeps);
    if (this.#waiting.length > 0) await withTimeout(once(this.#events, 'empty'), timeoutMs);
    this.#closed = true;
    for (const { socket } of this.#waiting.splice(0)) socket.destroy();
  }

  #offerTo(worker: Taker): void {
    if (this.#workers.has(worker)) this.#free.add(worker);
    this.#dispatch();
  }

  #dispatch(): void {
    for (const worker of this.#free) {
      const next = this.#waiting.shift();
      if (!next) break;
      this.#free.delete(worker);
      void worker.handOver(next.socket).then((outcome) => this.#afterHandover(worker, next, outcome));
    }
    if (this.#waiting.length === 0) this.#events.emit('empty');
  }

  #afterHandover(worker: Taker, connection: Waiting, outcome: Handover): void {
    if (outcome === 'missed' && !this.#closed) {
      this.#waiting.unshift(connection);
      this.#closeOverdue();
      this.#dispatch();
      setTimeout(() => this.#offerTo(worker), REST_MS).unref();
      return;
    }
    // This closes only the primary's copy. The connection lasts for as long as the worker has its own.
    connection.socket.destroy();
    if (outcome === 'accepted') this.#offerTo(worker);
  }

  #closeOverdue(): void {
    const now = performance.now();
    const overdue = this.#waiting.splice(0, this.#waiting.findLastIndex(({ until }) => until <= now) + 1);
    if (overdue.length === 0) return;
    for (const { socket } of overdue) socket.destroy();
    const message = `Connections were closed because no worker took them within ${MAX_WAIT_MS / 1000} s`;
    this.#report(warning(THE_GATEWAY, 'NoWorkerFree', message));
  }
}
