import type { Config } from '../config/options.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import { memoryLimitsOf } from '../model/memory.js';
import { type Claim, MountedListener } from '../server/mount.js';
import { looksLikeRoute } from '../url/route.js';
import type { Replica } from './replica.js';
import type { Traffic } from './traffic.js';
import { type TrafficChoices, type TrafficOutputs, trafficCoreOf } from './traffic-core.js';

export interface MountedTraffic extends Traffic {
  mount: MountedListener;
  /** It has sign-in pages of its own. */
  signsIn: boolean;
  hasHostnames: boolean;
  /** Whether a request is the gateway's, and not the app's. */
  claims(request: Claim): boolean;
}

/** Serves the traffic that another server hands over. */
export function mountTraffic(
  config: Config,
  replica: Replica,
  outputs: TrafficOutputs,
  choices: TrafficChoices,
): MountedTraffic {
  const core = trafficCoreOf(config, replica, outputs, choices);
  const mount = new MountedListener(
    {
      maxHeaderBytes: config.maxHeaderSize,
      headerTimeoutMs: config.headerTimeout,
      memory: memoryLimitsOf(config, false),
    },
    core.pipeline,
    outputs.report,
  );
  return {
    mount,
    requests: core.inspector,
    signsIn: core.signsIn,
    hasHostnames: core.router.domain !== undefined,
    claims(request) {
      if (core.router.isServiceHost(request.host)) return true;
      const base = request.mounted?.path ?? '';
      if (!request.url.startsWith(`${base}/`)) return false;
      const path = core.origins.stripBasePath(request);
      return looksLikeRoute(path) || (core.signsIn && path.startsWith(SIGN_IN_PATH));
    },
    listen: async () => undefined,
    apply: async (changes) => core.apply(changes),
    report: async () => core.report(mount.openConnections),
    whenPodIdle: async (podId) => replica.table.podById(podId)?.whenIdle(),
    async close() {
      await mount.close(config.shutdownTimeout);
      core.close();
    },
  };
}
