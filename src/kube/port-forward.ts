import type { ClusterLink, ClusterStreams } from '../model/cluster-link.js';
import { connectTo, within } from './connect.js';
import { TunnelPool } from './tunnels/pool.js';

export function streamsOf(link: ClusterLink): ClusterStreams {
  const tunnels = new TunnelPool(link);
  return {
    link,
    toApiServer: (attempt) => within(attempt, (signal) => connectTo(link, signal)),
    toPod: (pod, port, attempt) => tunnels.connect(pod, port, attempt),
    close: () => tunnels.close(),
  };
}
