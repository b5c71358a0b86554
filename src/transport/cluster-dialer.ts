import { once } from 'node:events';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import type { ClusterStreams, Via } from '../model/cluster-link.js';
import type { Dialer, Peer } from '../model/transport.js';
import { notConnectedInTime } from './reply-limits.js';
import { destroyOnError } from './socket-dialer.js';
import { tlsSettings } from './tls-settings.js';

/** A port-forward closes once it has been read to its end. That would take a TLS socket along, with what is unread there. */
function outlasting(forward: Duplex): Duplex {
  const stream = new Duplex({
    autoDestroy: false,
    read: () => forward.resume(),
    // The reading side tells how it ended.
    write: (chunk, _, written) => forward.write(chunk, () => written()),
    final: (done) => forward.end(() => done()),
    destroy: (error, done) => {
      forward.destroy();
      done(error);
    },
  });
  forward.on('data', (chunk) => stream.push(chunk) || forward.pause());
  forward.on('end', () => stream.push(null)).on('error', (error) => stream.destroy(error));
  return stream;
}

/** Opens connections to an API server, and through it to pods. A peer without `via` is left to `direct`. */
export class ClusterDialer implements Dialer {
  readonly #direct: Dialer;
  readonly #streams: ClusterStreams;
  readonly #timeoutMs: number;

  constructor(direct: Dialer, streams: ClusterStreams, timeoutMs: number) {
    this.#direct = direct;
    this.#streams = streams;
    this.#timeoutMs = timeoutMs;
  }

  dial(peer: Peer, done: (result: Duplex | Error) => void): () => void {
    if (!peer.via) return this.#direct.dial(peer, done);
    const stopper = new AbortController();
    const { signal } = stopper;
    this.#open(peer, peer.via, signal).then(
      (stream) => (signal.aborted ? stream.destroy() : done(stream.on('error', destroyOnError))),
      (error) => signal.aborted || done(error),
    );
    return () => stopper.abort();
  }

  async #open(peer: Peer, via: Via, signal: AbortSignal): Promise<Duplex> {
    const attempt = { timeoutMs: peer.connectTimeoutMs ?? this.#timeoutMs, signal };
    if (via === 'apiserver') return this.#streams.toApiServer(attempt);
    const settings = peer.tls && tlsSettings(peer, peer.tls);
    const socket = await this.#streams.toPod(via, peer.port, attempt);
    if (!settings) return socket;
    const secured = tls.connect({ ...settings, socket: outlasting(socket) }).on('error', destroyOnError);
    const timer = setTimeout(
      () => secured.destroy(notConnectedInTime('TLS handshake', peer, this.#timeoutMs)),
      attempt.timeoutMs,
    );
    try {
      await once(secured, 'secureConnect', { signal });
      return secured;
    } catch (error) {
      secured.destroy();
      throw socket.errored ?? error;
    } finally {
      clearTimeout(timer);
    }
  }
}
