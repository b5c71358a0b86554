import { andThen, type MaybePromise } from '../base/promises.js';
import { quoted } from '../base/text.js';
import type { Admission } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import { type AccessRequest, type Authorizer, type Denial, isDenial, type User } from '../model/identity.js';
import type { Proof } from '../model/session.js';
import type { AccessWatch, WatchEntry, Watched } from './access-watch.js';
import type { Credential } from './credentials.js';
import type { Sessions } from './sessions.js';
import type { Users } from './users.js';

export interface PassParts {
  users: Users;
  sessions: Sessions;
  /** Without an authorizer, every user may do everything. */
  authorizer?: Authorizer | undefined;
  watch: AccessWatch;
}

/** A 401. It keeps its cause apart, for the sign-in page. */
export class Unauthorized extends GatewayError {
  constructor(readonly denial: Denial | undefined) {
    const cause = denial?.denied ?? 'a token is needed';
    super(
      'Unauthorized',
      `Unauthorized: ${cause}; send one as "Authorization: Bearer TOKEN" or "Slashgate-Token: TOKEN"`,
    );
  }
}

function forbidden(
  { name }: User,
  { verb, resource, namespace }: AccessRequest,
  id: string,
  method: string,
): GatewayError {
  const what = `cannot ${verb || method} resource "${resource}/proxy" in API group "" in the namespace ${quoted(namespace)}`;
  const message = `${resource} ${quoted(id)} is forbidden: User ${quoted(name)} ${what}; a role and a binding must grant the verb "${verb || '*'}"`;
  return new GatewayError('Forbidden', message, { name: id, kind: resource });
}

/** One request's user, with the credential to check them again. A tunnel keeps its pass while it is open. */
export class Pass implements Admission, Watched {
  watchEntry: WatchEntry | undefined;
  readonly #parts: PassParts;
  readonly #credential: Credential;
  /** The token that the request presented, or that its session was begun with. */
  readonly #token: string | undefined;
  #wanted: { request: AccessRequest; id: string; method: string } | undefined;

  /** Rejects if the store, the provider or the API server has to be asked, and cannot be reached. */
  static for(parts: PassParts, credential: Credential): MaybePromise<Pass | Denial> {
    return andThen<Proof | Denial, Pass | Denial>(
      'token' in credential ? credential : parts.sessions.open(credential),
      (proof) =>
        isDenial(proof)
          ? proof
          : andThen(parts.users.of(proof), (user) =>
              isDenial(user) ? user : new Pass(parts, user, credential, proof.token),
            ),
    );
  }

  private constructor(
    parts: PassParts,
    public user: User,
    credential: Credential,
    token: string | undefined,
  ) {
    this.#parts = parts;
    this.#credential = credential;
    this.#token = token;
  }

  get byCookie(): boolean {
    return 'id' in this.#credential;
  }

  isOwnToken(token: string): boolean {
    return token === this.#token || this.#parts.users.isOwn(token);
  }

  /** `id` and `method` are the request's, for the message. */
  authorize(request: AccessRequest, id: string, method: string): MaybePromise<GatewayError | undefined> {
    this.#wanted = { request, id, method };
    return this.#checkRight();
  }

  watch(end: (refusal: GatewayError) => void): void {
    this.#parts.watch.add(this, end);
  }

  unwatch(): void {
    this.#parts.watch.delete(this);
  }

  recheck(): MaybePromise<GatewayError | undefined> {
    return andThen(Pass.for(this.#parts, this.#credential), (found) => {
      if (isDenial(found)) return new Unauthorized(found);
      this.user = found.user;
      return this.#checkRight();
    });
  }

  #checkRight(): MaybePromise<GatewayError | undefined> {
    const { authorizer } = this.#parts;
    if (!authorizer || !this.#wanted) return undefined;
    const { request, id, method } = this.#wanted;
    return andThen(authorizer.allows(this.user, request), (allowed) =>
      allowed ? undefined : forbidden(this.user, request, id, method),
    );
  }
}
