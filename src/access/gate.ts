import { hostnameOf } from '../base/address.js';
import type { MaybePromise } from '../base/promises.js';
import type { Caller, ClientOrigin, HostGuard } from '../model/caller.js';
import type { GatewayError } from '../model/errors.js';
import type { AccessRequest, Authorizer, Denial, User } from '../model/identity.js';
import type { Route } from '../model/route.js';
import type { SignInService } from '../model/session.js';
import { AccessWatch } from './access-watch.js';
import { type CookieReader, type Credential, cookieReader, credentialsIn } from './credentials.js';
import { Pass, type PassParts, Unauthorized } from './pass.js';
import { type SessionCookie, Sessions } from './sessions.js';
import { NOT_VALID, type UserSources, Users } from './users.js';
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
  /**
   * Binds cookies to the port. In the default store, nothing else tells a mounted gateway from a copy of its program on
   * another port.
   */
  bindsToPort?: boolean;
  /** @throws {GatewayError} a 403, if this caller's credentials would cross a network in the clear. */
  requireTls?: ((caller: Caller) => void) | undefined;
  /** Without an authorizer, every user may do everything. */
  authorizer?: Authorizer | undefined;
  spellings?(route: Route): string[];
}

/** Most rules name no service, so the spellings of its port are worked out only if one asks. */
class RouteRequest implements AccessRequest {
  readonly resource: Route['kind'];
  readonly namespace: string;
  #names: string[] | undefined;

  constructor(
    readonly verb: string,
    readonly route: Route,
    readonly spellings: GateOptions['spellings'],
  ) {
    this.resource = route.kind;
    this.namespace = route.namespace;
  }

  get names(): string[] {
    this.#names ??= (this.route.name && this.spellings?.(this.route)) || [this.route.id];
    return this.#names;
  }
}

/** Access to one listener: who is calling, and what they may do. Its methods return a promise only if they have to wait. */
export class Gate {
  readonly locked: boolean;
  readonly sessions: Sessions;
  readonly users: Users;
  readonly watch = new AccessWatch();
  readonly #wrongTokens = new WrongTokens();
  readonly #parts: PassParts;
  readonly #cookieIn: CookieReader;

  constructor(readonly options: GateOptions) {
    const { tokenFile, provider, reviewer, service, authorizer } = options;
    this.users = new Users(options);
    this.locked = Boolean(tokenFile ?? provider ?? reviewer);
    this.#cookieIn = cookieReader(options.cookieName);
    this.sessions = new Sessions(service);
    this.#parts = { users: this.users, sessions: this.sessions, authorizer, watch: this.watch };
  }

  /** The first valid credential gives the user. If none is valid, the refusal names the fault of the first. */
  identify(
    caller: Caller,
    origin: ClientOrigin,
    credentials = credentialsIn(caller, this.cookieOf(caller, origin)),
  ): MaybePromise<Pass | Unauthorized> {
    this.options.requireTls?.(caller);
    return this.#tryFrom(0, credentials, origin.address);
  }

  /**
   * Slows a bearer token like a guess, although it signs nobody in: what happens to it shows whether the token file has
   * it.
   */
  countAsGuess(token: string, address: string): MaybePromise<unknown> {
    const { tokenFile } = this.options;
    return tokenFile && this.#wrongTokens.guard(address, token, () => tokenFile.find(token) ?? NOT_VALID, true);
  }

  cookieOf(caller: Caller, origin: ClientOrigin): SessionCookie | undefined {
    if (caller.headers.cookie === undefined) return undefined;
    return this.#cookieIn(caller, origin, this.cookieScopeOf(caller));
  }

  cookieScopeOf({ host, mounted }: Caller): string {
    return this.options.bindsToPort ? `${this.scopeOf(host)}:${mounted?.port}` : this.scopeOf(host);
  }

  authorize(pass: Pass, route: Route, method: string): MaybePromise<GatewayError | undefined> {
    if (!this.options.authorizer) return undefined;
    const verb = route.action === 'probe' ? 'get' : (VERBS.get(method) ?? '');
    return pass.authorize(new RouteRequest(verb, route, this.options.spellings), route.id, method);
  }

  /** For the index. A route without a name asks about its whole namespace. */
  mayGet(user: User | undefined, route: Route): MaybePromise<boolean> {
    const { authorizer } = this.options;
    return (
      !authorizer ||
      (user !== undefined && authorizer.allows(user, new RouteRequest('get', route, this.options.spellings)))
    );
  }

  /**
   * The scope of a cookie for this `Host`. A cookie of one service's hostname is valid for no other, wherever it is
   * sent.
   */
  scopeOf(host: string): string {
    return this.options.isServiceHost?.(host) ? hostnameOf(host) : '*';
  }

  #tryFrom(
    index: number,
    credentials: Credential[],
    address: string,
    first?: Denial,
  ): MaybePromise<Pass | Unauthorized> {
    const credential = credentials[index];
    if (!credential) return new Unauthorized(first);
    const next = (found: Pass | Denial): MaybePromise<Pass | Unauthorized> =>
      found instanceof Pass ? found : this.#tryFrom(index + 1, credentials, address, first ?? found);
    const tried = this.#try(credential, address);
    if (!(tried instanceof Promise)) return next(tried);
    // A token beside a cookie goes on working while the session store is away.
    return tried.then(next, async (error) => {
      const later = await this.#tryFrom(index + 1, credentials, address);
      if (later instanceof Pass) return later;
      throw error;
    });
  }

  #try(credential: Credential, address: string): MaybePromise<Pass | Denial> {
    const find = (): MaybePromise<Pass | Denial> => Pass.for(this.#parts, credential);
    return 'token' in credential ? this.#wrongTokens.guard(address, credential.token, find) : find();
  }
}
