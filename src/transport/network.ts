import type { Dialer, Network } from '../model/transport.js';
import { Http1Pool } from './http1-pool.js';
import { Http2Pool } from './http2-pool.js';
import type { ReplyLimits } from './reply-limits.js';
import { ReplyWatch } from './reply-watch.js';

export function createNetwork(dialer: Dialer, limits: ReplyLimits): Network {
  const untimed = { ...limits, firstByteTimeoutMs: 0 };
  const [watch, noWatch] = [new ReplyWatch(limits.firstByteTimeoutMs), new ReplyWatch(0)];
  return {
    dial: (peer, done) => dialer.dial(peer, done),
    open(peer, use) {
      const once = use === 'once';
      const chosen = once ? untimed : limits;
      return peer.http2
        ? new Http2Pool(dialer, peer, chosen)
        : new Http1Pool(dialer, peer, chosen, once ? noWatch : watch, once);
    },
  };
}
