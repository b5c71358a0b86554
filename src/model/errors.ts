import { messageOf } from '../base/errors.js';

/** Each kind of failure with its HTTP status. The kind is also the `reason` of the Kubernetes `Status`. */
const CODES = {
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  MethodNotAllowed: 405,
  RequestTimeout: 408,
  RequestEntityTooLarge: 413,
  UnsupportedMediaType: 415,
  ExpectationFailed: 417,
  Invalid: 422,
  TooManyRequests: 429,
  RequestHeaderFieldsTooLarge: 431,
  InternalError: 500,
  NotImplemented: 501,
  ServiceUnavailable: 503,
  Timeout: 504,
} as const;

export type ErrorReason = keyof typeof CODES;

/** The JSON body of the gateway's own errors, as the Kubernetes API server writes it. */
export interface Status {
  kind: 'Status';
  apiVersion: 'v1';
  metadata: Record<string, never>;
  status: 'Failure';
  message: string;
  reason: ErrorReason;
  details?: { name: string; kind: string };
  code: number;
}

/** A request that the gateway answers itself, with the cause and the fix in the message. */
export class GatewayError extends Error {
  override readonly name = 'GatewayError';
  readonly code: number;
  /** For a 429. */
  retryAfterSeconds = 1;
  /** For a 405: the methods that would do. Unless it is set, the usual ones, which are all passed on to a backend. */
  allowedMethods = 'GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS';

  constructor(
    readonly reason: ErrorReason,
    message: string,
    readonly details?: Status['details'],
  ) {
    super(message);
    this.code = CODES[reason];
  }

  toStatus(): Status {
    const { message, reason, details, code } = this;
    return { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, details, code };
  }
}

export function tooManyRequests(message: string, waitMs: number): GatewayError {
  const retryAfterSeconds = Math.ceil(waitMs / 1000);
  const error = new GatewayError('TooManyRequests', `${message}; try again in ${retryAfterSeconds} s`);
  return Object.assign(error, { retryAfterSeconds });
}

export function methodNotAllowed(message: string, allowedMethods?: string): GatewayError {
  return Object.assign(new GatewayError('MethodNotAllowed', message), allowedMethods && { allowedMethods });
}

/** Options or files that cannot be used. Each problem is one line that names its place. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';
  readonly problems: readonly string[];

  constructor(problems: string | readonly string[]) {
    const lines = [problems].flat();
    super(lines.join('\n'));
    this.problems = lines;
  }
}

/** Runs `read`, and puts `place` before the message of whatever it throws. */
export function located<T>(place: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new ConfigError(`${place}: ${messageOf(error)}`);
  }
}

/** Runs `read` on every item, whichever fail. @throws {ConfigError} with the problems of all. */
export function readAll<T, R>(items: Iterable<T>, read: (item: T) => R): R[] {
  const problems: string[] = [];
  const results: R[] = [];
  for (const item of items) {
    try {
      results.push(read(item));
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      problems.push(...error.problems);
    }
  }
  if (problems.length > 0) throw new ConfigError([...new Set(problems)]);
  return results;
}
