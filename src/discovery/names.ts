import { lookup } from 'node:dns/promises';
import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { isSocket } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import { each, inSlices } from '../base/pacer.js';
import { quoted } from '../base/text.js';
import { withTimeout } from '../base/timeouts.js';

/** Resolves a name to its IP addresses. It rejects with the code `ENOTFOUND` if there is no such name. */
export type Lookup = (name: string) => Promise<string[]>;

/** The system's resolver, so that `/etc/hosts` and search domains apply. */
export const systemLookup: Lookup = async (name) => (await lookup(name, { all: true })).map(({ address }) => address);

export interface Resolved {
  /** `hostname` is absent where the address was given as an IP. */
  hosts: { host: string; hostname?: string }[];
  problem?: string;
}

export type Resolve = (address: string) => Resolved;

/** How long a start or a reload waits for a new name, before it goes on without. */
const FIRST_ANSWER_MS = 3000;
const NO_SUCH_NAME = ['ENOTFOUND', 'ENODATA'];

function needsLookup(address: string): boolean {
  return address !== 'localhost' && !isIP(address) && !isSocket(address);
}

/** The present addresses of a set of DNS names, kept fresh in the background. No request waits for DNS. */
export class Names {
  readonly #lookup: Lookup;
  readonly #onChange: (name: string, now: Resolved) => void;
  readonly #answers = new Map<string, Resolved>();
  readonly #asking = new Set<string>();
  readonly #timer: NodeJS.Timeout;

  constructor(lookupName: Lookup, intervalMs: number, onChange: (name: string, now: Resolved) => void) {
    this.#lookup = lookupName;
    this.#onChange = onChange;
    this.#timer = setInterval(
      () => void inSlices(each(this.#answers.keys(), (name) => this.#ask(name))),
      intervalMs,
    ).unref();
  }

  /** An IP address or a socket stands for itself. So does `localhost`, which is dialled on both families. */
  readonly resolve = (address: string): Resolved => {
    if (!needsLookup(address))
      return { hosts: [address === 'localhost' ? { host: address, hostname: address } : { host: address }] };
    return this.#answers.get(address) ?? { hosts: [] };
  };

  /** Starts following these names too, and waits a while for their first answers. */
  async add(names: Iterable<string>): Promise<void> {
    const asked: Promise<void>[] = [];
    await inSlices(
      each(names, (name) => needsLookup(name) && !this.#answers.has(name) && asked.push(this.#begin(name))),
    );
    if (asked.length > 0) await withTimeout(Promise.all(asked), FIRST_ANSWER_MS);
  }

  /** Starts following one name, and gives what is known of it so far. */
  follow(name: string): Resolved {
    if (needsLookup(name) && !this.#answers.has(name)) void this.#begin(name);
    return this.resolve(name);
  }

  keepOnly(wanted: (name: string) => boolean): void {
    for (const name of this.#answers.keys()) if (!wanted(name)) this.#answers.delete(name);
  }

  close(): void {
    clearInterval(this.#timer);
    this.#answers.clear();
  }

  #begin(name: string): Promise<void> {
    this.#answers.set(name, { hosts: [], problem: `the look-up of ${quoted(name)} has not been answered yet` });
    return this.#ask(name);
  }

  async #ask(name: string): Promise<void> {
    if (this.#asking.has(name)) return;
    this.#asking.add(name);
    const answer = await this.#query(name);
    this.#asking.delete(name);
    const before = this.#answers.get(name);
    if (!before || isDeepStrictEqual(before, answer)) return;
    this.#answers.set(name, answer);
    this.#onChange(name, answer);
  }

  async #query(name: string): Promise<Resolved> {
    const missing = { hosts: [], problem: `the name ${quoted(name)} does not resolve` };
    try {
      const all = [...new Set(await this.#lookup(name))].sort();
      const ipv4 = all.filter((address) => isIP(address) === 4);
      return all.length > 0
        ? { hosts: (ipv4.length > 0 ? ipv4 : all).map((host) => ({ host, hostname: name })) }
        : missing;
    } catch (error) {
      // "No such name" ends the last answer, because Docker hands a stopped container's address to the next.
      if (NO_SUCH_NAME.includes(codeOf(error))) return missing;
      return {
        hosts: this.#answers.get(name)?.hosts ?? [],
        problem: `the look-up of ${quoted(name)} failed: ${messageOf(error)}`,
      };
    }
  }
}
