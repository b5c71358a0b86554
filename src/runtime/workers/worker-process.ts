import cluster, { type Worker } from 'node:cluster';
import { fileURLToPath } from 'node:url';
import { ignoreError } from '../../base/errors.js';
import { ConfigError } from '../../model/errors.js';
import type { TrafficReport } from '../../model/traffic.js';
import type { TrafficOutputs } from '../traffic.js';
import { type FromWorker, HELLO, type ToWorker, type WorkerCalls } from './worker-protocol.js';

/** The primary's handle on one worker. */
export class WorkerProcess {
  /** Resolves to how it ended. */
  readonly ended: Promise<string>;
  readonly greeted: Promise<unknown>;
  lastReport: TrafficReport | undefined;
  readonly #worker: Worker;
  readonly #waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  #lastId = HELLO;

  constructor({ report, logger, onPassOver }: TrafficOutputs) {
    // Of the primary's own options only the memory limits suit a worker: `-e` would run the embedding program again.
    const execArgv = process.execArgv.filter((option) => option.startsWith('--max-'));
    cluster.setupPrimary({ exec: fileURLToPath(new URL('./worker-main.js', import.meta.url)), args: [], execArgv });
    this.#worker = cluster.fork();
    this.greeted = this.#answerTo(HELLO);
    this.#worker.on('message', (message: FromWorker) => {
      if (message.kind === 'event') report(message.newEvent);
      else if (message.kind === 'passOver') onPassOver?.(message.passOver);
      else if (message.kind === 'log') logger[message.level](message.fields, message.message);
      else if (message.error === undefined) this.#waiting.get(message.id)?.resolve(message.result);
      else this.#waiting.get(message.id)?.reject(new ConfigError(message.error));
    });
    this.ended = new Promise((resolve) => {
      this.#worker.on('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
      this.#worker.on('error', (error) => this.pid === undefined && resolve(error.message));
    });
    void this.ended.then((how) => {
      for (const { reject } of this.#waiting.values()) reject(new ConfigError(`a worker ended with ${how}`));
    });
  }

  get pid(): number | undefined {
    return this.#worker.process.pid;
  }

  call<Name extends keyof WorkerCalls>(
    call: Name,
    ...[argument]: Parameters<WorkerCalls[Name]>
  ): ReturnType<WorkerCalls[Name]> {
    const message: ToWorker = { id: ++this.#lastId, call, argument };
    const answer = this.#worker.isDead()
      ? Promise.reject(new ConfigError('a worker has ended'))
      : this.#answerTo(message.id);
    this.#worker.send(message, undefined, ignoreError);
    return answer as ReturnType<WorkerCalls[Name]>;
  }

  async kill(): Promise<void> {
    this.#worker.process.kill('SIGKILL');
    await this.ended;
  }

  #answerTo(id: number): Promise<unknown> {
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject })).finally(() =>
      this.#waiting.delete(id),
    );
  }
}
