import { isNamed, NameSet, type RawHeaders, tokensOf } from './headers.js';

const ABOUT_THE_CONNECTION = new NameSet([
  'host',
  'content-length',
  'transfer-encoding',
  'connection',
  'keep-alive',
  'upgrade',
  'expect',
  'trailer',
]);

function joined(earlier: string | undefined, value: string): string {
  return earlier === undefined ? value : `${earlier}, ${value}`;
}

/** What an HTTP/1.1 head says about its body and its connection, found in one pass. Repeats are joined by commas. */
export class Framing {
  host: string | undefined;
  /** Digits only, and never repeated: llhttp has seen to that. */
  length: string | undefined;
  coding: string | undefined;
  connection: string | undefined;
  keepAlive: string | undefined;
  upgrade: string | undefined;
  expect: string | undefined;
  announcesTrailers = false;

  constructor(headers: RawHeaders) {
    for (let i = 0; i < headers.length; i += 2) {
      const name = ABOUT_THE_CONNECTION.find(headers[i] as string);
      if (name === undefined) continue;
      const value = headers[i + 1] as string;
      if (name === 'host') this.host = joined(this.host, value);
      else if (name === 'content-length') this.length = joined(this.length, value);
      else if (name === 'connection') this.connection = joined(this.connection, value);
      else if (name === 'transfer-encoding') this.coding = joined(this.coding, value);
      else if (name === 'keep-alive') this.keepAlive = joined(this.keepAlive, value);
      else if (name === 'upgrade') this.upgrade = joined(this.upgrade, value);
      else if (name === 'trailer') this.announcesTrailers = true;
      else this.expect = joined(this.expect, value);
    }
  }

  /** The one transfer coding is `chunked`. */
  get chunked(): boolean {
    return this.coding !== undefined && isNamed(this.coding, 'chunked');
  }

  /** Whether `Connection` names this option. */
  has(option: string): boolean {
    const { connection } = this;
    if (connection === undefined) return false;
    return connection.includes(',') ? tokensOf(connection).includes(option) : isNamed(connection, option);
  }

  /** Whether the sender will keep the connection: https://www.rfc-editor.org/rfc/rfc9112#section-9.3 */
  persists(http11: boolean): boolean {
    return !this.has('close') && (http11 || this.has('keep-alive'));
  }
}
