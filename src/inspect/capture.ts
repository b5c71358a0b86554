// Follows one request that is captured. It only listens, and copies what it keeps.
import type { Readable } from 'node:stream';
import { isLoopback } from '../base/address.js';
import { rememberLast } from '../base/caches.js';
import { plainName } from '../model/own-headers.js';
import type { Scheme } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import type { BackendRequest } from '../model/transport.js';
import type { RequestCapture, RequestContext } from '../proxy/context.js';
import { TunnelLog } from '../proxy/tunnel.js';
import type { RawHeaders } from '../wire/headers.js';
import { Secrets } from './masking.js';

const MAX_BODY_BYTES = 64 * 1024;
const SMALL_BODY_BYTES = 4 * 1024;
/** Each piece is an object, so a body that comes byte by byte is joined now and then. */
const MAX_PIECES = 32;
const isThisMachine = rememberLast(isLoopback);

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
  /** It came from this machine with no proxy between, so its `Host` need not be a name that leads here. */
  isDirect: boolean;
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
  /** The last of it is only for the start of each body, so that long streams do not leave a small request nothing. */
  reserve: number;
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
    const { bytes, reserve } = this.#room;
    const allowed = Math.max(0, bytes - reserve, Math.min(bytes, SMALL_BODY_BYTES - this.#keptBytes));
    const length = hasGap ? 0 : Math.min(chunk.length, MAX_BODY_BYTES - this.#keptBytes, allowed);
    this.bytes += chunk.length;
    if (length === 0) return;
    this.#room.bytes -= length;
    this.#keptBytes += length;
    if (this.#pieces.push(chunk.toString('latin1', 0, length)) > MAX_PIECES) this.#pieces = [this.#pieces.join('')];
  }

  release(): void {
    this.#room.bytes += this.#keptBytes;
  }

  stored(ended: boolean): StoredBody {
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
  #settings: Settings;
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
    // The service may have been changed, or added, while the request waited for an endpoint.
    if (!this.#sent) this.#settings = this.#context.destination?.owner.settings ?? this.#settings;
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
    if (this.#onUpload) {
      const body = this.#context.client.body as Readable;
      // A request that reached no backend has a body that nobody read. What has arrived of it would now be dropped.
      if (body.readableLength > 0) body.read();
      body.off('data', this.#onUpload);
    }
    this.#requestBody?.release();
    this.#replyBody.release();
    return this.soFar(complete);
  }

  soFar(complete = false): StoredCapture {
    const secrets = new Secrets();
    const heads = JSON.stringify(this.#heads(secrets));
    const replyBody = this.#replyBody.stored(complete);
    const masked = secrets.maskEchoes(replyBody.start);
    // An edited string is made of slices, which would keep the original alive.
    if (masked !== replyBody.start) replyBody.start = Buffer.from(masked, 'latin1').toString('latin1');
    return {
      heads,
      requestBody: this.#requestBody?.stored(this.#isUploaded(this.#requestBody)),
      replyBody: replyBody.bytes > 0 ? replyBody : undefined,
      tunnel: this.#tunnel,
    };
  }

  #isUploaded({ bytes }: BodyCopy): boolean {
    const { body, length } = this.#context.client;
    if (Buffer.isBuffer(body)) return true;
    return length === undefined ? (body as Readable).readableEnded : bytes === Number(length);
  }

  #heads(secrets: Secrets): StoredHeads {
    const { client, origin, hostname, progress, url } = this.#context;
    const [sent, headers, trailers] = [this.#sent, this.#headers, this.#trailers];
    const [{ urlScheme }, { tunnelTo }] = [client, client.connection];
    const target = secrets.maskUrl(client.url);
    const path = hostname || (url === client.url && !origin?.base) ? target : origin?.base + secrets.maskUrl(url);
    const ofReply = (fields: RawHeaders): RawHeaders =>
      secrets.maskHeaders(fields).map((text, i) => (i % 2 === 0 ? text : secrets.maskEchoes(text)));
    return {
      url: `${origin?.scheme}://${origin?.host || 'localhost'}${path}`,
      host: client.host,
      target,
      http2: client.http2,
      secure: client.secure,
      isMounted: client.mounted !== undefined,
      isUpgrade: client.upgrade !== undefined,
      isDirect: isThisMachine(client.address) && !origin?.trusted && origin?.host === client.host,
      forwarded: hostname && (urlScheme ?? tunnelTo) ? { urlScheme, tunnelTo } : undefined,
      headers: secrets.maskHeaders(client.rawHeaders, secretNames(this.#settings, false)),
      backendRequest: sent && {
        target: secrets.maskUrl(sent.target),
        headers: [
          'Host',
          sent.host,
          ...secrets.maskHeaders(sent.headers, secretNames(this.#settings, true)),
          ...framingOf(sent),
        ],
      },
      backendReply: progress?.replyStatus
        ? { status: progress.replyStatus, headers: ofReply(progress.replyHeaders ?? []) }
        : undefined,
      reply: headers && { status: this.#status, headers: ofReply(headers), trailers: trailers && ofReply(trailers) },
    };
  }
}

/** The headers that the transport adds, as far as they do not depend on its protocol. */
function framingOf({ length, upgrade }: BackendRequest): RawHeaders {
  if (upgrade !== undefined) return ['Connection', 'Upgrade', 'Upgrade', upgrade];
  return length === undefined ? [] : ['Content-Length', length];
}
