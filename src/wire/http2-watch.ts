import type { Http2Session } from 'node:http2';
import { hasLostPeer } from './reset.js';

// After a protocol error, Node before 26 writes a GOAWAY and then neither reads nor writes, without any event. A stream
// around the socket would see that frame, but doubles the cost of a download. So the socket's counters are watched instead.

const SETTINGS_BYTES = 9;
const GOAWAY_BYTES = 17;
/** Node ends a session that has ten. */
const MAX_UNANSWERED = 3;

export interface WatchOptions {
  /** A dead session is found within three looks, and one that could write nothing for two counts as stalled. */
  lookEveryMs: number;
  /** How long the peer may send nothing at all, once it has been asked for a sign of life. */
  patienceMs: number;
  /** The peer should answer what is written, as a backend does. A client may take a long reply in silence. */
  expectsReplies: boolean;
  /** Nothing will ever pass again. The owner must destroy the session. */
  onDead(reason: string): void;
  /** The peer reads, but has not answered in time. It has not been sent GOAWAY. */
  onSilent(): void;
  /** The peer does not read. It has been sent GOAWAY, and its open streams may still finish. */
  onStalled(): void;
  /** The session has been destroyed, and its socket is still open. */
  onLingering?(): void;
}

/**
 * Finds out whether a session still works, each time that its traffic stops. It asks with an empty SETTINGS frame,
 * which every peer must acknowledge. PINGs would do too, but gRPC servers hang up after a few.
 */
export class SessionWatch {
  readonly #session: Http2Session;
  readonly #options: WatchOptions;
  readonly #timer: NodeJS.Timeout;
  #bytesRead = 0;
  #bytesWritten = 0;
  /** What `bytesWritten` will be if the last question stays the last thing written. Anything later may be a GOAWAY. */
  #checkedUpTo = 0;
  #justAsked = false;
  #unanswered = 0;
  #silentMs = 0;

  /** It stops by itself when the session is destroyed. */
  constructor(session: Http2Session, options: WatchOptions) {
    this.#session = session;
    this.#options = options;
    this.#timer = setInterval(() => this.#look(), options.lookEveryMs).unref();
    session.once('close', () => clearInterval(this.#timer));
  }

  #look(): void {
    if (this.#session.destroyed) {
      clearInterval(this.#timer);
      this.#options.onLingering?.();
      return;
    }
    const { lookEveryMs, patienceMs, expectsReplies } = this.#options;
    const { bytesRead, bytesWritten } = this.#session.socket;
    const heard = bytesRead !== this.#bytesRead;
    const wrote = bytesWritten !== this.#bytesWritten;
    const questionIsStuck = this.#justAsked && !wrote;
    const wasPatient = this.#silentMs < patienceMs;
    this.#bytesRead = bytesRead;
    this.#bytesWritten = bytesWritten;
    this.#justAsked = false;
    this.#silentMs = this.#unanswered > 0 && !heard ? this.#silentMs + lookEveryMs : 0;

    const replyIsLate = expectsReplies && !heard && this.#unanswered === 0;
    // Over TLS, Node before 26 loses the error of a write that meets a reset, and may then stop reading too.
    if (this.#unanswered > 0 && hasLostPeer(this.#session.socket)) this.#options.onDead('it reset the connection');
    else if (questionIsStuck) this.#giveUp();
    else if (wasPatient && this.#silentMs >= patienceMs) this.#onSilence();
    else if (bytesWritten > this.#checkedUpTo && (!wrote || replyIsLate)) this.#ask();
  }

  /** It may be this end that has stopped reading. One more question shows that, by getting stuck. */
  #onSilence(): void {
    this.#ask();
    this.#options.onSilent();
  }

  #ask(): void {
    if (this.#unanswered === MAX_UNANSWERED) {
      this.#giveUp();
      return;
    }
    this.#unanswered++;
    this.#justAsked = true;
    this.#checkedUpTo = this.#bytesWritten + SETTINGS_BYTES;
    this.#session.settings({}, () => this.#unanswered--);
  }

  /** A slow reader looks just like a dead session, but for one thing: a dead session does not queue another GOAWAY. */
  #giveUp(): void {
    const session = this.#session;
    const queued = session.state.outboundQueueSize;
    this.#checkedUpTo = this.#bytesWritten + GOAWAY_BYTES;
    session.goaway();
    if (session.state.outboundQueueSize === queued) this.#options.onDead('it broke the HTTP/2 protocol');
    else this.#options.onStalled();
  }
}
