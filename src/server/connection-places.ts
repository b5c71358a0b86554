import { Roster } from '../base/roster.js';
import { isCrowded, Shares } from '../base/shares.js';
import type { Connection } from './connection.js';

/** A listener's open connections. When there is no room for another, a client that has far more gives one up. */
export class ConnectionPlaces {
  readonly open = new Roster<Connection>();
  readonly #shares: Shares<Connection>;

  constructor(limit: number) {
    this.#shares = new Shares(limit);
  }

  /** Gives the connection a place until it closes, or returns false. */
  admit(connection: Connection): boolean {
    const { limit } = this.#shares;
    if (this.open.size >= limit && !this.#makeRoomFor(connection.client)) return false;
    if (isCrowded(this.open.size, limit)) this.#shares.add(connection, connection.client);
    this.open.add(connection);
    connection.socket.on('close', () => this.#free(connection));
    return true;
  }

  /** The connection's `client` has changed. */
  recount(connection: Connection): void {
    if (this.#shares.delete(connection)) this.#shares.add(connection, connection.client);
  }

  /** The oldest that is idle goes, or else the newest, which has done the least. */
  #makeRoomFor(client: string): boolean {
    const candidates = this.#shares.mustYieldTo(client);
    const loser = candidates?.find(({ proxying }) => !proxying) ?? candidates?.at(-1);
    if (!loser) return false;
    this.#free(loser);
    loser.drop();
    return true;
  }

  #free(connection: Connection): void {
    this.open.delete(connection);
    this.#shares.delete(connection);
  }
}
