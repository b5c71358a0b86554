import type { IncomingHttpHeaders } from 'node:http';
import type { Duplex, Readable } from 'node:stream';
import type { Mounted } from '../model/caller.js';
import type { Client, ClientListener, ClientTunnel, ReplyHead } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import type { Scheme } from '../model/route.js';
import { byName, NameSet, type RawHeaders } from '../wire/headers.js';
import { tunnellable } from '../wire/hop-by-hop.js';
import {
  type Batched,
  chunkStart,
  fieldLines,
  hasRoom,
  lastChunk,
  writeFramed,
  writeWithBatch,
} from '../wire/writing.js';
import { type Connection, KEEP_ALIVE_MS } from './connection.js';
import { STALL_BYTES, tunnelHolding } from './held.js';
import { dateLine, statusLine } from './http1-reply.js';
import type { RequestHead } from './http1-request.js';

/** Limits the body of an upgrade request and, roughly, the pipelined bytes that wait behind a request. */
export const MAX_EARLY_BYTES = 64 * 1024;

/** Only for a backend's replies: a health checker has no use for holding a connection so long. */
const KEEP_ALIVE_HINT = `Keep-Alive: timeout=${KEEP_ALIVE_MS / 1000}\r\n`;
const STAYS_OPEN = 'Connection: keep-alive\r\n\r\n';
const CLOSES = 'Connection: close\r\n\r\n';
const LOOKED_FOR = new NameSet(['content-length', 'date', 'trailer']);

/** What a request needs of the connection that it came on. */
export interface Http1Host {
  readonly connection: Connection;
  /** Writes the last of a reply, and goes on to the next request once the kernel has it all. */
  writeLast(client: Http1Client, before: string, chunk: Buffer | undefined, after: string): void;
  /** Breaks the connection off. `reset` is for a reply that a plain close would make look whole. */
  cut(reset: boolean): void;
  /** Stops speaking HTTP, and returns the socket with what the client sent early put back. */
  detach(): Duplex;
}

/** The protocols to ask the backend for, or undefined to serve the request as a plain one, which RFC 9110 §7.8 allows. */
function protocolsToTunnel({ http11, framing, problem }: RequestHead): string | undefined {
  const { upgrade, expect, coding, length } = framing;
  if (upgrade === undefined || problem || !http11 || !framing.has('upgrade')) return undefined;
  return expect !== undefined || coding !== undefined || Number(length) > MAX_EARLY_BYTES
    ? undefined
    : tunnellable(upgrade);
}

/** The adapter for one HTTP/1.1 request: it shows the request to the pipeline, and writes the reply. */
export class Http1Client implements Client, Batched {
  readonly method: string;
  readonly url: string;
  readonly host: string;
  readonly urlScheme: Scheme | undefined;
  readonly rawHeaders: RawHeaders;
  readonly connection: Connection;
  readonly address: string;
  readonly secure: boolean;
  readonly http2 = false;
  readonly upgrade: string | undefined;
  readonly length: string | undefined;
  body: Readable | Buffer | undefined;
  gone = false;
  mounted: Mounted | undefined;
  listener: ClientListener | undefined;

  /** Why the request is refused without being handled. */
  problem: GatewayError | undefined;
  /** The connection is kept for another request. */
  keepsAlive: boolean;
  /** The whole request has been read. */
  complete = false;
  requestTrailers: RawHeaders | undefined;
  /** `end` or `cut` has been called. */
  replied = false;
  onSent: (() => void) | undefined;

  readonly #host: Http1Host;
  readonly #http11: boolean;
  #headers: IncomingHttpHeaders | undefined;
  #awaitsInvitation: boolean;
  #replyFraming: 'none' | 'length' | 'chunks' | 'close' = 'none';
  /** What waits for the batch, or for the next write. */
  #heldText = '';
  #heldChunk: Buffer | undefined;
  #heldEnd: string | undefined;
  #batched = false;
  #resume: (() => void) | undefined;

  constructor(head: RequestHead, host: Http1Host) {
    const { framing, http11 } = head;
    this.method = head.method;
    this.url = head.url;
    this.host = head.host;
    this.urlScheme = head.urlScheme;
    this.rawHeaders = head.headers;
    this.connection = host.connection;
    this.address = host.connection.address;
    this.secure = host.connection.secure;
    this.upgrade = protocolsToTunnel(head);
    this.length = framing.length && `${Number(framing.length)}`;
    this.problem = head.problem;
    // After a tunnel has been declined, what the client sent early could be taken for a request.
    const asksForTunnel = this.upgrade !== undefined || head.method === 'CONNECT';
    this.keepsAlive = framing.persists(http11) && !asksForTunnel && !head.problem;
    this.#host = host;
    this.#http11 = http11;
    this.#awaitsInvitation = http11 && framing.expect !== undefined;
  }

  /** Built on first use. Most requests never need it. */
  get headers(): IncomingHttpHeaders {
    this.#headers ??= byName(this.rawHeaders);
    return this.#headers;
  }

  get http10(): boolean {
    return !this.#http11;
  }

  markProxied(forwardedFor: string | undefined): void {
    this.connection.proxying = true;
    if (forwardedFor !== undefined) this.connection.useFor(forwardedFor);
  }

  inviteBody(): void {
    if (this.#awaitsInvitation) this.sendInterim({ status: 100, reason: '', headers: [] });
    this.#awaitsInvitation = false;
  }

  trailers(): RawHeaders {
    return this.requestTrailers ?? [];
  }

  sendInterim({ status, reason, headers }: ReplyHead): void {
    const { socket } = this.connection;
    if (!this.#http11 || !hasRoom(socket)) return;
    writeFramed(socket, `${statusLine(status, reason)}${fieldLines(headers)}\r\n`, undefined, '');
  }

  sendHead({ status, reason, headers, upgrade }: ReplyHead): void {
    let text = statusLine(status, reason);
    let dated = false;
    let announced = '';
    let lengthLine = '';
    for (let i = 0; i < headers.length; i += 2) {
      const line = `${headers[i]}: ${headers[i + 1]}\r\n`;
      const name = LOOKED_FOR.find(headers[i] as string);
      if (name === 'trailer') announced += line;
      else text += line;
      if (name === 'content-length') lengthLine = line;
      dated ||= name === 'date';
    }
    if (!dated) text += dateLine();
    if (this.method === 'HEAD' || status === 204 || status === 304) this.#replyFraming = 'none';
    else if (this.#http11) this.#replyFraming = lengthLine && !announced ? 'length' : 'chunks';
    else this.#replyFraming = lengthLine ? 'length' : 'close';
    // HTTP/2 can have trailers beside a length. Here they need chunks, which rule the length out.
    if (this.#replyFraming === 'chunks' && lengthLine) text = text.replace(`\n${lengthLine}`, '\n');
    if (this.#replyFraming === 'chunks') text += `${announced}Transfer-Encoding: chunked\r\n`;
    if (upgrade !== undefined) text += `Upgrade: ${upgrade}\r\nConnection: Upgrade\r\n`;
    // A client that was never invited may send its body or not, so nobody knows where its next request begins.
    // Nor is it worth waiting for the rest of a body that has just timed out.
    const bodyInDoubt = (this.#awaitsInvitation || status === 408) && !this.complete;
    if (this.#replyFraming === 'close' || this.connection.closing || bodyInDoubt) this.keepsAlive = false;
    if (this.keepsAlive && this.connection.proxying) text += KEEP_ALIVE_HINT;
    this.#heldText = text + (this.keepsAlive ? STAYS_OPEN : CLOSES);
    this.#joinBatch();
  }

  write(chunk: Buffer): boolean {
    if (this.#replyFraming === 'none' || chunk.length === 0) return true;
    const { socket } = this.connection;
    const chunked = this.#replyFraming === 'chunks';
    writeFramed(socket, chunked ? this.#heldText + chunkStart(chunk) : this.#heldText, chunk, chunked ? '\r\n' : '');
    this.#heldText = '';
    return hasRoom(socket);
  }

  whenDrained(resume: () => void): void {
    this.#resume = resume;
    this.connection.noteGrowth(STALL_BYTES);
  }

  onDrain(): void {
    const resume = this.#resume;
    this.#resume = undefined;
    resume?.();
  }

  end(last: Buffer | undefined, trailers?: RawHeaders): void {
    const chunk = this.#replyFraming === 'none' || last?.length === 0 ? undefined : last;
    this.replied = true;
    this.#heldChunk = chunk;
    this.#heldEnd = '';
    if (this.#replyFraming === 'chunks') {
      if (chunk) this.#heldText += chunkStart(chunk);
      this.#heldEnd = (chunk ? '\r\n' : '') + lastChunk(trailers);
    }
    this.#joinBatch();
  }

  whenSent(then: () => void): void {
    this.onSent = then;
  }

  cut(): void {
    this.replied = true;
    this.writeHeld();
    this.#host.cut(this.#replyFraming === 'close');
  }

  switchProtocols(headers: RawHeaders): Duplex {
    this.replied = true;
    writeFramed(this.connection.socket, `${statusLine(101, '')}${fieldLines(headers)}\r\n`, undefined, '');
    this.connection.user = tunnelHolding(this);
    return this.#host.detach();
  }

  openTunnel(): ClientTunnel {
    this.replied = true;
    this.connection.socket.write(`${statusLine(200, 'Connection established')}\r\n`);
    this.#host.detach();
    return this.connection.asTunnel(this);
  }

  writeHeld(): void {
    const text = this.#heldText;
    const chunk = this.#heldChunk;
    const end = this.#heldEnd;
    this.#batched = false;
    this.#heldText = '';
    this.#heldChunk = this.#heldEnd = undefined;
    if (this.gone) return;
    if (end === undefined) writeFramed(this.connection.socket, text, undefined, '');
    else this.#host.writeLast(this, text, chunk, end);
  }

  #joinBatch(): void {
    if (!this.#batched) writeWithBatch(this);
    this.#batched = true;
  }
}
