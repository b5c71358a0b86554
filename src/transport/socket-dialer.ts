import { type LookupAddress, lookup } from 'node:dns';
import { isIP, type LookupFunction, Socket } from 'node:net';
import { networkInterfaces } from 'node:os';
import { resolve } from 'node:path';
import type { Duplex } from 'node:stream';
import tls from 'node:tls';
import {
  type HostPort,
  isLoopback,
  isSocket,
  isUnspecified,
  joinHostPort,
  Networks,
  socketPathOf,
  TCP_KEEP_ALIVE_MS,
} from '../base/address.js';
import type { Dialer, Peer } from '../model/transport.js';
import { noteCarrier } from '../wire/reset.js';
import { asPlainStream, BackendSocket } from './backend-socket.js';
import { notConnectedInTime } from './reply-limits.js';
import { tlsSettings } from './tls-settings.js';

const BOTH_LOOPBACKS: LookupAddress[] = [
  { address: '127.0.0.1', family: 4 },
  { address: '::1', family: 6 },
];

/** Node tries several addresses in turn only for a name, so this one stands for a peer's `host` and `otherHosts`. */
const SEVERAL_HOSTS = 'several.invalid';

/** An error must never go unhandled, and after a TLS alert Node would leave the socket open. */
export function destroyOnError(this: Duplex): void {
  this.destroy();
}

function isLocal(address: string): boolean {
  if (isLoopback(address)) return true;
  const own = Object.values(networkInterfaces()).flatMap((entries) => entries?.map((entry) => entry.address) ?? []);
  return new Networks(own).has(address);
}

function reaches(listener: HostPort, address: string, port: number): boolean {
  // Only a Unix socket has no port.
  if (isSocket(address)) return listener.port === 0 && resolve(listener.host) === resolve(socketPathOf(address));
  if (listener.port !== port) return false;
  // The kernel sends a connection for 0.0.0.0 or :: to loopback.
  if (isUnspecified(address)) return isUnspecified(listener.host) || isLoopback(listener.host);
  return isUnspecified(listener.host) ? isLocal(address) : new Networks([listener.host]).has(address);
}

/** Opens TCP, Unix and TLS connections within a time limit, and never to the gateway itself. */
export class SocketDialer implements Dialer {
  /** The gateway's own listeners. A request sent there would loop, or reach the admin routes. */
  ownListeners: readonly HostPort[] = [];

  readonly #timeoutMs: number;

  constructor(timeoutMs: number) {
    this.#timeoutMs = timeoutMs;
  }

  dial(peer: Peer, done: (result: Duplex | Error) => void): () => void {
    // Node's HTTP/2 reads and writes a socket's descriptor itself.
    const tcp = peer.http2 ? new Socket() : new BackendSocket();
    let stream: Socket = tcp;
    let settled = false;
    const giveUp = (): void => {
      if (settled) return;
      settled = true;
      clearTimeout(timer);
      stream.destroy();
      tcp.destroy();
    };
    const fail = (error: Error): void => {
      if (settled) return;
      giveUp();
      done(error);
    };
    const succeed = (): void => {
      settled = true;
      clearTimeout(timer);
      tcp.off('error', fail);
      done(stream.off('error', fail).on('error', destroyOnError));
    };
    const timer = setTimeout(
      () => fail(notConnectedInTime('connection', peer, this.#timeoutMs)),
      peer.connectTimeoutMs ?? this.#timeoutMs,
    );

    try {
      const { host, port } = peer;
      if (isIP(host) || isSocket(host)) this.#refuseOwn(host, port);
      const address = isSocket(host)
        ? { path: socketPathOf(host) }
        : { host: peer.otherHosts ? SEVERAL_HOSTS : host, port, autoSelectFamily: true, lookup: this.#lookup(peer) };
      const secure = peer.tls && tlsSettings(peer, peer.tls);
      tcp.on('error', fail).connect(address, () => {
        tcp.setNoDelay(true).setKeepAlive(true, TCP_KEEP_ALIVE_MS);
        if (!secure) return succeed();
        stream = tls.connect({ ...secure, socket: tcp instanceof BackendSocket ? asPlainStream(tcp) : tcp }, succeed);
        noteCarrier(stream.on('error', fail), tcp);
      });
    } catch (error) {
      process.nextTick(fail, error);
    }
    return giveUp;
  }

  /** Endpoints arrive resolved. This serves `localhost`, a dual-stack pod, and a probe's own `host`. */
  #lookup({ host, otherHosts, port }: Peer): LookupFunction {
    return (name, _options, callback) => {
      const answer = (error: Error | null, addresses: LookupAddress[]): void => {
        try {
          if (error) throw error;
          for (const { address } of addresses) this.#refuseOwn(address, port);
        } catch (refusal) {
          callback(refusal as Error, []);
          return;
        }
        callback(null, addresses);
      };
      const own = otherHosts && [host, ...otherHosts].map((address) => ({ address, family: isIP(address) }));
      if (own || name === 'localhost') process.nextTick(answer, null, own ?? BOTH_LOOPBACKS);
      else lookup(name, { all: true }, answer);
    };
  }

  #refuseOwn(address: string, port: number): void {
    if (this.ownListeners.some((listener) => reaches(listener, address, port))) {
      throw new Error(`${joinHostPort(address, port)} is this gateway's own listener, which it never dials`);
    }
  }
}
