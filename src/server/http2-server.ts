import { constants, createServer, type Http2Server as NodeServer, type ServerHttp2Session } from 'node:http2';
import { ignoreError } from '../base/errors.js';
import { RateLimit } from '../base/rate-limit.js';
import { Roster } from '../base/roster.js';
import type { RequestHandler } from '../model/client.js';
import { GatewayError, methodNotAllowed } from '../model/errors.js';
import { MAX_FIELDS } from '../wire/headers.js';
import { CONNECTION_WINDOW_BYTES, STREAM_WINDOW } from '../wire/http2-stream.js';
import { SessionWatch } from '../wire/http2-watch.js';
import { type Connection, KEEP_ALIVE_MS, LINGER_MS } from './connection.js';
import { HTTP2_BYTES, headBytes, STALL_BYTES, UNFINISHED_HEAD_BYTES } from './held.js';
import { Http2Client } from './http2-client.js';
import { expectProblem, headOverflowed, methodProblem, type ServerLimits, tooManyFields } from './refusals.js';

/** A client with no open stream loses its connection if it takes longer to give a sign of life. */
const PATIENCE_MS = 10_000;
const LOOK_EVERY_MS = 1000;
/**
 * With HPACK a field takes one byte to send and a microsecond or more to handle, so one read could hold up every other
 * client for a tenth of a second. Fields beyond the usual number in a head are therefore limited by rate.
 */
const USUAL_FIELDS = 256;
const FURTHER_FIELDS_PER_SECOND = 10_000;

export interface Http2Limits extends ServerLimits {
  maxStreams: number;
  resetsPerSecond: number;
}

/**
 * Node has a limit of its own, by default 33 resets a second after the first 1,000. It counts in whole seconds, and
 * also counts resets that come after a reply, so it is set well above the gateway's. Node 20 ignores these options.
 */
function nodeResetLimits({ resetsPerSecond }: Http2Limits): object {
  const streamResetRate = Math.min(Math.max(2 * resetsPerSecond, 33), 2 ** 29);
  return { streamResetRate, streamResetBurst: Math.max(3 * streamResetRate, 1000) };
}

function headProblem(
  { method, host, headers }: Http2Client,
  raw: string[],
  limits: Http2Limits,
): GatewayError | undefined {
  if (raw.reduce((bytes, text) => bytes + text.length, 0) > limits.maxHeaderBytes) return headOverflowed(limits);
  if (raw.length > 2 * MAX_FIELDS) return tooManyFields('headers');
  if (method === 'CONNECT') return methodNotAllowed('CONNECT is not supported; open WebSockets over HTTP/1.1');
  if (headers.host !== undefined && headers.host !== host)
    return new GatewayError('BadRequest', 'Host and :authority differ');
  return methodProblem(method) ?? expectProblem(headers.expect);
}

/** Speaks HTTP/2 on the connections that it is given, and turns each stream into a `Client`. */
export class Http2Server {
  readonly #server: NodeServer;
  readonly #limits: Http2Limits;
  readonly #handler: RequestHandler;

  constructor(limits: Http2Limits, handler: RequestHandler) {
    this.#limits = limits;
    this.#handler = handler;
    // Node only resets a stream whose head is too large, so its limits are set higher than those that get a 431.
    const maxHeadBytes = 2 * limits.maxHeaderBytes;
    this.#server = createServer({
      maxHeaderListPairs: 2 * MAX_FIELDS,
      maxSendHeaderBlockLength: maxHeadBytes,
      maxSessionMemory: 64,
      ...nodeResetLimits(limits),
      // Extended CONNECT is not offered, so browsers open their WebSockets over HTTP/1.1.
      settings: { ...STREAM_WINDOW, maxConcurrentStreams: limits.maxStreams, maxHeaderListSize: maxHeadBytes },
    });
  }

  serve(connection: Connection): void {
    connection.socket.allowHalfOpen = false;
    this.#server.once('session', (session) => this.#onSession(session, connection));
    this.#server.emit('connection', connection.socket);
  }

  #onSession(session: ServerHttp2Session, connection: Connection): void {
    const { headerTimeoutMs, resetsPerSecond } = this.#limits;
    const resets = new RateLimit(resetsPerSecond);
    const furtherFields = new RateLimit(FURTHER_FIELDS_PER_SECOND);
    const retire = (): void => {
      session.close();
      timer = setTimeout(() => connection.socket.destroy(), LINGER_MS).unref();
    };
    // It runs whenever no stream is open. Node's own timeout would be put off by any byte, such as a head that never ends.
    let timer = setTimeout(retire, headerTimeoutMs).unref();
    const clients = new Roster<Http2Client>();
    let lastStreamId = 0;
    connection.user = {
      addHeld(held) {
        held.native += HTTP2_BYTES;
        // A stream has begun that Node has not announced.
        if ((session.state.lastProcStreamID ?? 0) > lastStreamId) held.native += UNFINISHED_HEAD_BYTES;
        if (!connection.streams) for (const client of clients.members) client.addHeld(held);
      },
    };
    connection.onClosing = () => session.close();
    let isEnding = false;
    // Node aborts the process if a session or its socket is destroyed in the middle of a read, so that waits a turn.
    const calmDown = (): void => {
      if (isEnding) return;
      isEnding = true;
      if (!session.destroyed) session.goaway(constants.NGHTTP2_ENHANCE_YOUR_CALM);
      setImmediate(() => {
        session.destroy(new Error('the client asked too much'), constants.NGHTTP2_ENHANCE_YOUR_CALM);
        setImmediate(() => connection.socket.destroy());
      });
    };
    connection.onDrop = calmDown;
    session.on('error', ignoreError).on('close', () => clearTimeout(timer));
    session.once('connect', () => session.destroyed || session.setLocalWindowSize(CONNECTION_WINDOW_BYTES));
    new SessionWatch(session, {
      lookEveryMs: LOOK_EVERY_MS,
      patienceMs: PATIENCE_MS,
      expectsReplies: false,
      onStalled: () => session.close(),
      // Some clients take any GOAWAY for the end of their open streams.
      onSilent: () => connection.busy === 0 && session.close(),
      onLingering: () => connection.socket.writableEnded || connection.windDown(),
      onDead() {
        session.destroy();
        connection.socket.destroy();
      },
    });

    session.on('stream', (stream, headers, flags, raw: string[] = []) => {
      lastStreamId = stream.id ?? lastStreamId;
      connection.noteGrowth(headBytes(raw) + (flags & constants.NGHTTP2_FLAG_END_STREAM ? 0 : STALL_BYTES));
      if (raw.length / 2 > USUAL_FIELDS && !furtherFields.take(raw.length / 2 - USUAL_FIELDS)) calmDown();
      if (isEnding) {
        stream.on('error', ignoreError).destroy();
        return;
      }
      const client = new Http2Client(stream, headers, flags, raw, connection, clients.members);
      clearTimeout(timer);
      connection.busy++;
      clients.add(client);
      stream.on('close', () => {
        clients.delete(client);
        connection.requestEnded();
        if (session.destroyed) return;
        // A reset frees its place at once, so the limit on streams alone would not bound the work that a client can start.
        if ((stream.rstCode || !client.answered) && !client.wasCut && !resets.take(1)) calmDown();
        else if (connection.busy === 0) timer = setTimeout(retire, KEEP_ALIVE_MS).unref();
      });
      // It was reset within the connection's first bytes, before anything listened. What came of its body would look whole.
      if (client.gone) {
        stream.destroy();
        return;
      }
      const problem = headProblem(client, raw, this.#limits);
      if (problem) this.#handler.refuse(client, problem);
      else this.#handler.handle(client);
    });
  }
}
