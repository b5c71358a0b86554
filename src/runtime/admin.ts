import { ADMIN_COOKIE } from '../access/cookies.js';
import { Gate } from '../access/gate.js';
import { hostGuard } from '../access/hosts.js';
import type { TokenStore } from '../access/tokens.js';
import type { AdminContext } from '../admin/admin-context.js';
import type { AdminListener } from '../admin/listener.js';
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

/** The admin side has its own tokens and cookie, and those of the traffic listener do not count there. */
export function adminContextOf(config: Config, parts: AdminParts): AdminContext {
  const { replica, tokens, signIn, mount, contextLabel, ...shown } = parts;
  const { table, probes } = replica;
  return {
    ...shown,
    table,
    probes,
    gate: new Gate({
      hosts: hostGuard({ ...config, boundTo: config.adminListen ? config.adminListen.host : 'localhost' }),
      cookieName: ADMIN_COOKIE,
      tokenFile: config.adminTokenFile ? tokens : undefined,
      service: signIn,
      requireTls: plainHttpGuard('admin', config),
    }),
    localUsers: undefined,
    secure: config.adminTlsCertFile !== undefined,
    readOnly: config.adminReadOnly,
    urlOptions: {
      ...config,
      chosenNames: table.chosenNames,
      holdsCredentials: holdsCredentials(config, mount),
      contextLabel,
      servesApi: shown.proxy !== undefined,
    },
    firstByteTimeoutMs: config.firstByteTimeout,
  };
}

/** A gateway without this listener does not load Fastify. */
export async function adminListenerOf(config: Config, boundTo: string, context: AdminContext): Promise<AdminListener> {
  const { AdminListener } = await import('../admin/listener.js');
  return new AdminListener({ ...context, localUsers: await adminUsersOf(config, context.events.report, boundTo) });
}
