import type { Caller, ClientOrigin } from '../model/caller.js';

export function hostIn(url: string | undefined): string | undefined {
  return /^https?:\/\/([^/?#]+)/i.exec(url ?? '')?.[1]?.toLowerCase();
}

/** Whether it comes from a page of the same origin, or from the user. Plain HTTP has no `Sec-Fetch-*` to say so. */
export function isSameOrigin({ host, headers }: Caller, { host: publicHost }: ClientOrigin): boolean {
  const { origin, 'sec-fetch-site': site } = headers;
  if (site !== undefined) return site === 'same-origin' || site === 'none';
  const theirs = hostIn(origin);
  return origin === undefined || theirs === host.toLowerCase() || theirs === publicHost.toLowerCase();
}
