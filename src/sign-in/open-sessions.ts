import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { digestOf } from '../access/decision-cache.js';
import { messageOf } from '../base/errors.js';
import { isRedisUrl } from '../config/option-values.js';
import { type Config, hasSignIn } from '../config/options.js';
import type { Change } from '../model/change.js';
import { ConfigError } from '../model/errors.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { SignInService } from '../model/session.js';
import { RECORD_LIMITS, type SessionStore, type StoreOptions } from '../model/session-store.js';
import { folderShelf } from '../store/folder-shelf.js';
import { LocalStore, memoryShelf } from '../store/local-store.js';
import type { Provider } from './oidc/provider.js';
import { Records } from './records.js';
import { sessionKeeper } from './session-keeper.js';

export interface SessionParts {
  provider: Provider | undefined;
  apiServer: string | undefined;
  /** Undefined for a gateway with a listener of its own. */
  mountPath: string | undefined;
  publish(change: Change): Promise<void>;
  report: Report;
}

/** The sessions of both listeners. */
export interface GatewaySessions {
  service: SignInService;
  store: SessionStore;
  useKeys(keys: string[]): Promise<void>;
}

/** Where each system keeps what a program must remember between runs. */
function stateFolder(): string {
  const { XDG_STATE_HOME: state = '', LOCALAPPDATA: local } = process.env;
  if (isAbsolute(state)) return state;
  return (process.platform === 'win32' && local) || join(homedir(), '.local', 'state');
}

/**
 * A session counts only where users come from the same provider or cluster, by the same rules. Gateways that agree in
 * that and were given one store are replicas. The default folder is every gateway's, so there they must also agree in
 * where they listen.
 */
function realmOf(config: Config, { apiServer, mountPath }: SessionParts): string {
  const { sessionStore, domain, externalUrl, listen, tokenAuthFile } = config;
  const { oidcIssuerUrl, oidcClientId, oidcRequiredClaim, oidcEmailDomains } = config;
  const names = [config.oidcUsernameClaim, config.oidcUsernamePrefix, config.oidcGroupsClaim, config.oidcGroupsPrefix];
  const users = [oidcIssuerUrl, oidcClientId, oidcRequiredClaim, oidcEmailDomains, names, apiServer];
  const place = mountPath === undefined ? listen : [mountPath, process.cwd(), process.argv[1]];
  const instance = sessionStore ? [] : [place, tokenAuthFile && resolve(tokenAuthFile)];
  return digestOf(JSON.stringify([users, domain, externalUrl, instance])).slice(0, 16);
}

async function storeOf(config: Config, isMounted: boolean, options: StoreOptions): Promise<SessionStore> {
  const { sessionStore: given } = config;
  if (given && isRedisUrl(given)) return new (await import('../store/redis-store.js')).RedisStore(given, options);
  // A gateway on a random port could not be told from another, nor be found again after a restart.
  const isNameless = !given && !isMounted && config.listen.port === 0;
  if (given === 'memory' || isNameless || !(hasSignIn(config) || config.adminTokenFile))
    return new LocalStore(memoryShelf(), options);
  try {
    return new LocalStore(
      await folderShelf(join(given ?? join(stateFolder(), 'slashgate'), 'sessions'), options),
      options,
    );
  } catch (error) {
    if (given) throw new ConfigError(`--session-store ${given}: ${messageOf(error)}`);
    const message = `Sessions are kept in memory, so a restart signs everyone out. Give --session-store a folder that can be written: ${messageOf(error)}`;
    options.report(warning(THE_GATEWAY, 'SessionsInMemory', message));
    return new LocalStore(memoryShelf(), options);
  }
}

export async function openSessions(config: Config, parts: SessionParts): Promise<GatewaySessions> {
  const { provider, publish, report } = parts;
  const forget = (key?: string): Promise<void> => publish({ kind: 'session', key });
  const store = await storeOf(config, parts.mountPath !== undefined, {
    realm: realmOf(config, parts),
    limits: RECORD_LIMITS,
    onSessionChange: (key) => void forget(key),
    onSpending: (spending) => void publish({ kind: 'spending', spending }),
    report,
  });
  const records = new Records(store);
  return {
    service: sessionKeeper({ records, provider, lifetimeMs: config.sessionLifetime, forget }),
    store,
    useKeys(keys) {
      records.secrets = keys;
      return forget();
    },
  };
}
