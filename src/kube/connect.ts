import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import { codeOf, messageOf } from '../base/errors.js';
import { timeoutError, withDeadline } from '../base/timeouts.js';
import { ApiServerError, type ClusterLink, type DialLimits, statusOf, UNAUTHORIZED } from '../model/cluster-link.js';

export function within<T>({ timeoutMs, signal }: DialLimits, open: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withDeadline(timeoutMs, signal, open, timeoutError('no connection'));
}

/** Drops an error's code such as `ECONNREFUSED`, which callers would take for a refusal by the pod. */
export async function connectTo(link: ClusterLink, signal: AbortSignal): Promise<Duplex> {
  try {
    return await link.connect(signal);
  } catch (thrown) {
    const error = signal.reason ?? thrown;
    const code = codeOf(error) === 'ETIMEDOUT' ? 'ETIMEDOUT' : undefined;
    throw new ApiServerError(`cannot reach the API server at ${link.server}: ${messageOf(error)}`, undefined, code);
  }
}

export async function credentialsOf(link: ClusterLink): Promise<string[]> {
  try {
    return await link.credentials();
  } catch (error) {
    throw new ApiServerError(`there are no credentials for the API server: ${messageOf(error)}`);
  }
}

/** Runs `use` with the credentials that `get` gives. After a 401 it runs once more, if there are other ones by then. */
export async function withCredentials<T>(
  link: Pick<ClusterLink, 'rejected'>,
  get: () => Promise<string[]>,
  use: (credentials: string[]) => Promise<T>,
): Promise<T> {
  const credentials = await get();
  try {
    return await use(credentials);
  } catch (error) {
    if (statusOf(error) !== UNAUTHORIZED) throw error;
    link.rejected(credentials);
    const renewed = await get();
    if (isDeepStrictEqual(renewed, credentials)) throw error;
    return use(renewed);
  }
}
