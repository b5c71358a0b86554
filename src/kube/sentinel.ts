import type { Socket } from 'node:net';

/** A connection to the API server that does nothing but show whether connections of its age still work. */
export class Sentinel {
  /** Why it could not be opened. */
  failure: unknown;
  readonly #question: string;
  readonly #closed = new AbortController();
  readonly #socket: Promise<Socket | undefined>;
  #onOutcome: ((answered: boolean) => void) | undefined;

  constructor(server: string, connect: (signal: AbortSignal) => Promise<Socket>) {
    // Go's HTTP server answers this itself, so the API server neither authenticates nor audits it. A proxy's refusal is
    // as good an answer as any.
    this.#question = `OPTIONS * HTTP/1.1\r\nHost: ${new URL(server).host}\r\nUser-Agent: slashgate\r\n\r\n`;
    this.#socket = connect(this.#closed.signal).then(
      (socket) =>
        socket
          .unref()
          .on('data', () => this.#onOutcome?.(true))
          .on('close', () => this.close()),
      (error: unknown) => {
        this.failure = error;
        this.close();
        return undefined;
      },
    );
  }

  get isClosed(): boolean {
    return this.#closed.signal.aborted;
  }

  /** Resolves to true on an answer, and to false once the connection is closed. Silence does not settle it. */
  ask(): Promise<boolean> {
    if (this.isClosed) return Promise.resolve(false);
    void this.#socket.then((socket) => socket?.write(this.#question));
    return new Promise((resolve) => {
      this.#onOutcome = resolve;
    });
  }

  close(): void {
    this.#closed.abort();
    this.#onOutcome?.(false);
    void this.#socket.then((socket) => socket?.destroy());
  }
}
