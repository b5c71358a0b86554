const TIMEOUT_MS = 10_000;
/** Under `slashgate proxy`, the routes are not beside the document, but they are always beside this script's folder. */
const ROOT = new URL('..', import.meta.url);

/** An error that the gateway itself answered with. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Empty parameters are left out. */
export function urlOf(path: string, query: Record<string, string> = {}): string {
  const url = new URL(path, ROOT);
  url.search = `${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
  return url.href;
}

/** Rejects unless the status is a success. */
export async function call(url: string, init: RequestInit = {}): Promise<Response> {
  const reply = await fetch(url, { cache: 'no-store', signal: AbortSignal.timeout(TIMEOUT_MS), ...init });
  if (reply.ok) return reply;
  // Something in front of the gateway may answer in its place.
  const status: { kind?: string; message: string } | undefined = await reply.json().catch(() => undefined);
  if (status?.kind === 'Status' || reply.status === 401) throw new Refusal(reply.status, status?.message ?? '');
  throw new Error(`status ${reply.status}`);
}

export async function getJson<T>(path: string, query?: Record<string, string>, init?: RequestInit): Promise<T> {
  return (await call(urlOf(path, query), init)).json();
}
