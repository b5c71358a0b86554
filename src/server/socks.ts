// The server's side of SOCKS5: https://www.rfc-editor.org/rfc/rfc1928. The pipeline sees its request as a `CONNECT`.
import { joinHostPort } from '../base/address.js';
import type { Client, ClientListener, ClientTunnel, ReplyHead, RequestHandler } from '../model/client.js';
import type { RawHeaders } from '../wire/headers.js';
import { type Connection, closeLingering } from './connection.js';
import { type ServerLimits, tunnelTargetProblem } from './refusals.js';

export const SOCKS_VERSION = 5;
const [NO_LOGIN, NO_METHOD_FITS] = [0, 0xff];
const CONNECT = 1;
const [IPV4, NAME, IPV6] = [1, 3, 4];
const [GRANTED, FAILED, UNKNOWN_COMMAND, UNKNOWN_ADDRESS_TYPE] = [0, 1, 7, 8];
/** "Not allowed", "host unreachable", "connection refused" and "TTL expired". */
const CODE_BY_STATUS: Record<number, number> = { 403: 2, 404: 4, 503: 5, 504: 6 };

/** The proxy has no address of its own toward the pod, so it names 0.0.0.0:0. */
function reply(code: number): Buffer {
  return Buffer.from([SOCKS_VERSION, code, 0, IPV4, 0, 0, 0, 0, 0, 0]);
}

function hostIn(type: number | undefined, address: Buffer): string {
  if (type === NAME) return address.toString('latin1', 1);
  return type === IPV4 ? address.join('.') : address.toString('hex').replace(/.{4}(?=.)/g, '$&:');
}

/** The adapter for a SOCKS request. Of a refusal, only the status gets across. */
class SocksClient implements Client {
  readonly method = 'CONNECT';
  readonly url = '/';
  readonly headers = {};
  readonly rawHeaders: RawHeaders = [];
  readonly address: string;
  readonly secure = false;
  readonly http2 = false;
  readonly upgrade = undefined;
  readonly body = undefined;
  readonly length = undefined;
  listener: ClientListener | undefined;

  constructor(
    readonly connection: Connection,
    readonly host: string,
  ) {
    this.address = connection.address;
    connection.busy++;
    connection.socket.on('close', this.#onClose);
  }

  readonly #onClose = (): void => this.listener?.onClientGone();

  get gone(): boolean {
    return this.connection.socket.destroyed;
  }

  markProxied(): void {
    this.connection.proxying = true;
  }

  openTunnel(): ClientTunnel {
    this.connection.socket.off('close', this.#onClose).write(reply(GRANTED));
    return this.connection.asTunnel(this);
  }

  sendHead({ status }: ReplyHead): void {
    this.connection.socket.write(reply(CODE_BY_STATUS[status] ?? FAILED));
  }

  end(): void {
    this.connection.requestEnded();
    closeLingering(this.connection.socket);
  }

  whenSent(then: () => void): void {
    this.connection.whenClosed(then);
  }

  cut(): void {
    this.connection.drop();
  }

  // The rest is for bodies, which neither side has.
  readonly trailers = (): RawHeaders => [];
  readonly write = (): boolean => true;
  inviteBody(): void {}
  sendInterim(): void {}
  whenDrained(): void {}
}

/** Reads the handshake from a paused socket, within the time that a request's head has. */
export function serveSocks(connection: Connection, handler: RequestHandler, limits: ServerLimits): void {
  const { socket } = connection;
  const timer = setTimeout(giveUp, limits.headerTimeoutMs);
  let unread = Buffer.alloc(0);
  let isGreeted = false;

  function stop(): void {
    clearTimeout(timer);
    connection.onClosing = undefined;
    socket.pause().off('data', onData).off('end', giveUp).off('close', stop);
  }

  function giveUp(): void {
    socket.destroy();
  }

  function refuse(answer: Buffer): void {
    stop();
    socket.write(answer);
    closeLingering(socket);
  }

  function readGreeting(): void {
    const end = 2 + (unread[1] ?? 0);
    if (unread.length < end) return;
    isGreeted = unread.subarray(2, end).includes(NO_LOGIN);
    unread = unread.subarray(end);
    if (isGreeted) socket.write(Buffer.from([SOCKS_VERSION, NO_LOGIN]));
    else refuse(Buffer.from([SOCKS_VERSION, NO_METHOD_FITS]));
  }

  function readRequest(): void {
    const [version, command, , type = 0, nameLength = 0] = unread;
    const addressBytes = { [IPV4]: 4, [NAME]: 1 + nameLength, [IPV6]: 16 }[type];
    if (version !== SOCKS_VERSION) refuse(reply(FAILED));
    else if (command !== CONNECT) refuse(reply(UNKNOWN_COMMAND));
    else if (!addressBytes) refuse(reply(UNKNOWN_ADDRESS_TYPE));
    else if (unread.length >= 4 + addressBytes + 2) start(type, 4 + addressBytes);
  }

  function start(type: number, portAt: number): void {
    const target = joinHostPort(hostIn(type, unread.subarray(4, portAt)), unread.readUInt16BE(portAt));
    stop();
    socket.unshift(unread.subarray(portAt + 2));
    const [client, problem] = [new SocksClient(connection, target), tunnelTargetProblem(target)];
    if (problem) handler.refuse(client, problem);
    else handler.handle(client);
  }

  function onData(chunk: Buffer): void {
    unread = Buffer.concat([unread, chunk]);
    if (!isGreeted) readGreeting();
    if (isGreeted && unread.length >= 4) readRequest();
  }

  connection.onClosing = giveUp;
  socket.on('data', onData).on('end', giveUp).on('close', stop).resume();
}
