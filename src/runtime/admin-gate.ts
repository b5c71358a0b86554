import { ADMIN_COOKIE } from '../access/cookies.js';
import { Gate } from '../access/gate.js';
import { hostGuard } from '../access/hosts.js';
import type { TokenStore } from '../access/tokens.js';
import type { Config } from '../config/options.js';
import type { SignInService } from '../model/session.js';
import { plainHttpGuard } from './plain-http.js';

/** The admin listener has its own tokens and cookie, and nothing of the traffic listener's counts there. */
export function adminGateOf(config: Config, boundTo: string, tokens: TokenStore, service: SignInService): Gate {
  return new Gate({
    hosts: hostGuard({ ...config, boundTo }),
    cookieName: ADMIN_COOKIE,
    tokenFile: config.adminTokenFile ? tokens : undefined,
    service,
    requireTls: plainHttpGuard('admin', config),
  });
}
