/** Places are counted by client only once this part of them is taken, so that usual traffic pays nothing for it. */
const CROWDED_AT = 1 / 8;
/** A client with no more than this part of the places never has to give one up. */
const MODEST = 1 / 64;

export function isCrowded(taken: number, limit: number): boolean {
  return taken >= Math.floor(limit * CROWDED_AT);
}

/**
 * Which client holds which of a limited number of places. One client may take them all, and gives some up when
 * others ask.
 */
export class Shares<Holder> {
  readonly #clientOf = new Map<Holder, string>();
  readonly #byClient = new Map<string, Set<Holder>>();
  /** The shares above `MODEST`. There are at most 64, however many clients there are. */
  readonly #large = new Set<Set<Holder>>();

  constructor(public limit: number) {}

  add(holder: Holder, client: string): void {
    const share = this.#byClient.get(client) ?? new Set();
    this.#clientOf.set(holder, client);
    this.#byClient.set(client, share.add(holder));
    if (share.size > this.limit * MODEST) this.#large.add(share);
  }

  /** Returns whether the holder had a place here. */
  delete(holder: Holder): boolean {
    const client = this.#clientOf.get(holder);
    if (client === undefined) return false;
    const share = this.#byClient.get(client) as Set<Holder>;
    this.#clientOf.delete(holder);
    share.delete(holder);
    if (share.size <= this.limit * MODEST) this.#large.delete(share);
    if (share.size === 0) this.#byClient.delete(client);
    return true;
  }

  /**
   * The holders, oldest first, of the client that must give a place to `client`: the one with the most, if that is
   * twice what `client` would then have. So two clients never take places from each other in turn.
   */
  mustYieldTo(client: string): Holder[] | undefined {
    let largest: Set<Holder> | undefined;
    for (const share of this.#large) if (share.size > (largest?.size ?? 0)) largest = share;
    const wanted = (this.#byClient.get(client)?.size ?? 0) + 1;
    return largest && largest.size >= 2 * wanted ? [...largest] : undefined;
  }
}
