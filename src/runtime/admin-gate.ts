import { ADMIN_COOKIE } from '../access/cookies.js';
import { Gate } from '../access/gate.js';
import { hostGuard } from '../access/hosts.js';
import { SessionKeeper } from '../access/session-keeper.js';
import type { TokenStore } from '../access/tokens.js';
import type { Config } from '../config/options.js';

/** The admin listener has its own tokens and sessions, and nothing of the traffic listener's counts there. */
export function adminGateOf(config: Config, boundTo: string, tokens: TokenStore): Gate {
  const lifetimeMs = config.sessionLifetime;
  const gate: Gate = new Gate({
    hosts: hostGuard({ ...config, boundTo }),
    cookieName: ADMIN_COOKIE,
    tokenFile: config.adminTokenFile ? tokens : undefined,
    sessionLifetimeMs: lifetimeMs,
    service: new SessionKeeper({
      lifetimeMs,
      publish(changes) {
        for (const change of changes) gate.sessions.apply(change);
      },
    }),
  });
  return gate;
}
