import { quoted } from '../base/text.js';
import { type Access, type Caller, isSignIn, type Verdict } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import type { AccessRequest, Authenticator, Authorizer, User } from '../model/identity.js';
import type { Route } from '../model/route.js';
import { cookieFor, isOwnOrigin, tokensIn } from './credentials.js';
import { isOpenRoute } from './hosts.js';
import type { TokenStore } from './tokens.js';

const VERBS = new Map(
  Object.entries({ GET: 'get', HEAD: 'get', POST: 'create', PUT: 'update', PATCH: 'patch', DELETE: 'delete' }),
);

export interface GateOptions {
  hosts: Access;
  cookieName: string;
  /** The host that a browser knows the request's `Host` by, if a proxy in front may have changed it. */
  publicHostOf?(host: string): string | undefined;
  /** With neither of these two, no token is needed. The file is asked first. */
  tokenFile: TokenStore | undefined;
  reviewer?: Authenticator | undefined;
  /** Without one, every user may do everything. */
  authorizer?: Authorizer | undefined;
  spellings?(route: Route): string[];
}

/** Goes on at once with a value, so that only an answer that must be waited for costs a promise. */
function andThen<T, U>(value: T | Promise<T>, next: (value: T) => U | Promise<U>): U | Promise<U> {
  return value instanceof Promise ? value.then(next) : next(value);
}

function unauthorized(presented: boolean): GatewayError {
  const cause = presented ? 'the token is not valid' : 'a token is needed';
  return new GatewayError(
    'Unauthorized',
    `Unauthorized: ${cause}; send one as "Authorization: Bearer TOKEN" or "Slashgate-Token: TOKEN"`,
  );
}

function forbidden(
  { name }: User,
  { verb, resource, namespace }: AccessRequest,
  { id }: Route,
  method: string,
): GatewayError {
  const what = `cannot ${verb || method} resource "${resource}/proxy" in API group "" in the namespace ${quoted(namespace)}`;
  const message = `${resource} ${quoted(id)} is forbidden: User ${quoted(name)} ${what}; a role and a binding must grant the verb "${verb || '*'}"`;
  return new GatewayError('Forbidden', message, { name: id, kind: resource });
}

/** The access step of a listener: the host, then who is calling, then whether they may. */
export class Gate {
  readonly locked: boolean;
  readonly #options: GateOptions;

  constructor(options: GateOptions) {
    this.#options = options;
    this.locked = options.tokenFile !== undefined || options.reviewer !== undefined;
  }

  readonly check: Access = (caller, route) => {
    const refusal = this.#options.hosts(caller, route);
    if (refusal || !this.locked || isOpenRoute(caller, route) || (!route && isSignIn(caller))) return refusal;
    const tokens = tokensIn(caller, this.#options.cookieName, this.#options.publicHostOf?.(caller.host));
    const tryFrom = (index: number): Verdict | Promise<Verdict> => {
      const token = tokens[index];
      if (token === undefined) return unauthorized(index > 0);
      return andThen(this.#identify(token), (user) =>
        user ? this.#admit(caller, route, user, token) : tryFrom(index + 1),
      );
    };
    return tryFrom(0);
  };

  /** For the index. A route without a name asks about its whole namespace. */
  mayGet(user: User | undefined, route: Route): boolean | Promise<boolean> {
    const { authorizer } = this.#options;
    return !authorizer || (user !== undefined && authorizer.allows(user, this.#accessRequest('get', route)));
  }

  /** Trades a token for the value of a `Set-Cookie`. */
  async signIn(caller: Caller, token: string): Promise<string> {
    if (!isOwnOrigin(caller, this.#options.publicHostOf?.(caller.host)))
      throw new GatewayError('Forbidden', 'a page of another origin cannot sign you in');
    if (!token || !(await this.#identify(token))) throw unauthorized(true);
    const secure = caller.secure || caller.headers.origin?.startsWith('https:') === true;
    return cookieFor(this.#options.cookieName, token, secure);
  }

  #identify(token: string): ReturnType<Authenticator['find']> {
    return this.#options.tokenFile?.find(token) ?? this.#options.reviewer?.find(token);
  }

  #accessRequest(verb: string, route: Route): AccessRequest {
    const names = (route.name && this.#options.spellings?.(route)) || [route.id];
    return { verb, resource: route.kind, namespace: route.namespace, names };
  }

  #admit(caller: Caller, route: Route | undefined, user: User, token: string): Verdict | Promise<Verdict> {
    const { authorizer, tokenFile } = this.#options;
    const admission = { user, isOwnToken: (other: string) => other === token || tokenFile?.find(other) !== undefined };
    if (!route || !authorizer) return admission;
    const wanted = this.#accessRequest(route.action === 'probe' ? 'get' : (VERBS.get(caller.method) ?? ''), route);
    return andThen(authorizer.allows(user, wanted), (allowed) =>
      allowed ? admission : forbidden(user, wanted, route, caller.method),
    );
  }
}
