import * as z from 'zod';
import { type Action, type Hook, PROBE_DEFAULTS, type Probe, type ProbeType } from '../../model/probe.js';
import type { Scheme } from '../../model/route.js';
import {
  type Checker,
  count,
  dig,
  host,
  listOf,
  type Mapping,
  mapping,
  matching,
  oneOf,
  optional,
  type Path,
  portReference,
  text,
} from './fields.js';

/** Turns a handler's `port`, which may be left out, into a number. Otherwise it reports why not. */
export type FindPort = (reference: number | string | undefined, path: Path) => number | undefined;

const PROBE_HANDLERS = ['httpGet', 'tcpSocket', 'grpc', 'exec'] as const;
const HOOK_HANDLERS = ['httpGet', 'exec', 'sleep'] as const;

const headerName = matching('a header name', /^[\w!#$%&'*+.^`|~-]+$/);
const headerText = matching('text without line breaks or control characters', /^(?:\t|\P{Cc})*$/u);

const httpGet = z.object({
  host: optional(host),
  path: optional(text),
  scheme: optional(oneOf('HTTP', 'HTTPS')),
  httpHeaders: listOf(z.object({ name: headerName, value: optional(headerText) })),
});
const tcpSocket = z.object({ host: optional(host) });
const grpc = z.object({ service: optional(text) });
const exec = z.object({ command: z.array(text).min(1, 'needs a program to run') });
const sleep = z.object({ seconds: count });

function soleHandler<T extends string>(
  raw: Mapping,
  handlers: readonly T[],
  checker: Checker,
  path: Path,
): T | undefined {
  const written = handlers.filter((handler) => raw[handler] !== undefined);
  // A chart's values take a handler away by setting it to null.
  const given = written.length > 1 ? written.filter((handler) => raw[handler] !== null) : written;
  if (given.length === 1) return given[0];
  const has = given.length === 0 ? 'none' : given.join(' and ');
  return checker.fail(path, `needs exactly one handler (${handlers.join(', ')}), and has ${has}`);
}

function readAction(
  kind: Action['kind'],
  raw: Mapping,
  checker: Checker,
  parent: Path,
  findPort: FindPort,
): Action | undefined {
  const path = [...parent, kind];
  const value = raw[kind] ?? {};
  if (kind === 'exec') {
    const parsed = checker.read(exec, value, path);
    return parsed && { kind, command: parsed.command };
  }
  const given = dig(value, 'port');
  const reference = given === undefined ? undefined : checker.read(portReference, given, [...path, 'port']);
  const port = given !== undefined && reference === undefined ? undefined : findPort(reference, [...path, 'port']);
  if (kind === 'tcpSocket') {
    const parsed = checker.read(tcpSocket, value, path);
    return parsed && port ? { kind, port, host: parsed.host } : undefined;
  }
  if (kind === 'grpc') {
    const parsed = checker.read(grpc, value, path);
    return parsed && port ? { kind, port, service: parsed.service ?? '' } : undefined;
  }
  const parsed = checker.read(httpGet, value, path);
  if (!parsed || !port) return undefined;
  const headers = parsed.httpHeaders.flatMap((header) => [header.name, header.value ?? '']);
  return {
    kind,
    port,
    host: parsed.host,
    path: parsed.path ?? '/',
    scheme: (parsed.scheme ?? 'HTTP').toLowerCase() as Scheme,
    headers,
  };
}

export function readProbe(
  value: unknown,
  type: ProbeType,
  checker: Checker,
  path: Path,
  findPort: FindPort,
): Probe | undefined {
  const raw = checker.read(mapping, value, path);
  if (!raw) return undefined;
  const kind = soleHandler(raw, PROBE_HANDLERS, checker, path);
  const action = kind && readAction(kind, raw, checker, path, findPort);
  const timing = { ...PROBE_DEFAULTS };
  for (const field of Object.keys(timing) as (keyof typeof timing)[]) {
    timing[field] = checker.read(optional(count), raw[field], [...path, field]) || timing[field];
  }
  if (type !== 'Readiness' && timing.successThreshold !== 1) {
    checker.fail([...path, 'successThreshold'], `must be 1 for a ${type.toLowerCase()} probe`);
  }
  return action && { action, ...timing };
}

export function readHook(value: unknown, checker: Checker, path: Path, findPort: FindPort): Hook | undefined {
  const raw = checker.read(mapping, value, path);
  const kind = raw && soleHandler(raw, HOOK_HANDLERS, checker, path);
  if (!raw || !kind) return undefined;
  if (kind !== 'sleep') return readAction(kind, raw, checker, path, findPort) as Hook | undefined;
  const parsed = checker.read(sleep, raw.sleep, [...path, kind]);
  return parsed && { kind, seconds: parsed.seconds };
}
