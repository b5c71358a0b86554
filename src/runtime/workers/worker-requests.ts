import { ignoreError } from '../../base/errors.js';
import type { Filter } from '../../inspect/filter.js';
import type { Listed, RequestListener, RequestSource, StoredRequest } from '../../inspect/inspector.js';
import type { ReplayOrder } from '../../inspect/replay-client.js';
import { GatewayError } from '../../model/errors.js';
import { answerOf } from './calls.js';
import type { WorkerProcess } from './worker-process.js';

/** Asks the workers for their requests. A worker's records end with it. */
export class WorkerRequests implements RequestSource {
  readonly #workers: ReadonlySet<WorkerProcess>;
  #listener: RequestListener | undefined;

  constructor(workers: ReadonlySet<WorkerProcess>) {
    this.#workers = workers;
  }

  async list(filter: Filter): Promise<Listed[]> {
    const parts = await Promise.all(
      [...this.#workers].map(({ calls }) => answerOf(calls.call('listRequests', filter))),
    );
    if (parts.length > 0 && !parts.includes(undefined)) return (parts as Listed[][]).flat();
    // The reader's place in a worker that is late must not be lost, or its requests would be listed a second time.
    const answered = parts.flatMap((part) => part ?? []);
    const late = Object.entries(filter.after ?? {}).filter(
      ([mark]) => !answered.some(({ cursor }) => cursor.startsWith(mark)),
    );
    return [...answered, ...late.map((id) => ({ cursor: id.join('-'), missed: 0, items: [] }))];
  }

  async find(id: string): Promise<StoredRequest | undefined> {
    const answers = [...this.#workers].map(({ calls }) => answerOf(calls.call('findRequest', id)));
    return Promise.any(answers.map(async (answer) => (await answer) ?? Promise.reject())).catch(() => undefined);
  }

  async replay(order: ReplayOrder): Promise<StoredRequest> {
    const worker = [...this.#workers].find(({ started }) => started);
    if (!worker) throw new GatewayError('ServiceUnavailable', 'no worker is running; try again');
    return worker.calls.call('replay', order);
  }

  listen(listener: RequestListener | undefined): void {
    this.#listener = listener;
    for (const worker of this.#workers) this.connect(worker);
  }

  /** Tells a worker whether to send its requests as they end. */
  connect(worker: WorkerProcess): void {
    worker.onRequest = this.#listener;
    worker.calls.call('sendRequests', this.#listener !== undefined).catch(ignoreError);
  }
}
