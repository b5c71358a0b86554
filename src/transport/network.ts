import type { Dialer, Network } from '../model/transport.js';
import { Http1Pool } from './http1-pool.js';
import { Http2Pool } from './http2-pool.js';
import type { ReplyLimits } from './reply-limits.js';
import { ReplyWatch } from './reply-watch.js';

export function createNetwork(dialer: Dialer, limits: ReplyLimits): Network {
  const timed = { dialer, limits, watch: new ReplyWatch(limits.firstByteTimeoutMs) };
  const untimed = { dialer, limits: { ...limits, firstByteTimeoutMs: 0 }, watch: new ReplyWatch(0) };
  return {
    dial: (peer, done) => dialer.dial(peer, done),
    open(peer, use) {
      const options = use === 'once' ? untimed : timed;
      return peer.http2 ? new Http2Pool(dialer, peer, options.limits) : new Http1Pool(options, peer, use);
    },
  };
}
