import type { Caller, ClientOrigin } from '../model/caller.js';

export function hostIn(url: string | undefined): string | undefined {
  return /^https?:\/\/([^/?#]+)/i.exec(url ?? '')?.[1]?.toLowerCase();
}

/**
 * Whether a request comes from a page of the same origin, or from the user. Over plain HTTP there is no `Sec-Fetch-*`,
 * so `Origin` decides.
 */
export function isSameOrigin({ host, headers }: Caller, { host: publicHost }: ClientOrigin): boolean {
  const { origin, 'sec-fetch-site': site } = headers;
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  const theirs = hostIn(origin);
  return origin === undefined || theirs === host.toLowerCase() || theirs === publicHost.toLowerCase();
}
