import { hostnameOf } from '../base/address.js';
import { andThen, type Soon } from '../base/soon.js';
import type { Caller, ClientOrigin, HostGuard } from '../model/caller.js';
import type { GatewayError } from '../model/errors.js';
import { type AccessRequest, type Authorizer, type Denial, isDenial, type User } from '../model/identity.js';
import type { Route } from '../model/route.js';
import type { SignInService } from '../model/session.js';
import { AccessWatch } from './access-watch.js';
import { type Credential, credentialsIn, type SessionCookie } from './credentials.js';
import { Pass, type PassParts, Unauthorized } from './pass.js';
import { SessionSeals } from './session-seals.js';
import { Sessions } from './sessions.js';
import { type UserSources, Users } from './users.js';
import { WrongTokens } from './wrong-tokens.js';

const VERBS = new Map(
  Object.entries({ GET: 'get', HEAD: 'get', POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' }),
);

/** With none of the `UserSources`, no token is needed. */
export interface GateOptions extends UserSources {
  hosts: HostGuard;
  cookieName: string;
  isServiceHost?(host: string): boolean;
  service: SignInService;
  sessionLifetimeMs: number;
  /** Without one, every user may do everything. */
  authorizer?: Authorizer | undefined;
  spellings?(route: Route): string[];
}

/** Access to one listener: who is calling, and whether they may. An answer that needs nobody asked is no promise. */
export class Gate {
  readonly locked: boolean;
  readonly seals: SessionSeals;
  readonly sessions: Sessions;
  readonly #wrongTokens = new WrongTokens();
  readonly #parts: PassParts;

  constructor(readonly options: GateOptions) {
    const { tokenFile, provider, reviewer, service, authorizer } = options;
    const users = new Users(options);
    this.locked = Boolean(tokenFile ?? provider ?? reviewer);
    this.seals = new SessionSeals(users, this.#wrongTokens);
    this.sessions = new Sessions({ users, seals: this.seals, service, lifetimeMs: options.sessionLifetimeMs });
    this.#parts = { users, sessions: this.sessions, authorizer, watch: new AccessWatch() };
  }

  /** The first credential that counts gives the user. If none does, the first gives the cause. */
  identify(
    caller: Caller,
    origin: ClientOrigin,
    credentials = credentialsIn(caller, origin, this.options.cookieName),
  ): Soon<Pass | Unauthorized> {
    const tryFrom = (index: number, firstDenial?: Denial): Soon<Pass | Unauthorized> => {
      const credential = credentials[index];
      if (!credential) return new Unauthorized(firstDenial);
      return andThen(this.#try(credential, caller, origin), (found) =>
        found instanceof Pass ? found : tryFrom(index + 1, firstDenial ?? found),
      );
    };
    return tryFrom(0);
  }

  authorize(pass: Pass, route: Route, method: string): Soon<GatewayError | undefined> {
    if (!this.options.authorizer) return undefined;
    const verb = route.action === 'probe' ? 'get' : (VERBS.get(method) ?? '');
    return pass.authorize(this.#accessRequest(verb, route), route.id, method);
  }

  /** For the index. A route without a name asks about its whole namespace. */
  mayGet(user: User | undefined, route: Route): Soon<boolean> {
    const { authorizer } = this.options;
    return !authorizer || (user !== undefined && authorizer.allows(user, this.#accessRequest('get', route)));
  }

  /** Where a cookie for this `Host` counts. That of a service's hostname opens no other service, wherever it is sent. */
  scopeOf(host: string): string {
    return this.options.isServiceHost?.(host) ? hostnameOf(host) : '*';
  }

  #try(credential: Credential, { host }: Caller, { address }: ClientOrigin): Soon<Pass | Denial> {
    if ('sealed' in credential) return this.#trySession(credential, this.scopeOf(host), address);
    const { token } = credential;
    return andThen(
      this.#wrongTokens.guard(address, token, () => this.#parts.users.find(token)),
      (user) => (isDenial(user) ? user : new Pass(this.#parts, user, token)),
    );
  }

  #trySession(cookie: SessionCookie, scope: string, address: string): Soon<Pass | Denial> {
    const { sessions } = this;
    return andThen(sessions.open(cookie, scope, address), (opened) => {
      if (isDenial(opened)) return opened;
      return andThen(sessions.check(opened.session), (found): Soon<Pass | Denial> => {
        if (isDenial(found)) return found;
        const pass = new Pass(this.#parts, found.user, found.session);
        pass.keyId = opened.outdated ? this.seals.firstKeyId : opened.keyId;
        if (found.session === opened.session && !opened.outdated) return pass;
        return sessions.cookieFor(found.session, cookie.name, scope).then((headers) => {
          // A shared cache must not keep the reply that carries it.
          pass.renewal = [...headers, 'Cache-Control', 'private'];
          return pass;
        });
      });
    });
  }

  #accessRequest(verb: string, route: Route): AccessRequest {
    const names = (route.name && this.options.spellings?.(route)) || [route.id];
    return { verb, resource: route.kind, namespace: route.namespace, names };
  }
}
