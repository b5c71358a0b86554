import { ADMIN_COOKIE } from '../access/cookies.js';
import { Gate } from '../access/gate.js';
import { hostGuard } from '../access/hosts.js';
import type { TokenStore } from '../access/tokens.js';
import type { AdminContext } from '../admin/admin-context.js';
import { AdminListener } from '../admin/listener.js';
import type { Config } from '../config/options.js';
import type { SignInService } from '../model/session.js';
import type { ContextLabel } from '../url/hostname.js';
import { adminUsersOf } from './local-users.js';
import { plainHttpGuard } from './plain-http.js';
import type { Replica } from './replica.js';
import { holdsCredentials, type MountChoices } from './traffic-access.js';

/** The fields of `AdminContext` that follow from the options and the replica. */
type Derived = 'table' | 'probes' | 'gate' | 'localUsers' | 'secure' | 'readOnly' | 'urlOptions' | 'firstByteTimeoutMs';

interface AdminParts extends Omit<AdminContext, Derived> {
  replica: Replica;
  tokens: TokenStore;
  signIn: SignInService;
  mount: MountChoices | undefined;
  contextLabel: ContextLabel | undefined;
}

/** Wires up the admin listener. It has its own tokens and cookie, and those of the traffic listener do not count there. */
export async function adminListenerOf(config: Config, boundTo: string, parts: AdminParts): Promise<AdminListener> {
  const { replica, tokens, signIn, mount, contextLabel, ...shown } = parts;
  const { table, probes } = replica;
  return new AdminListener({
    ...shown,
    table,
    probes,
    gate: new Gate({
      hosts: hostGuard({ ...config, boundTo }),
      cookieName: ADMIN_COOKIE,
      tokenFile: config.adminTokenFile ? tokens : undefined,
      service: signIn,
      requireTls: plainHttpGuard('admin', config),
    }),
    localUsers: await adminUsersOf(config, parts.events.report, boundTo),
    secure: config.adminTlsCertFile !== undefined,
    readOnly: config.adminReadOnly,
    urlOptions: {
      ...config,
      chosenNames: table.chosenNames,
      holdsCredentials: holdsCredentials(config, mount),
      contextLabel,
      servesApi: contextLabel !== undefined,
    },
    firstByteTimeoutMs: config.firstByteTimeout,
  });
}
