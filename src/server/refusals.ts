// The errors for a request that is refused before the pipeline, whichever protocol or server it came by.

import { METHODS } from 'node:http';
import { VALID_HOST } from '../base/address.js';
import { quoted } from '../base/text.js';
import { formatBytes, formatDuration } from '../base/units.js';
import { GatewayError } from '../model/errors.js';
import { isNamed, MAX_FIELDS } from '../wire/headers.js';

export interface ServerLimits {
  maxHeaderBytes: number;
  headerTimeoutMs: number;
  /** It takes `CONNECT` and SOCKS5. */
  isForwardProxy?: boolean | undefined;
}

export function headTimedOut({ headerTimeoutMs }: ServerLimits): GatewayError {
  const limit = `${formatDuration(headerTimeoutMs)} (--header-timeout)`;
  return new GatewayError('RequestTimeout', `the request's headers did not arrive within ${limit}`);
}

export function headOverflowed({ maxHeaderBytes }: ServerLimits): GatewayError {
  const limit = `${formatBytes(maxHeaderBytes)} (--max-header-size)`;
  return new GatewayError('RequestHeaderFieldsTooLarge', `the request's URL and headers are larger than ${limit}`);
}

export function bodyFramingOverflowed({ maxHeaderBytes }: ServerLimits): GatewayError {
  const limit = `${formatBytes(maxHeaderBytes)} (--max-header-size)`;
  return new GatewayError(
    'RequestHeaderFieldsTooLarge',
    `the request's trailers or chunk extensions are larger than ${limit}`,
  );
}

export function tooManyFields(where: 'headers' | 'trailers'): GatewayError {
  return new GatewayError('RequestHeaderFieldsTooLarge', `a request may have at most ${MAX_FIELDS} ${where}`);
}

const STANDARD = new Set(METHODS);

/**
 * Any token is a method, but not a standard one in another case. A backend that takes `head` for HEAD would send no
 * body where the gateway waits for one, and its next reply would be read as that body.
 */
export function methodProblem(method: string): GatewayError | undefined {
  if (STANDARD.has(method) || !STANDARD.has(method.toUpperCase())) return undefined;
  return new GatewayError('BadRequest', `the method "${method}" must be written in capitals`);
}

export function tunnelTargetProblem(target: string): GatewayError | undefined {
  const port = Number(/.:(\d+)$/.exec(target)?.[1]);
  if (VALID_HOST.test(target) && port >= 1 && port <= 65535) return undefined;
  return new GatewayError('BadRequest', `a tunnel leads to HOST:PORT, which ${quoted(target)} is not`);
}

export function expectProblem(expect: string | undefined): GatewayError | undefined {
  if (expect === undefined || isNamed(expect, '100-continue')) return undefined;
  return new GatewayError('ExpectationFailed', `Expect ${quoted(expect)} is not supported; only 100-continue is`);
}
