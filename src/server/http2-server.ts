import { constants, createServer, type Http2Server as NodeServer, type ServerHttp2Session } from 'node:http2';
import { ignoreError } from '../base/errors.js';
import { RateLimit } from '../base/rate-limit.js';
import type { RequestHandler } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { CONNECTION_WINDOW_BYTES, MAX_HEADER_PAIRS, STREAM_WINDOW } from '../wire/http2-stream.js';
import { SessionWatch } from '../wire/http2-watch.js';
import { type Connection, KEEP_ALIVE_MS, LINGER_MS } from './connection.js';
import { Http2Client } from './http2-client.js';
import { headOverflowed, type ServerLimits } from './limits.js';
import { expectProblem, methodProblem } from './unservable.js';

/** A client with no open stream loses its connection if it takes longer to give a sign of life. */
const PATIENCE_MS = 10_000;
const LOOK_EVERY_MS = 1000;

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
  if (method === 'CONNECT')
    return new GatewayError('MethodNotAllowed', 'CONNECT is not supported; open WebSockets over HTTP/1.1');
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
    // Node only resets a stream whose head is too large, so its limit is set higher than the one that gets a 431.
    const headBytes = 2 * limits.maxHeaderBytes;
    this.#server = createServer({
      maxHeaderListPairs: MAX_HEADER_PAIRS,
      maxSendHeaderBlockLength: headBytes,
      maxSessionMemory: 64,
      ...nodeResetLimits(limits),
      // Extended CONNECT is not offered, so browsers open their WebSockets over HTTP/1.1.
      settings: { ...STREAM_WINDOW, maxConcurrentStreams: limits.maxStreams, maxHeaderListSize: headBytes },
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
    const retire = (): void => {
      session.close();
      timer = setTimeout(() => connection.socket.destroy(), LINGER_MS).unref();
    };
    // It runs whenever no stream is open. Node's own timeout would be put off by any byte, such as a head that never ends.
    let timer = setTimeout(retire, headerTimeoutMs).unref();
    connection.onClosing = () => session.close();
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
      const client = new Http2Client(stream, headers, flags, raw, connection);
      clearTimeout(timer);
      connection.busy++;
      stream.on('close', () => {
        connection.requestEnded();
        if (session.destroyed) return;
        // A reset frees its place at once, so the limit on streams alone would not bound the work that a client can start.
        if ((stream.rstCode || !client.answered) && !client.wasCut && !resets.take(1))
          session.destroy(new Error('too many resets'), constants.NGHTTP2_ENHANCE_YOUR_CALM);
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
