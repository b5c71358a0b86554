import { formatBytes, formatDuration } from '../base/units.js';
import { GatewayError } from '../model/errors.js';
import { MAX_FIELDS } from '../wire/headers.js';

export interface ServerLimits {
  maxHeaderBytes: number;
  headerTimeoutMs: number;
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
