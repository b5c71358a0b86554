// Reads OpenTelemetry's standard variables. Its packages read some too, but replace a bad value without a word, even
// an endpoint. https://opentelemetry.io/docs/specs/otel/configuration/sdk-environment-variables/
import { readFileSync } from 'node:fs';
import { validateHeaderName, validateHeaderValue } from 'node:http';
import { createSecureContext } from 'node:tls';
import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { MAX_TIMER_MS } from '../base/units.js';
import { located } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';

const ROOT_SAMPLERS = ['always_on', 'always_off', 'traceidratio'];
const SAMPLERS = [...ROOT_SAMPLERS.map((name) => `parentbased_${name}`), ...ROOT_SAMPLERS];
const KNOWN_METHODS = ['CONNECT', 'DELETE', 'GET', 'HEAD', 'OPTIONS', 'PATCH', 'POST', 'PUT', 'QUERY', 'TRACE'];
/** `baggage` needs no work, since it passes as any other header does. */
const PROPAGATORS = ['tracecontext', 'baggage', 'none'];

export interface CollectorSettings {
  url: URL;
  json: boolean;
  gzip: boolean;
  headers: Record<string, string>;
  tls: { ca: string | undefined; cert: string | undefined; key: string | undefined };
  timeoutMs: number;
}

export interface TraceSettings {
  collector: CollectorSettings;
  batches: {
    scheduledDelayMillis: number;
    exportTimeoutMillis: number;
    maxQueueSize: number;
    maxExportBatchSize: number;
  };
  limits: { attributeValueLengthLimit: number; attributeCountLimit: number };
  resource: Record<string, string>;
  /** The share of traces that is recorded. */
  ratio: number;
  /** The caller's choice to record a trace, or not to, comes before the ratio. */
  followsCaller: boolean;
  /** It reads and writes `traceparent`. */
  propagates: boolean;
  knownMethods: string[];
}

function listOf(text: string): string[] {
  return text.split(',').flatMap((item) => item.trim() || []);
}

function oneOf(choices: string[]): (text: string) => string {
  return (text) => {
    if (choices.includes(text.toLowerCase())) return text.toLowerCase();
    throw new Error(`${quoted(text)} is not one of ${choices.join(', ')}`);
  };
}

function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least) return Math.min(Number(text), MAX_TIMER_MS);
    throw new Error(`${quoted(text)} is not a whole number from ${least} up`);
  };
}

function ratioOf(text: string): number {
  if (Number(text) >= 0 && Number(text) <= 1) return Number(text);
  throw new Error(`${quoted(text)} is not a number from 0 to 1`);
}

/** The message names no value, which may be a secret. */
function pairsOf(text: string): Record<string, string> {
  const pairs = listOf(text).map((item, index) =>
    located(`entry ${index + 1}`, () => {
      const [, key, value] = /^([^=]+)=(.*)$/s.exec(item) ?? [];
      if (key === undefined || value === undefined) throw new Error('write it as KEY=VALUE');
      if (/%(?![\da-f]{2})/i.test(item)) throw new Error('write a percent sign as %25');
      return [key, value].map((part) => decodeURIComponent(part.trim()));
    }),
  );
  return Object.fromEntries(pairs);
}

function headersOf(text: string): Record<string, string> {
  const headers = pairsOf(text);
  for (const [index, [name, value]] of Object.entries(headers).entries()) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      throw new Error(`entry ${index + 1} has a character that no header may have`);
    }
  }
  return headers;
}

function urlOf(text: string): URL {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return new URL(text);
  throw new Error('it is not a URL that begins with http:// or https://');
}

function tracesUrlUnder(base: string): URL {
  const url = urlOf(base);
  url.pathname = url.pathname.replace(/\/?$/, '/v1/traces');
  return url;
}

function protocolOf(text: string): string {
  if (text.toLowerCase() !== 'grpc') return oneOf(['http/protobuf', 'http/json'])(text);
  throw new Error("grpc is not supported; use http/protobuf, and the collector's port for it, which is usually 4318");
}

function pemAt(path: string): string {
  const pem = readFileSync(path, 'utf8');
  if (pem.includes('-----BEGIN ')) return pem;
  throw new Error(`${quoted(path)} is not a PEM file`);
}

/** The variable for traces comes before the one for all signals. */
function otlp(suffix: string): string[] {
  return [`OTEL_EXPORTER_OTLP_TRACES_${suffix}`, `OTEL_EXPORTER_OTLP_${suffix}`];
}

class Variables {
  constructor(
    readonly env: NodeJS.ProcessEnv,
    readonly warn: (message: string) => void,
  ) {}

  /** Parses the first of them that is set and not empty. @throws {ConfigError} with its name. */
  read<T>(names: string | string[], parse: (text: string) => T): T | undefined {
    for (const name of [names].flat()) {
      const text = this.env[name]?.trim();
      if (text) return located(name, () => parse(text));
    }
    return undefined;
  }

  /** For a variable that traces can do without. */
  readOrIgnore<T>(names: string | string[], parse: (text: string) => T): T | undefined {
    try {
      return this.read(names, parse);
    } catch (error) {
      this.warn(`Traces ignore ${messageOf(error)}`);
      return undefined;
    }
  }
}

function collectorOf(variables: Variables, url: URL, exportTimeoutMs: number): CollectorSettings {
  const [ca, cert, key] = ['CERTIFICATE', 'CLIENT_CERTIFICATE', 'CLIENT_KEY'].map((name) =>
    variables.read(otlp(name), pemAt),
  );
  located('OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY', () => {
    if (!cert !== !key) throw new Error('set both or neither');
    if (cert) createSecureContext({ cert, key });
  });
  const [forTraces, forAll] = otlp('HEADERS').map((name) => variables.read(name, headersOf));
  return {
    url,
    json: variables.read(otlp('PROTOCOL'), protocolOf) === 'http/json',
    gzip: variables.readOrIgnore(otlp('COMPRESSION'), oneOf(['gzip', 'none'])) === 'gzip',
    headers: { ...forAll, ...forTraces },
    tls: { ca, cert, key },
    timeoutMs: Math.min(variables.readOrIgnore(otlp('TIMEOUT'), wholeNumber(1)) ?? 10_000, exportTimeoutMs),
  };
}

/** Warns of each item that is not `known`. */
function choicesIn(variables: Variables, name: string, known: string[]): string[] | undefined {
  const items = variables.read(name, (text) => listOf(text.toLowerCase()));
  for (const item of items ?? [])
    if (!known.includes(item))
      variables.warn(`Traces ignore ${quoted(item)} in ${name}: they know ${known.join(', ')}`);
  return items;
}

function settingsOf(variables: Variables): TraceSettings | undefined {
  if (variables.readOrIgnore('OTEL_SDK_DISABLED', oneOf(['true', 'false'])) === 'true') return undefined;
  const exporters = choicesIn(variables, 'OTEL_TRACES_EXPORTER', ['otlp', 'none']);
  if (exporters && !exporters.includes('otlp')) return undefined;
  variables.readOrIgnore(['OTEL_CONFIG_FILE', 'OTEL_EXPERIMENTAL_CONFIG_FILE'], () => {
    throw new Error('only variables are read');
  });
  const url =
    variables.read('OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', urlOf) ??
    variables.read('OTEL_EXPORTER_OTLP_ENDPOINT', tracesUrlUnder) ??
    (exporters && tracesUrlUnder('http://localhost:4318'));
  if (!url) return undefined;

  const number = (names: string | string[], least = 1) => variables.readOrIgnore(names, wholeNumber(least));
  const limit = (suffix: string) => number([`OTEL_SPAN_ATTRIBUTE_${suffix}`, `OTEL_ATTRIBUTE_${suffix}`]);
  const exportTimeoutMillis = number('OTEL_BSP_EXPORT_TIMEOUT') ?? 30_000;
  const maxQueueSize = number('OTEL_BSP_MAX_QUEUE_SIZE') ?? 2048;
  const sampler = variables.readOrIgnore('OTEL_TRACES_SAMPLER', oneOf(SAMPLERS)) ?? 'parentbased_always_on';
  const ratio = sampler.endsWith('ratio') ? variables.readOrIgnore('OTEL_TRACES_SAMPLER_ARG', ratioOf) : undefined;
  const resource = variables.readOrIgnore('OTEL_RESOURCE_ATTRIBUTES', pairsOf);
  const serviceName = variables.read('OTEL_SERVICE_NAME', String) ?? resource?.['service.name'] ?? 'slashgate';
  return {
    collector: collectorOf(variables, url, exportTimeoutMillis),
    batches: {
      scheduledDelayMillis: number('OTEL_BSP_SCHEDULE_DELAY', 0) ?? 5000,
      exportTimeoutMillis,
      maxQueueSize,
      maxExportBatchSize: Math.min(number('OTEL_BSP_MAX_EXPORT_BATCH_SIZE') ?? 512, maxQueueSize),
    },
    // The standard has no limit on length, but here clients choose the values, and a collector refuses a large batch.
    limits: {
      attributeValueLengthLimit: limit('VALUE_LENGTH_LIMIT') ?? 1024,
      attributeCountLimit: limit('COUNT_LIMIT') ?? 128,
    },
    resource: { ...resource, 'service.name': serviceName },
    ratio: ratio ?? (sampler.endsWith('always_off') ? 0 : 1),
    followsCaller: sampler.startsWith('parentbased_'),
    propagates: choicesIn(variables, 'OTEL_PROPAGATORS', PROPAGATORS)?.includes('tracecontext') ?? true,
    knownMethods: variables.read('OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS', listOf) ?? KNOWN_METHODS,
  };
}

/**
 * Undefined if traces are off. A bad variable is a warning and never stops the gateway, since these are often set for
 * a whole cluster, or for the program around the gateway.
 */
export function readTraceSettings(env: NodeJS.ProcessEnv, report: Report): TraceSettings | undefined {
  const warn = (message: string): void => report(warning(THE_GATEWAY, 'BadTraceSetting', message));
  try {
    return settingsOf(new Variables(env, warn));
  } catch (error) {
    warn(`Traces are off because of ${messageOf(error)}`);
    return undefined;
  }
}
