import { messageOf } from '../base/errors.js';
import type { Client, RequestHandler } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import {
  type Answer,
  Context,
  type ContextOptions,
  type ProxyContext,
  type RequestContext,
  type RequestTrace,
} from './context.js';
import type { Recorder } from './recorder.js';

/** Undefined goes on to the next step, and an answer ends the request. A step may also throw its `GatewayError`. */
export type Decision = Answer | undefined;

/** A step returns a promise only when it has to wait. */
export type Step = (context: ProxyContext) => Decision | Promise<Decision>;

export interface PipelineOptions extends Omit<ContextOptions, 'onExit'> {
  /** The last step must answer, or hand the request to something that will. */
  steps: readonly Step[];
  recorder: Recorder;
  logger: Logger;
  /** Only if traces are on. It is no step, since a refused request has a span too. */
  tracing?: { begin(context: RequestContext): RequestTrace } | undefined;
}

/** The one way through the gateway, for every protocol. It gives each request a context, and runs the steps on it. */
export class Pipeline implements RequestHandler {
  readonly #options: PipelineOptions;
  readonly #contextOptions: ContextOptions;

  constructor(options: PipelineOptions) {
    const { idleTimeoutMs, bodyTimeoutMs, renderError, recorder } = options;
    this.#options = options;
    this.#contextOptions = {
      idleTimeoutMs,
      bodyTimeoutMs,
      renderError,
      onExit: (context, complete) => recorder.record(context, complete),
    };
  }

  handle(client: Client): void {
    this.#runFrom(0, this.#contextOf(client) as ProxyContext);
  }

  refuse(client: Client, error: GatewayError): void {
    this.#contextOf(client).answer(error);
  }

  recordRefusal(address: string, status: number): void {
    this.#options.recorder.recordRefusal(address, status);
  }

  #contextOf(client: Client): RequestContext {
    const context = new Context(client, this.#contextOptions);
    context.trace = this.#options.tracing?.begin(context);
    return context;
  }

  #runFrom(first: number, context: ProxyContext): void {
    const { steps } = this.#options;
    try {
      for (let i = first; i < steps.length && !context.ended; i++) {
        const decision = (steps[i] as Step)(context);
        if (decision === undefined) continue;
        if (decision instanceof Promise) void this.#resumeAt(i + 1, context, decision);
        else context.answer(decision);
        return;
      }
    } catch (error) {
      this.#fail(context, error);
    }
  }

  async #resumeAt(next: number, context: ProxyContext, pending: Promise<Decision>): Promise<void> {
    try {
      const decision = await pending;
      if (decision) context.answer(decision);
      else this.#runFrom(next, context);
    } catch (error) {
      this.#fail(context, error);
    }
  }

  #fail(context: RequestContext, cause: unknown): void {
    if (cause instanceof GatewayError) {
      context.answer(cause);
      return;
    }
    this.#options.logger.error({ err: cause }, 'a request failed inside the gateway');
    context.answer(new GatewayError('InternalError', `the gateway failed: ${messageOf(cause)}`));
  }
}
