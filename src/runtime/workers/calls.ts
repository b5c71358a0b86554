// Calls between the primary and a worker. They work the same way in both directions.
import { messageOf } from '../../base/errors.js';
import { withTimeout } from '../../base/timeouts.js';
import { type ErrorReason, GatewayError } from '../../model/errors.js';

export type CallMessage =
  | { kind: 'call'; id: number; name: string; argument: unknown }
  | { kind: 'answer'; id: number; result?: unknown; error?: { reason: ErrorReason; message: string } };

/** Each takes at most one argument. Arguments and results travel as JSON. */
type Methods<T> = Record<keyof T, (argument: never) => Promise<unknown>>;

/** One process's end of the channel: it answers calls with the methods of `own`, and calls those of `Remote`. */
export class CallChannel<Own extends Methods<Own>, Remote extends Methods<Remote>> {
  readonly #own: Own;
  readonly #send: (message: CallMessage) => void;
  readonly #waiting = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  #lastId = 0;
  #failure: Error | undefined;

  constructor(own: Own, send: (message: CallMessage) => void) {
    this.#own = own;
    this.#send = send;
  }

  /** Rejects with a `GatewayError` if the other process's method throws. */
  call<Name extends keyof Remote & string>(
    name: Name,
    ...[argument]: Parameters<Remote[Name]>
  ): ReturnType<Remote[Name]> {
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#waiting.set(id, { resolve, reject });
      this.#send({ kind: 'call', id, name, argument });
    }) as ReturnType<Remote[Name]>;
  }

  async receive(message: CallMessage): Promise<void> {
    const { id } = message;
    if (message.kind === 'answer') {
      const waiter = this.#waiting.get(id);
      this.#waiting.delete(id);
      if (message.error) waiter?.reject(new GatewayError(message.error.reason, message.error.message));
      else waiter?.resolve(message.result);
      return;
    }
    try {
      this.#send({ kind: 'answer', id, result: await this.#own[message.name as keyof Own](message.argument as never) });
    } catch (error) {
      const reason = error instanceof GatewayError ? error.reason : 'InternalError';
      this.#send({ kind: 'answer', id, error: { reason, message: messageOf(error) } });
    }
  }

  /** Fails the calls that wait, and all later ones, since the other process is gone. */
  close(failure: Error): void {
    this.#failure = failure;
    for (const { reject } of this.#waiting.values()) reject(failure);
  }
}

/** How long the primary waits for a worker's answer before it goes on without. */
export const ANSWER_TIMEOUT_MS = 5000;

/** Undefined if the worker died, or did not answer in time. */
export function answerOf<T>(call: Promise<T>, timeoutMs = ANSWER_TIMEOUT_MS): Promise<T | undefined> {
  return withTimeout(call, timeoutMs).catch(() => undefined);
}
