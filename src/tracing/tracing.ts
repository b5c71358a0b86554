// This file, and with it OpenTelemetry's packages, is loaded only when traces are on.
import { defaultResource, resourceFromAttributes } from '@opentelemetry/resources';
import {
  AlwaysOnSampler,
  ParentBasedSampler,
  TraceIdRatioBasedSampler,
  TracerProvider,
} from '@opentelemetry/sdk-trace';
import { VERSION } from '../api/version.js';
import type { Report } from '../model/event.js';
import type { RequestContext, RequestTrace } from '../proxy/context.js';
import type { ExitObserver } from '../proxy/recorder.js';
import { RequestSpans, type SpanOptions } from './request-spans.js';
import { Sender } from './sender.js';
import type { TraceSettings } from './settings.js';

/** The traces of one gateway in one process. It registers nothing, so other gateways and a program's own SDK go on. */
export class Tracing implements ExitObserver {
  readonly #sender: Sender;
  readonly #options: SpanOptions;

  /** `apiServer` is the URL of a cluster's. */
  constructor(settings: TraceSettings, report: Report, apiServer: string | undefined) {
    const { ratio, followsCaller, propagates, knownMethods } = settings;
    const root = ratio === 1 ? new AlwaysOnSampler() : new TraceIdRatioBasedSampler(ratio);
    this.#sender = new Sender(settings, report);
    const provider = new TracerProvider({
      resource: defaultResource().merge(resourceFromAttributes(settings.resource)),
      sampler: followsCaller ? new ParentBasedSampler({ root }) : root,
      spanLimits: settings.limits,
      spanProcessors: [this.#sender],
    });
    const apiScheme = apiServer && new URL(apiServer).protocol.slice(0, -1);
    this.#options = { tracer: provider.getTracer('slashgate', VERSION), propagates, knownMethods, apiScheme };
  }

  begin(context: RequestContext): RequestTrace {
    return new RequestSpans(context, this.#options);
  }

  onExit({ trace }: RequestContext, complete: boolean, endedAt: number): void {
    if (trace instanceof RequestSpans) trace.end(complete, endedAt);
  }

  /** Sends the spans that are left, but does not wait long. */
  close(): Promise<void> {
    return this.#sender.shutdown();
  }
}
