const TIMEOUT_MS = 10_000;

/** An error that the gateway itself answered with. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export async function getJson<T>(path: string, query: Record<string, string> = {}): Promise<T> {
  const search = `${new URLSearchParams(query)}`;
  const reply = await fetch(search ? `${path}?${search}` : path, {
    cache: 'no-store',
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (reply.ok) return reply.json();
  // Something in front of the gateway may answer in its place.
  const status: { kind?: string; message: string } | undefined = await reply.json().catch(() => undefined);
  if (status?.kind === 'Status' || reply.status === 401) throw new Refusal(reply.status, status?.message ?? '');
  throw new Error(`status ${reply.status}`);
}
