export interface Member {
  /** Its index in the one roster that it is on. Only that roster writes it. */
  slot: number;
}

/**
 * An unordered set for what comes and goes with each request or connection. A `Set` that changes so often keeps
 * replacing its table, and each old table keeps the later ones and their members alive until a full collection.
 */
export class Roster<T extends Member> {
  readonly #members: T[] = [];

  /** The order changes with each `delete`, so copy this to delete while going through it. */
  get members(): readonly T[] {
    return this.#members;
  }

  get size(): number {
    return this.#members.length;
  }

  add(member: T): void {
    member.slot = this.#members.push(member) - 1;
  }

  /** It does nothing for one that has already left. */
  delete(member: T): void {
    if (this.#members[member.slot] !== member) return;
    const last = this.#members.pop() as T;
    if (last === member) return;
    last.slot = member.slot;
    this.#members[last.slot] = last;
  }
}
