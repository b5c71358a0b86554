import http from 'node:http';
import https from 'node:https';
import { type ExportResult, ExportResultCode } from '@opentelemetry/core';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { BatchSpanProcessor, type ReadableSpan, type SpanExporter, type SpanProcessor } from '@opentelemetry/sdk-trace';
import { messageOf } from '../base/errors.js';
import { withTimeout } from '../base/timeouts.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { TraceSettings } from './settings.js';

/** How long a shutdown waits for the collector. The primary gives a worker 5 s beyond `--shutdown-timeout`. */
const LAST_SPANS_MS = 3000;
const WARN_EVERY_MS = 10 * 60_000;

type ExporterOptions = NonNullable<ConstructorParameters<typeof ProtobufExporter>[0]>;

function describe(error: Error | undefined, { port }: URL): string {
  const { code } = (error ?? {}) as { code?: unknown };
  if (typeof code === 'number') return `it answered ${code}`;
  if (code === 'ECONNREFUSED') return 'connection refused';
  // The exporter keeps no more than this of an answer that it may retry.
  if (/retryable status/.test(messageOf(error))) return 'it answered 429, 502, 503 or 504';
  return messageOf(error) + (port === '4317' ? '; that port is usually for gRPC, and 4318 for HTTP' : '');
}

/**
 * Sends ended spans with OpenTelemetry's queue and exporter, and adds what they lack: they tell of lost spans only
 * through a logger that the whole process shares, and hold up a shutdown for as long as the collector likes.
 */
export class Sender implements SpanProcessor {
  readonly #settings: TraceSettings;
  readonly #report: Report;
  readonly #agent: http.Agent;
  readonly #exporter: SpanExporter;
  readonly #queue: BatchSpanProcessor;
  /** For each batch under way, what tells the queue that it is over. */
  readonly #underWay = new Set<() => void>();
  #queued = 0;
  #hasOverflowed = false;
  #warnedAt = Number.NEGATIVE_INFINITY;
  #closed = false;

  constructor(settings: TraceSettings, report: Report) {
    const { url, json, gzip, headers, tls, timeoutMs } = settings.collector;
    this.#settings = settings;
    this.#report = report;
    this.#agent = new (url.protocol === 'https:' ? https : http).Agent({ keepAlive: true, ...tls });
    this.#exporter = new (json ? JsonExporter : ProtobufExporter)({
      url: url.href,
      timeoutMillis: timeoutMs,
      compression: (gzip ? 'gzip' : 'none') as NonNullable<ExporterOptions['compression']>,
      httpAgentOptions: () => this.#agent,
      // The exporter asks for these before each try, which is the one way to end its retries.
      headers: async () => (this.#closed ? Promise.reject(new Error('closed')) : headers),
    });
    this.#queue = new BatchSpanProcessor({
      ...settings.batches,
      exporter: { export: (spans, done) => this.#send(spans, done), shutdown: () => this.#exporter.shutdown() },
    });
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (this.#queued >= this.#settings.batches.maxQueueSize) {
      this.#hasOverflowed = true;
      return;
    }
    this.#queued++;
    this.#queue.onEnd(span);
  }

  forceFlush(): Promise<void> {
    return this.#queue.forceFlush();
  }

  async shutdown(): Promise<void> {
    await withTimeout(this.#queue.shutdown().catch(messageOf), LAST_SPANS_MS);
    if (this.#underWay.size > 0) this.#warn(`it did not take the last ones within ${LAST_SPANS_MS / 1000} s`);
    this.#closed = true;
    this.#agent.destroy();
    for (const finish of this.#underWay) finish();
  }

  #send(spans: ReadableSpan[], done: (result: ExportResult) => void): void {
    // The queue would only pass a failure on to the process's shared logger.
    const finish = (): void => void (this.#underWay.delete(finish) && done({ code: ExportResultCode.SUCCESS }));
    this.#queued -= spans.length;
    this.#underWay.add(finish);
    this.#exporter.export(spans, ({ code, error }) => {
      // An overflow is told of only now, when it is known whether the collector is slow or away.
      if (code !== ExportResultCode.SUCCESS) this.#warn(describe(error, this.#settings.collector.url));
      else if (this.#hasOverflowed)
        this.#warn('it takes them too slowly; raise OTEL_BSP_MAX_QUEUE_SIZE, or record fewer with OTEL_TRACES_SAMPLER');
      this.#hasOverflowed = false;
      finish();
    });
  }

  #warn(cause: string): void {
    if (this.#closed || performance.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = performance.now();
    // The rest of the URL may hold a credential.
    const { origin, pathname } = this.#settings.collector.url;
    this.#report(
      warning(THE_GATEWAY, 'SpansLost', `Spans for the collector at ${origin}${pathname} are lost: ${cause}`),
    );
  }
}
