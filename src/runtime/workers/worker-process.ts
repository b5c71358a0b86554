import { type ChildProcess, fork } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { ignoreError } from '../../base/errors.js';
import type { RequestListener } from '../../inspect/inspector.js';
import type { Change } from '../../model/change.js';
import type { TrafficOutputs } from '../traffic-core.js';
import { CallChannel } from './calls.js';
import type { Handover } from './shared-port.js';
import { type FromWorker, PAGE_SIZE, type PrimaryCalls, type ToWorker, type WorkerCalls } from './worker-protocol.js';

/** A worker that says nothing for this long is killed. */
const FROZEN_SECONDS = 10;
/** The same for one that is still loading its code and building its table. */
const FROZEN_AT_START_SECONDS = 60;

/** The primary's handle on one worker. */
export class WorkerProcess {
  /** Resolves to how it ended, as in "ended with SIGKILL". */
  readonly ended: Promise<string>;
  /** Resolves once it is ready for calls, or has ended. */
  readonly greeted: Promise<unknown>;
  readonly calls: CallChannel<PrimaryCalls, WorkerCalls>;
  /** It has its table, and takes connections. */
  started = false;
  onRequest: RequestListener | undefined;
  readonly #child: ChildProcess;
  readonly #outputs: TrafficOutputs;
  #howEnded: string | undefined;
  #silentSeconds = 0;
  #applying: Promise<void> = Promise.resolve();
  /** Ends the latest handover, if it is still under way. */
  #endHandover: ((outcome: Handover) => void) | undefined;

  constructor(outputs: TrafficOutputs) {
    this.#outputs = outputs;
    this.#child = fork(new URL('./worker-main.js', import.meta.url), {
      // Of the primary's own options only the memory limits suit a worker: `-e` would run the embedding program again.
      execArgv: process.execArgv.filter((option) => option.startsWith('--max-')),
      // Sharing the primary's stderr would put it in blocking mode, and a full log would then stop the gateway.
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    const { pid, stderr } = this.#child;
    // Only Node itself writes there: its warnings, and the last words of a crash.
    if (stderr) createInterface(stderr).on('line', (line) => line && outputs.logger.warn({ worker: pid }, line));
    this.calls = new CallChannel(
      { ...outputs.signIn, portStates: outputs.portStates },
      (message) => this.#child.connected && this.#child.send(message, ignoreError),
    );
    this.#child.on('message', (message: FromWorker) => this.#onMessage(message));
    const checks = setInterval(() => this.#check(), 1000).unref();
    this.ended = new Promise<string>((resolve) => {
      this.#child.on('exit', (code, signal) => resolve(`ended with ${signal ?? `exit code ${code}`}`));
      this.#child.on('error', (error) => pid === undefined && resolve(`could not be started (${error.message})`));
    }).then((how) => {
      clearInterval(checks);
      this.#howEnded ??= how;
      this.#endHandover?.('died');
      this.calls.close(new Error(`a worker ${this.#howEnded}`));
      return this.#howEnded;
    });
    this.greeted = Promise.race([new Promise((resolve) => this.#child.once('message', resolve)), this.ended]);
  }

  /** Sends a batch after those before it. The next page of a long one waits for the answer, which lets other work in. */
  apply(changes: readonly Change[]): Promise<void> {
    const lastPageSent = this.#applying.then(async () => {
      let at = 0;
      for (; at + PAGE_SIZE < changes.length; at += PAGE_SIZE)
        await this.calls.call('apply', { changes: changes.slice(at, at + PAGE_SIZE), last: false });
      return { applied: this.calls.call('apply', { changes: changes.slice(at), last: true }) };
    });
    this.#applying = lastPageSent.then(ignoreError, ignoreError);
    return lastPageSent.then(({ applied }) => applied);
  }

  /** Sends a copy of the socket. The caller closes its own, which Node would leave open if the worker died. */
  handOver(socket: Socket): Promise<Handover> {
    return new Promise((resolve) => {
      this.#endHandover = resolve;
      const message: ToWorker = { kind: 'connection' };
      this.#child.send(message, socket, { keepOpen: true }, (error) => error && resolve('missed'));
    });
  }

  async kill(): Promise<void> {
    if (this.#child.pid !== undefined) this.#child.kill('SIGKILL');
    await this.ended;
  }

  #onMessage(message: FromWorker): void {
    const { report, logger, onPassOver, shareSpending } = this.#outputs;
    this.#silentSeconds = 0;
    if (message.kind === 'accepted') this.#endHandover?.('accepted');
    else if (message.kind === 'event') report(message.newEvent);
    else if (message.kind === 'request') this.onRequest?.(message.request);
    else if (message.kind === 'passOver') onPassOver?.(message.passOver);
    else if (message.kind === 'spending') shareSpending?.(message.spending);
    else if (message.kind === 'log') logger[message.level](message.fields, message.message);
    else if (message.kind !== 'hello') void this.calls.receive(message);
  }

  /** Silence is counted in checks and not by the clock, so that a pause of the primary is not held against the worker. */
  #check(): void {
    const limit = this.started ? FROZEN_SECONDS : FROZEN_AT_START_SECONDS;
    if (this.#silentSeconds++ >= limit) {
      this.#howEnded ??= `was killed after ${limit} s without an answer`;
      void this.kill();
    } else if (this.started) {
      // Messages keep their order, so a socket that is not accepted by the time of this answer never arrived.
      // That happens, with no error, when the worker is out of file descriptors.
      const endHandover = this.#endHandover;
      this.calls.call('ping').then(() => endHandover?.('missed'), ignoreError);
    }
  }
}
