import type { BackendRequest, Network, Peer } from '../model/transport.js';
import type { RawHeaders } from '../wire/headers.js';

/** As much as the kubelet reads. */
const MAX_BODY_BYTES = 10 * 1024;

export interface Reply {
  status: number;
  headers: RawHeaders;
  body: Buffer;
  trailers: RawHeaders;
}

export interface FetchOptions {
  network: Network;
  signal: AbortSignal;
  onSent?: () => void;
  onHead?: (reply: Reply) => void;
  /** Reads the body to its end, however long, and keeps none of it. */
  dropsBody?: boolean;
}

/** One request on a connection of its own, which is closed after the reply or its first 10 KiB. */
export function fetchReply(
  peer: Peer,
  request: BackendRequest,
  { network, signal, onSent, onHead, dropsBody }: FetchOptions,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const reply: Reply = { status: 0, headers: [], body: Buffer.alloc(0), trailers: [] };
    const transport = network.open(peer, 'once');
    const settle = (error?: unknown): void => {
      signal.removeEventListener('abort', onAbort);
      call.abort();
      transport.close();
      if (error === undefined) resolve(reply);
      else reject(error);
    };
    const onAbort = (): void => settle(signal.reason);
    const call = transport.send(
      request,
      {
        onSent: () => onSent?.(),
        onUploaded() {},
        onInterim() {},
        onUpgrade(_, socket) {
          socket.destroy();
          settle(new Error('it switched protocols without being asked to'));
        },
        onHead(status, _, headers) {
          Object.assign(reply, { status, headers });
          onHead?.(reply);
        },
        onData(chunk) {
          if (!dropsBody) reply.body = Buffer.concat([reply.body, chunk]);
          if (reply.body.length >= MAX_BODY_BYTES) settle();
          return true;
        },
        onEnd(chunk, trailers = []) {
          Object.assign(reply, { trailers, body: chunk ? Buffer.concat([reply.body, chunk]) : reply.body });
          settle();
        },
        onError: (_, cause) => settle(cause),
      },
      true,
    );
    signal.addEventListener('abort', onAbort);
  });
}
