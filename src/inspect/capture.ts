// Follows one request that is captured. It only listens, and copies what it keeps.
import type { Readable } from 'node:stream';
import { plainName } from '../model/own-headers.js';
import type { Scheme } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import type { BackendRequest } from '../model/transport.js';
import type { RequestCapture, RequestContext } from '../proxy/context.js';
import { TunnelLog } from '../proxy/tunnel.js';
import type { RawHeaders } from '../wire/headers.js';
import { maskHeaders, maskUrls } from './masking.js';

export const MAX_BODY_BYTES = 64 * 1024;
/** Each piece is an object, so a body that comes byte by byte is joined now and then. */
const MAX_PIECES = 32;

/** What is kept of a body. */
export interface StoredBody {
  /** One character for each byte. */
  start: string;
  bytes: number;
  /** Its last byte has passed. */
  ended: boolean;
}

/** How a client asked a forward proxy for a service: with a whole URL, or inside a tunnel. */
export interface Forwarded {
  urlScheme: Scheme | undefined;
  tunnelTo: string | undefined;
}

/** With every credential masked. */
export interface StoredHeads {
  url: string;
  /** `Host`, and the path with its query, as they arrived. */
  host: string;
  target: string;
  http2: boolean;
  secure: boolean;
  isMounted: boolean;
  isUpgrade: boolean;
  forwarded: Forwarded | undefined;
  headers: RawHeaders;
  backendRequest: { target: string; headers: RawHeaders } | undefined;
  backendReply: { status: number; headers: RawHeaders } | undefined;
  reply: { status: number; headers: RawHeaders; trailers: RawHeaders | undefined } | undefined;
}

export interface StoredCapture {
  /** `StoredHeads` as JSON: one string is small, has a known size, and keeps no other alive. */
  heads: string;
  requestBody: StoredBody | undefined;
  replyBody: StoredBody | undefined;
  tunnel: TunnelLog | undefined;
}

/** How much more the requests in flight may keep of their bodies. */
export interface Room {
  bytes: number;
}

class BodyCopy {
  bytes = 0;
  #pieces: string[] = [];
  #keptBytes = 0;
  readonly #room: Room;

  constructor(room: Room) {
    this.#room = room;
  }

  add(chunk: Buffer): void {
    const hasGap = this.#keptBytes < this.bytes;
    const length = hasGap ? 0 : Math.min(chunk.length, MAX_BODY_BYTES - this.#keptBytes, this.#room.bytes);
    this.bytes += chunk.length;
    if (length === 0) return;
    this.#room.bytes -= length;
    this.#keptBytes += length;
    if (this.#pieces.push(chunk.toString('latin1', 0, length)) > MAX_PIECES) this.#pieces = [this.#pieces.join('')];
  }

  finish(ended: boolean): StoredBody {
    this.#room.bytes += this.#keptBytes;
    return { start: this.#pieces.join(''), bytes: this.bytes, ended };
  }
}

/** The headers that `forward-headers` names are an app's login, and the values of `request-headers` are the operator's. */
function secretNames(settings: Settings, isSent: boolean): string[] | undefined {
  const logins = settings['forward-headers']?.map(plainName);
  const edited = isSent ? settings['request-headers']?.replaced : undefined;
  return edited ? [...edited, ...(logins ?? [])] : logins;
}

export class Capturing implements RequestCapture {
  readonly #context: RequestContext;
  readonly #settings: Settings;
  readonly #requestBody: BodyCopy | undefined;
  readonly #replyBody: BodyCopy;
  #onUpload: ((chunk: Buffer) => void) | undefined;
  #sent: BackendRequest | undefined;
  #status = 0;
  #headers: RawHeaders | undefined;
  #trailers: RawHeaders | undefined;
  #tunnel: TunnelLog | undefined;

  constructor(context: RequestContext, settings: Settings, room: Room) {
    const { body } = context.client;
    this.#context = context;
    this.#settings = settings;
    this.#replyBody = new BodyCopy(room);
    if (body === undefined) return;
    const copy = new BodyCopy(room);
    this.#requestBody = copy;
    if (Buffer.isBuffer(body)) {
      copy.add(body);
      return;
    }
    this.#onUpload = (chunk) => copy.add(chunk);
    // Unlike `on`, this does not set the stream flowing, so the backend's pace still decides when it is read.
    body.prependListener('data', this.#onUpload);
  }

  onAttempt(request: BackendRequest): void {
    this.#sent = request;
  }

  onHead(status: number, headers: RawHeaders): void {
    this.#status = status;
    this.#headers = headers;
  }

  onData(chunk: Buffer | undefined, trailers?: RawHeaders): void {
    if (chunk) this.#replyBody.add(chunk);
    this.#trailers = trailers;
  }

  onTunnel(status: number, headers: RawHeaders): TunnelLog {
    this.onHead(status, headers);
    this.#tunnel = new TunnelLog();
    return this.#tunnel;
  }

  finish(complete: boolean): StoredCapture {
    const replyBody = this.#replyBody.finish(complete);
    return {
      heads: JSON.stringify(this.#heads()),
      requestBody: this.#requestBody?.finish(this.#stopListening(this.#requestBody)),
      replyBody: replyBody.bytes > 0 ? replyBody : undefined,
      tunnel: this.#tunnel,
    };
  }

  /** Returns whether the request's body has all been seen. */
  #stopListening(copy: BodyCopy): boolean {
    if (!this.#onUpload) return true;
    const { client } = this.#context;
    const body = client.body as Readable;
    // A request that reached no backend has a body that nobody read. What has arrived of it would now be dropped.
    if (body.readableLength > 0) body.read();
    body.off('data', this.#onUpload);
    return client.length === undefined ? body.readableEnded : copy.bytes === Number(client.length);
  }

  #heads(): StoredHeads {
    const { client, origin, hostname, progress, url } = this.#context;
    const [sent, headers, trailers] = [this.#sent, this.#headers, this.#trailers];
    const [{ urlScheme }, { tunnelTo }] = [client, client.connection];
    const target = maskUrls(client.url);
    const path = hostname || (url === client.url && !origin?.base) ? target : origin?.base + maskUrls(url);
    return {
      url: `${origin?.scheme}://${origin?.host}${path}`,
      host: client.host,
      target,
      http2: client.http2,
      secure: client.secure,
      isMounted: client.mounted !== undefined,
      isUpgrade: client.upgrade !== undefined,
      forwarded: hostname && (urlScheme ?? tunnelTo) ? { urlScheme, tunnelTo } : undefined,
      headers: maskHeaders(client.rawHeaders, secretNames(this.#settings, false)),
      backendRequest: sent && {
        target: maskUrls(sent.target),
        headers: [
          'Host',
          sent.host,
          ...maskHeaders(sent.headers, secretNames(this.#settings, true)),
          ...framingOf(sent),
        ],
      },
      backendReply: progress?.replyStatus
        ? { status: progress.replyStatus, headers: maskHeaders(progress.replyHeaders ?? []) }
        : undefined,
      reply: headers && {
        status: this.#status,
        headers: maskHeaders(headers),
        trailers: trailers && maskHeaders(trailers),
      },
    };
  }
}

/** The headers that the transport adds, as far as they do not depend on its protocol. */
function framingOf({ length, upgrade }: BackendRequest): RawHeaders {
  if (upgrade !== undefined) return ['Connection', 'Upgrade', 'Upgrade', upgrade];
  return length === undefined ? [] : ['Content-Length', length];
}
