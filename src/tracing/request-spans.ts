import {
  type Context as Parent,
  context as programsContext,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import type { Caller } from '../model/caller.js';
import type { Scheme } from '../model/route.js';
import type { BackendRequest } from '../model/transport.js';
import { NO_REPLY, type ProxyContext, type RequestContext, type RequestTrace } from '../proxy/context.js';
import { errorInGrpcStatus } from '../proxy/outcomes.js';
import type { Attempt } from '../proxy/progress.js';
import { headerValue, isNamed, lastValue, type RawHeaders, withoutHeaders } from '../wire/headers.js';
import { attemptAttributes, methodOf, requestAttributes, routeOf } from './conventions.js';
import type { TraceSettings } from './settings.js';

const W3C = new W3CTraceContextPropagator();
const READ = { get: headerValue, keys: () => [] };
const WRITE = { set: (headers: RawHeaders, name: string, value: string) => value && headers.push(name, value) };

export interface SpanOptions extends Pick<TraceSettings, 'propagates' | 'knownMethods'> {
  tracer: Tracer;
  /** That of the cluster's API server, whose TLS the exchange does not know of. */
  apiScheme: string | undefined;
}

function isTraceHeader(name: string): boolean {
  return isNamed(name, 'traceparent') || isNamed(name, 'tracestate');
}

/** A `traceparent` that is malformed or repeated begins a new trace, without the `tracestate`. */
function callersSpan({ rawHeaders }: Caller): Parent {
  const isRepeated = headerValue(rawHeaders, 'traceparent') !== lastValue(rawHeaders, 'traceparent');
  return isRepeated ? ROOT_CONTEXT : W3C.extract(ROOT_CONTEXT, rawHeaders, READ);
}

function fail(span: Span, type: string, message: string | undefined): void {
  span.setAttribute('error.type', type).setStatus({ code: SpanStatusCode.ERROR, ...(message && { message }) });
}

/** The span of one request, and one below it for each attempt. All are filled in and ended at the request's exit. */
export class RequestSpans implements RequestTrace {
  readonly traceId: string;
  readonly #context: RequestContext;
  readonly #options: SpanOptions;
  /** Turns `performance.now()` into the time of day. The SDK's own is rounded anew for each span, so they would overlap. */
  readonly #epochMs = Date.now() - performance.now();
  readonly #span: Span;
  readonly #attempts: { span: Span; errorType?: string }[] = [];
  #trailers: RawHeaders | undefined;

  constructor(context: RequestContext, options: SpanOptions) {
    const { client } = context;
    // The server around a mounted gateway may have its own SDK, and a server span for this request already.
    const outer = client.mounted && trace.getSpanContext(programsContext.active());
    const caller = options.propagates ? callersSpan(client) : ROOT_CONTEXT;
    const isNested = outer !== undefined && trace.isSpanContextValid(outer) && !outer.isRemote;
    const { name, attributes } = methodOf(client.method, options.knownMethods);
    this.#context = context;
    this.#options = options;
    this.#span = options.tracer.startSpan(
      name,
      { kind: isNested ? SpanKind.INTERNAL : SpanKind.SERVER, attributes, startTime: this.#now() },
      isNested ? trace.setSpanContext(ROOT_CONTEXT, outer) : caller,
    );
    this.traceId = this.#span.spanContext().traceId;
  }

  forAttempt(request: BackendRequest, scheme: Scheme, http2: boolean): BackendRequest {
    const { tracer, knownMethods, propagates, apiScheme } = this.#options;
    const { endpoint, destination } = this.#context as ProxyContext;
    const { name, attributes } = methodOf(request.method, knownMethods);
    const parent = trace.setSpan(ROOT_CONTEXT, this.#span);
    const span = tracer.startSpan(name, { kind: SpanKind.CLIENT, attributes, startTime: this.#now() }, parent);
    if (span.isRecording()) {
      const realScheme = (endpoint.spec.via === 'apiserver' && apiScheme) || scheme;
      span.setAttributes(attemptAttributes(endpoint, realScheme, http2, request.target));
      if (this.#attempts.length > 0) span.setAttribute('http.request.resend_count', this.#attempts.length);
    }
    this.#attempts.push({ span });
    // What the setting `request-headers` sets or removes stays so.
    const edited = destination.owner.settings['request-headers']?.replaced;
    if (!propagates || edited?.includes('traceparent')) return request;
    const own: RawHeaders = [];
    W3C.inject(trace.setSpan(ROOT_CONTEXT, span), own, WRITE);
    const isOurs = (header: string): boolean => isTraceHeader(header) && !edited?.includes(header.toLowerCase());
    const headers = withoutHeaders(request.headers, isOurs).concat(withoutHeaders(own, (header) => !isOurs(header)));
    return { ...request, headers };
  }

  onAttemptFailed(errorType: string): void {
    const attempt = this.#attempts.at(-1);
    if (attempt) attempt.errorType = errorType;
  }

  onTrailers(trailers: RawHeaders): void {
    this.#trailers = trailers;
  }

  /** A client that leaves is no error in itself, since that is how streams and watches end. */
  end(complete: boolean, endedAt: number): void {
    const context = this.#context;
    const { client, progress, endpoint, status, error } = context;
    const span = this.#span;
    if (!span.isRecording()) return;
    // The gateway may end an attempt itself, as when its pod is removed.
    const cause = progress?.failure ?? (status >= 500 ? error?.message : undefined);
    const attempts = progress && endpoint ? progress.attemptsUntil(endedAt, endpoint, cause) : [];
    const grpcFields = this.#trailers ?? progress?.replyHeaders;
    const grpcStatus = grpcFields && headerValue(grpcFields, 'grpc-status');
    const last = this.#attempts.at(-1);
    if (last && grpcStatus !== undefined && /^\d{1,2}$/.test(grpcStatus)) {
      for (const each of [span, last.span]) each.setAttribute('rpc.grpc.status_code', Number(grpcStatus));
      if (cause && errorInGrpcStatus(grpcStatus)) last.errorType = `grpc_${grpcStatus}`;
    }
    if (last && context.wasIdle) last.errorType = 'idle_timeout';
    for (const [index, attempt] of attempts.entries()) this.#endAttempt(index, attempt);

    const route = routeOf(context);
    if (route) {
      span.updateName(`${methodOf(client.method, this.#options.knownMethods).name} ${route}`);
      span.setAttribute('http.route', route);
    }
    span.setAttributes(requestAttributes(context));
    if (status !== NO_REPLY || progress?.replyStatus === NO_REPLY)
      span.setAttribute('http.response.status_code', status);
    if (!complete) span.setAttribute('slashgate.incomplete', true);
    if (status >= 500) fail(span, `${status}`, error?.message);
    else if (cause || context.wasIdle) fail(span, last?.errorType ?? (cause ? '_OTHER' : 'idle_timeout'), cause);
    span.end(this.#epochMs + endedAt);
  }

  #endAttempt(index: number, { status, cause, endedAt }: Attempt): void {
    const { span, errorType } = this.#attempts[index] ?? {};
    if (!span) return;
    if (status > 0) span.setAttribute('http.response.status_code', status);
    if (errorType) fail(span, errorType, cause);
    else if (status >= 400) fail(span, `${status}`, undefined);
    else if (cause) fail(span, '_OTHER', cause);
    span.end(this.#epochMs + endedAt);
  }

  #now(): number {
    return this.#epochMs + performance.now();
  }
}
