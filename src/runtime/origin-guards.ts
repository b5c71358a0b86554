import type { Config } from '../config/options.js';
import type { Route } from '../model/route.js';
import type { Settings } from '../model/settings.js';
import { hostnameGuard, originGuard, redirectInOwnName } from '../proxy/browsers/origin-guard.js';
import type { Step } from '../proxy/pipeline.js';
import type { ReplyFilter } from '../proxy/reply-filters.js';
import type { Router } from '../proxy/router.js';
import { settingsAt } from '../table/resolve.js';
import type { Replica } from './replica.js';
import type { TrafficChoices } from './traffic-core.js';

interface Parts extends Pick<TrafficChoices, 'kubectl' | 'mount'> {
  replica: Replica;
  router: Router;
  signsIn: boolean;
}

/** Chooses how requests from other origins' pages are judged. */
export function originGuardsOf(
  { cluster, allowUnauthenticated }: Config,
  { replica, router, signsIn, kubectl, mount }: Parts,
): { steps: Step[]; replyFilters: ReplyFilter[] } {
  const options = {
    router,
    settingsAt: (route: Route): Settings => settingsAt(replica.table, route),
    ownPorts: () => replica.listeners.map(({ port }) => port),
  };
  if (mount) return { steps: mount.hostnames ? [hostnameGuard(options)] : [], replyFilters: [] };
  // `proxy` has the guard among its own steps.
  if (kubectl) return { steps: [], replyFilters: kubectl.guardsOrigins ? [redirectInOwnName(router)] : [] };
  // With sign-in, a request from another origin has no user to begin with.
  if (signsIn || !cluster) return { steps: [], replyFilters: [] };
  // Where anyone may reach every service, a link gains nothing by the user's browser.
  const takesLinks = allowUnauthenticated;
  return {
    steps: [originGuard({ ...options, takesLinks })],
    replyFilters: takesLinks ? [] : [redirectInOwnName(router)],
  };
}
