import { ClusterReview } from '../access/cluster-review.js';
import { TRAFFIC_COOKIE } from '../access/cookies.js';
import { Gate } from '../access/gate.js';
import { hostGuard } from '../access/hosts.js';
import { Rbac } from '../access/rbac.js';
import { TokenStore } from '../access/tokens.js';
import type { Config } from '../config/options.js';
import type { Change } from '../model/change.js';
import type { SignInService } from '../model/session.js';
import { accessSteps } from '../proxy/access-steps.js';
import type { Step } from '../proxy/pipeline.js';
import { Router, type RouterOptions } from '../proxy/router.js';
import { homeFinder } from '../sign-in/homes.js';
import { signInPagesOf } from '../sign-in/traffic-visit.js';
import { spellingsOf } from '../table/spellings.js';
import { plainHttpGuard } from './plain-http.js';
import type { Replica } from './replica.js';

/** For a gateway inside another server. */
export interface MountChoices {
  path: string;
  /** Services have hostnames only if asked: they would lead past whatever the app does by path. */
  hostnames: boolean;
}

/** Whether a page on the gateway's origin could act with somebody's credentials. A mounted gateway shares its app's. */
export function holdsCredentials(config: Config, mount: MountChoices | undefined): boolean {
  return Boolean(config.cluster || config.tokenAuthFile || config.oidcIssuerUrl || mount);
}

export interface TrafficAccess {
  gate: Gate;
  router: Router;
  /** Set if the cluster decides what users may do. */
  reviewer: ClusterReview | undefined;
  steps: Step[];
  apply(change: Change): void;
}

/** Wires up who may use the traffic listener, as the flags say. */
export function trafficAccessOf(
  config: Config,
  { table, cluster }: Replica,
  service: SignInService,
  {
    mount,
    contextLabel,
    namespaceAt,
  }: { mount: MountChoices | undefined } & Pick<RouterOptions, 'contextLabel' | 'namespaceAt'>,
): TrafficAccess {
  const { authorizationMode: mode, oidcIssuerUrl: issuer, oidcClientId: clientId = '' } = config;
  const [tokens, rbac] = [new TokenStore(), new Rbac(mode === 'RBAC')];
  const reviewer = cluster && mode === 'Cluster' ? new ClusterReview(cluster.api.post) : undefined;
  const isChosen = (host: string): boolean => router.chosenAt(host) !== undefined;
  // Which hosts the app's own server answers to is that one's business.
  const hostRules = { ...config, boundTo: mount ? '0.0.0.0' : config.listen.host, isChosen };
  const hasHostnames = mount?.hostnames ?? true;
  const gate: Gate = new Gate({
    hosts: hostGuard(hostRules),
    cookieName: TRAFFIC_COOKIE,
    isServiceHost: (host) => router.isServiceHost(host),
    tokenFile: config.tokenAuthFile ? tokens : undefined,
    provider: issuer === undefined ? undefined : { issuer, clientId, verify: (token) => service.verify(token) },
    reviewer,
    service,
    bindsToPort: mount !== undefined && !config.sessionStore,
    // How a server around the gateway is reached is that one's business too.
    requireTls: mount ? undefined : plainHttpGuard('traffic', config),
    authorizer: mode === 'RBAC' || mode === undefined ? rbac : reviewer,
    spellings: (route) => spellingsOf(table, route),
  });
  const router = new Router({
    domain: hasHostnames ? config.domain : undefined,
    externalUrl: config.externalUrl,
    signsIn: gate.locked,
    holdsCredentials: holdsCredentials(config, mount),
    contextLabel,
    namespaceAt,
    chosenNames: table.chosenNames,
  });
  const homeOf = hasHostnames ? homeFinder(hostRules, mount?.path) : () => undefined;
  return {
    gate,
    router,
    reviewer,
    steps: accessSteps(gate, signInPagesOf(gate, homeOf), table),
    apply(change) {
      if (change.kind === 'tokens') tokens.replace(change.entries);
      else if (change.kind === 'grants') rbac.replace(change.grants);
      else if (change.kind === 'grantLimit') rbac.limitTo(change.grants);
      else if (change.kind === 'session') gate.sessions.forget(change.key);
    },
  };
}
