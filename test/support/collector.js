// A receiver of OTLP over HTTP. It decodes by the published definitions, and shares no code with the exporter.
import http from 'node:http';
import https from 'node:https';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { loadSync } from '@grpc/proto-loader';
import { ROOT } from './cli.js';
import { listen, until } from './wire.js';

const { Export } = loadSync('opentelemetry/proto/collector/trace/v1/trace_service.proto', {
  includeDirs: [`${ROOT}test/fixtures/otlp`],
  longs: String,
  enums: String,
})['opentelemetry.proto.collector.trace.v1.TraceService'];

const plainValue = ({ stringValue, boolValue, intValue }) => stringValue ?? boolValue ?? Number(intValue);
const byKey = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, plainValue(value)]));

function spansIn({ resourceSpans }) {
  return resourceSpans.flatMap(({ resource, scopeSpans }) =>
    scopeSpans
      .flatMap(({ spans }) => spans)
      .map((span) => ({
        name: span.name,
        kind: `${span.kind}`.replace('SPAN_KIND_', ''),
        traceId: span.traceId.toString('hex'),
        id: span.spanId.toString('hex'),
        parent: span.parentSpanId?.toString('hex'),
        start: BigInt(span.startTimeUnixNano),
        end: BigInt(span.endTimeUnixNano),
        failed: span.status?.code === 'STATUS_CODE_ERROR',
        message: span.status?.message,
        attributes: byKey(span.attributes),
        resource: byKey(resource.attributes),
      })),
  );
}

export class Collector {
  spans = [];
  /** Each export's `url`, `headers` and `body`. */
  posts = [];
  /** Takes the place of the usual answer. */
  answer = undefined;

  static async start(t, tls) {
    const collector = new Collector();
    const receive = (request, response) => collector.#receive(request, response).catch(() => response.destroy());
    const port = await listen(t, tls ? https.createServer(tls, receive) : http.createServer(receive));
    return Object.assign(collector, { url: `${tls ? 'https' : 'http'}://127.0.0.1:${port}` });
  }

  /** The variables that send spans here without delay. */
  get env() {
    return { OTEL_EXPORTER_OTLP_ENDPOINT: this.url, OTEL_BSP_SCHEDULE_DELAY: '0' };
  }

  /** Resolves to the span of the request for `path`, with those below it as `attempts`, which are sent before it. */
  async untilRequest(path) {
    const span = await until(`the span of ${path}`, () => this.spans.find((s) => s.attributes['url.path'] === path));
    return { ...span, attempts: this.spans.filter(({ parent }) => parent === span.id) };
  }

  async #receive(request, response) {
    const { url, headers } = request;
    const sent = await buffer(request);
    const body = headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
    const isJson = headers['content-type'] === 'application/json';
    this.posts.push({ url, headers, body });
    if (this.answer) return this.answer(response);
    this.spans.push(...spansIn(isJson ? JSON.parse(body) : Export.requestDeserialize(body)));
    response.setHeader('Content-Type', headers['content-type']).end(isJson ? '{}' : '');
  }
}

/** Sets variables for as long as a gateway in this process takes to start. */
export async function withEnv(env, start) {
  Object.assign(process.env, env);
  try {
    return await start();
  } finally {
    for (const name of Object.keys(env)) delete process.env[name];
  }
}
