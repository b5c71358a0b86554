import type { ClusterStreams } from '../model/cluster-link.js';
import type { Dialer, Network, Peer } from '../model/transport.js';
import { ApiTransport } from './api-transport.js';
import { ClusterDialer } from './cluster-dialer.js';
import { Http1Pool } from './http1-pool.js';
import { Http2Pool } from './http2-pool.js';
import { type ReplyLimits, ReplyWatch } from './reply-limits.js';

/** `cluster` is needed for peers that have a `via`. */
export function createNetwork(direct: Dialer, limits: ReplyLimits, cluster?: ClusterStreams): Network {
  const dialer = cluster ? new ClusterDialer(direct, cluster, limits.connectTimeoutMs) : direct;
  const timed = { dialer, limits, watch: new ReplyWatch(limits.firstByteTimeoutMs) };
  const untimed = { dialer, limits: { ...limits, firstByteTimeoutMs: 0 }, watch: new ReplyWatch(0) };
  const timedFor = ({ connectTimeoutMs = limits.connectTimeoutMs, firstByteTimeoutMs: own }: Peer): typeof timed => {
    if (own === undefined) return { ...timed, limits: { ...limits, connectTimeoutMs } };
    const ownLimits = { ...limits, connectTimeoutMs, firstByteTimeoutMs: own, ownFirstByteTimeout: true };
    return { dialer, limits: ownLimits, watch: new ReplyWatch(own) };
  };
  return {
    dial: (peer, done) => dialer.dial(peer, done),
    open(peer, use) {
      const options = use === 'once' ? untimed : timedFor(peer);
      if (cluster && peer.via === 'apiserver') return new ApiTransport(new Http1Pool(options, peer, use), cluster.link);
      return peer.http2 ? new Http2Pool(dialer, peer, options.limits) : new Http1Pool(options, peer, use);
    },
  };
}
