// Estimates of the memory that a connection or a request holds. `bench/memory.js` measures what they stand for.
import type { Readable } from 'node:stream';
import type { Client } from '../model/client.js';
import type { RawHeaders } from '../wire/headers.js';
import { gatheredBytes } from '../wire/http2-backlog.js';

const KiB = 1024;
export const CONNECTION_BYTES = 3 * KiB;
export const TLS_BYTES = 48 * KiB;
export const HTTP2_BYTES = 64 * KiB;
/** OpenSSL sets aside as much as a ClientHello says it has, before any of that has come. */
export const HANDSHAKE_BYTES = 128 * KiB;
/** What Node may have gathered of an HTTP/2 head that has not ended. */
export const UNFINISHED_HEAD_BYTES = 448 * KiB;
export const REQUEST_BYTES = 8 * KiB;
const TUNNEL_BYTES = 2 * KiB;
/** What waits in the gateway once a reader takes no more: one large read, or an HTTP/2 window. */
export const STALL_BYTES = 256 * KiB;
/** One read of a client's socket. */
export const READ_BYTES = 64 * KiB;
/** Two strings, and their places in each list that they are copied to. */
const FIELD_BYTES = 160;
/** Node's HTTP/2 keeps each of the two outside the heap as well. */
export const HTTP2_FIELD_BYTES = 320;

/** A sum of bytes, by where they are. */
export class Held {
  /** In V8's heap, which has a limit of its own. */
  heap = 0;
  /** The state of TLS and HTTP/2. */
  native = 0;
  /** Data that waits for a reader. */
  queued = 0;
}

/** Something that holds memory for a client, and can be made to let go of it. */
export interface Holder {
  /** Those of one client are weighed together. */
  readonly client: string;
  /** It is a proxy's connection, whose streams are holders of their own. It is not dropped while it has any. */
  readonly carriesOthers?: boolean;
  addHeld(held: Held): void;
  drop(): void;
}

export type Measure = (held: Held) => number;

export const inHeap: Measure = ({ heap }) => heap;
export const inAll: Measure = ({ heap, native, queued }) => heap + native + queued;
export const inQueues: Measure = ({ queued }) => queued;

export function weigh(holder: Holder, measure: Measure): number {
  const held = new Held();
  holder.addHeld(held);
  return measure(held);
}

interface Weighed {
  holder: Holder;
  bytes: number;
  /** What its client holds, once those before it are gone. */
  clientBytes: number;
}

/** In the order that they are to go: always the heaviest one of whichever client then holds the most. */
export function heaviestFirst(holders: Iterable<Holder>, measure: Measure): Weighed[] {
  const all = Array.from(holders, (holder) => ({ holder, bytes: weigh(holder, measure), clientBytes: 0 }));
  const weighed = all.filter(({ holder, bytes }) => bytes > 0 && !holder.carriesOthers);
  const sums = new Map<string, number>();
  for (const entry of weighed.sort((a, b) => a.bytes - b.bytes)) {
    const { client } = entry.holder;
    entry.clientBytes = (sums.get(client) ?? 0) + entry.bytes;
    sums.set(client, entry.clientBytes);
  }
  return weighed.sort((a, b) => b.clientBytes - a.clientBytes);
}

/** A head is kept as it came, and again as it is sent on. */
export function headBytes(fields: RawHeaders): number {
  let bytes = (FIELD_BYTES * fields.length) / 2;
  for (const text of fields) bytes += 2 * text.length;
  return bytes;
}

/** `bytes` are queued to be written. If that has stalled the backend, more waits on its side. */
export function addUnsent(held: Held, bytes: number, isStalled: boolean): void {
  held.queued += isStalled ? Math.max(bytes, STALL_BYTES) + READ_BYTES : bytes;
}

function uploadBytes(body: Readable | Buffer | undefined): number {
  if (body === undefined || Buffer.isBuffer(body)) return body?.length ?? 0;
  const waiting = body.readableLength + gatheredBytes(body);
  // A body waits only when the backend's connection has a queue of its own.
  return waiting > 0 ? waiting + READ_BYTES : 0;
}

/** All of a request but the part of its reply that is not yet sent. */
export function addRequest(held: Held, client: Client): void {
  const { url, rawHeaders, body, listener } = client;
  if (body !== undefined) held.heap += headBytes(client.trailers());
  held.heap += REQUEST_BYTES + 4 * url.length + headBytes(rawHeaders) + headBytes(listener?.replyHeaders ?? []);
  held.native += listener?.backendBytes ?? 0;
  held.queued += uploadBytes(body);
}

/** What the tunnel that this request opens holds beside its client's connection. */
export function tunnelHolding({ url, rawHeaders, listener }: Client): Pick<Holder, 'addHeld'> {
  // It keeps its user's token and route to check them again, and those are slices of the head's text.
  const heapBytes = rawHeaders.reduce((bytes, text) => bytes + text.length, TUNNEL_BYTES + url.length);
  const nativeBytes = listener?.backendBytes ?? 0;
  return {
    addHeld(held) {
      held.heap += heapBytes;
      held.native += nativeBytes;
    },
  };
}
