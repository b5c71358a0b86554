import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { codedError, codeOf } from '../base/errors.js';
import { counted } from '../base/text.js';
import { Sentinel } from './sentinel.js';

/** Errors of a machine that has no network, unlike those of a server that restarts. */
const NO_NETWORK = ['ETIMEDOUT', 'ENETDOWN', 'ENETUNREACH', 'EHOSTUNREACH', 'EADDRNOTAVAIL', 'ENOTFOUND', 'EAI_AGAIN'];

// The times, in ticks. Counted so, a pause of this process is never taken for the server's silence.
const ASK_EVERY = 5;
const SUSPECT_AFTER = 2;
const LOST_AFTER = 15;

export interface MonitorClock {
  /** Resolves after a second, and does not keep the process alive. */
  tick(): Promise<void>;
  /** Milliseconds that go on while the machine sleeps. */
  now(): number;
}

const REAL_CLOCK: MonitorClock = { tick: () => sleep(1000, undefined, { ref: false }), now: () => Date.now() };
/** A tick that took this long was a sleep. */
const SLEEP_MS = 10_000;

export interface MonitorOptions {
  server: string;
  connect(signal: AbortSignal): Promise<Socket>;
  warn(message: string): void;
  clock?: MonitorClock | undefined;
}

/** A question to a sentinel. */
class Question {
  /** Undefined while there is silence, and false if the connection closed instead. */
  answered: boolean | undefined;

  constructor(readonly sentinel: Sentinel) {
    void sentinel.ask().then((answered) => {
      this.answered = answered;
    });
  }

  /** An answer, a close and a refusal all come from the other end. */
  get reachedServer(): boolean {
    return this.answered !== undefined && !NO_NETWORK.includes(codeOf(this.sentinel.failure));
  }
}

/**
 * After a sleep or a change of network, connections are dead and nothing says so. A watch cannot be asked for a sign
 * of life, and a tunnel may be too busy to give one. So one more connection is kept beside them, and they are taken to
 * share its fate.
 */
export class ConnectionMonitor {
  readonly #options: MonitorOptions;
  readonly #clock: MonitorClock;
  readonly #sockets = new Set<Socket>();
  #running = false;
  #hasSlept = false;

  constructor(options: MonitorOptions) {
    this.#options = options;
    this.#clock = options.clock ?? REAL_CLOCK;
  }

  add(socket: Socket): void {
    if (socket.destroyed) return;
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    if (!this.#running) void this.#run();
  }

  /** If there are any, it resolves once their pools have heard of it, and so will not hand them out. */
  destroyAll(error: Error): Promise<unknown> | undefined {
    const closed = [...this.#sockets].map(
      (socket) => new Promise((resolve) => socket.destroy(error).once('close', resolve)),
    );
    return closed.length > 0 ? Promise.all(closed) : undefined;
  }

  async #run(): Promise<void> {
    this.#running = true;
    let sentinel = this.#newSentinel();
    for (let ticks = 1; this.#sockets.size > 0; ticks++) {
      await this.#tick();
      if (this.#sockets.size === 0) break;
      if (this.#hasSlept || ticks % ASK_EVERY === 0) sentinel = await this.#check(sentinel);
      // Servers close connections for reasons of their own. The next one must be open before any sleep.
      if (sentinel.isClosed && !sentinel.failure) sentinel = this.#newSentinel();
    }
    sentinel.close();
    this.#running = false;
  }

  /** Destroys the connections if `sentinel` shows that they are lost. Resolves to the sentinel to go on with. */
  async #check(sentinel: Sentinel): Promise<Sentinel> {
    const bytesRead = new Map([...this.#sockets].map((socket) => [socket, socket.bytesRead]));
    const old = new Question(sentinel);
    let fresh: Question | undefined;
    let limit = LOST_AFTER;
    const wasClosed = (): boolean => old.answered === false;
    // A server that restarts closes one connection and refuses the next, and may still be finishing its work.
    const isWell = (): boolean => old.answered || (wasClosed() && !this.#hasSlept && (fresh ?? old).reachedServer);
    for (let ticks = 1; ticks <= limit && this.#sockets.size > 0; ticks++) {
      await this.#tick();
      if (isWell() || (wasClosed() && this.#hasSlept)) break;
      // After a hiccup, TCP may take as long again to repeat the old question.
      if (fresh?.answered) limit = Math.min(limit, 2 * ticks);
      else if (ticks >= SUSPECT_AFTER && (!fresh || fresh.answered === false))
        fresh = new Question(this.#newSentinel());
    }
    if (!isWell()) {
      const cause = fresh?.answered ? 'the network has changed' : 'the API server has stopped answering';
      this.#destroySilent(bytesRead, this.#hasSlept ? 'this machine has slept' : cause);
    }
    this.#hasSlept = false;
    const next = [old, fresh].find((question) => question?.answered)?.sentinel ?? this.#newSentinel();
    for (const other of [sentinel, fresh?.sentinel]) if (other !== next) other?.close();
    return next;
  }

  /** A connection that is newer than the question, or has heard something since, does not share the sentinel's fate. */
  #destroySilent(bytesRead: Map<Socket, number>, cause: string): void {
    const silent = [...this.#sockets].filter((socket) => socket.bytesRead === bytesRead.get(socket));
    if (silent.length === 0) return;
    this.#options.warn(`closed ${counted(silent.length, 'connection')} to ${this.#options.server}: ${cause}`);
    for (const socket of silent)
      socket.destroy(codedError('ECONNRESET', `the connection to the API server was lost: ${cause}`));
  }

  async #tick(): Promise<void> {
    const before = this.#clock.now();
    await this.#clock.tick();
    if (this.#clock.now() - before > SLEEP_MS) this.#hasSlept = true;
  }

  #newSentinel(): Sentinel {
    return new Sentinel(this.#options.server, this.#options.connect);
  }
}
