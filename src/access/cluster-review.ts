import { createHash } from 'node:crypto';
import { messageOf } from '../base/errors.js';
import { GatewayError } from '../model/errors.js';
import type { AccessRequest, Authenticator, Authorizer, User } from '../model/identity.js';

/** How long a revoked token or right can go on working, and a new one go on failing. */
const REMEMBER_YES_MS = 10_000;
const REMEMBER_NO_MS = 2000;
const MAX_REMEMBERED = 10_000;
/** A flood of made-up tokens must not become a flood on the API server. */
const MAX_PENDING = 128;

/** Creates an object on the API server, and resolves to its answer. */
export type Post = <T>(path: string, body: object) => Promise<T>;

/** Answers that are kept for a short while. Those who ask at the same time share one request. */
class Answers<T> {
  readonly #known = new Map<string, { value: T; until: number }>();
  readonly #pending = new Map<string, Promise<T>>();

  get(key: string, ask: () => Promise<T>): T | Promise<T> {
    const known = this.#known.get(key);
    if (known && known.until > performance.now()) return known.value;
    return this.#pending.get(key) ?? this.#ask(key, ask);
  }

  #ask(key: string, ask: () => Promise<T>): Promise<T> {
    if (this.#pending.size >= MAX_PENDING) {
      return Promise.reject(
        new GatewayError('TooManyRequests', `${MAX_PENDING} access reviews are already waiting for the API server`),
      );
    }
    const remember = (value: T): T => {
      this.#known.delete(key);
      if (this.#known.size >= MAX_REMEMBERED) this.#known.delete(this.#known.keys().next().value as string);
      this.#known.set(key, { value, until: performance.now() + (value ? REMEMBER_YES_MS : REMEMBER_NO_MS) });
      return value;
    };
    const failClosed = (error: unknown): never => {
      throw new GatewayError(
        'ServiceUnavailable',
        `access could not be checked, so it is refused: ${messageOf(error)}`,
      );
    };
    const answer = ask()
      .then(remember, failClosed)
      .finally(() => this.#pending.delete(key));
    this.#pending.set(key, answer);
    return answer;
  }
}

interface TokenReview {
  status?: { authenticated?: boolean; user?: Partial<Omit<User, 'name'>> & { username: string } };
}

/** Asks the cluster who a token belongs to, and what they may do. */
export class ClusterReview implements Authenticator, Authorizer {
  readonly #post: Post;
  readonly #users = new Answers<User | undefined>();
  readonly #verdicts = new Answers<boolean>();

  constructor(post: Post) {
    this.#post = post;
  }

  find(token: string): User | undefined | Promise<User | undefined> {
    if (token === '') return undefined;
    return this.#users.get(createHash('sha256').update(token).digest('base64'), async () => {
      const { status } = await this.#post<TokenReview>('/apis/authentication.k8s.io/v1/tokenreviews', {
        spec: { token },
      });
      if (!status?.authenticated || !status.user) return undefined;
      const { username: name, uid = '', groups = [], extra } = status.user;
      return { name, uid, groups, extra };
    });
  }

  /** The name as typed is asked about first, so that a role written for the API server's proxy costs one review. */
  allows(user: User, { verb, resource, namespace, names }: AccessRequest): boolean | Promise<boolean> {
    const key = createHash('sha256')
      .update(JSON.stringify([user, verb, resource, namespace, names]))
      .digest('base64');
    return this.#verdicts.get(key, async () => {
      for (const name of names) {
        const resourceAttributes = { group: '', version: 'v1', resource, subresource: 'proxy', verb, namespace, name };
        const spec = { user: user.name, uid: user.uid, groups: user.groups, extra: user.extra, resourceAttributes };
        const { status } = await this.#post<{ status?: { allowed?: boolean; denied?: boolean } }>(
          '/apis/authorization.k8s.io/v1/subjectaccessreviews',
          { spec },
        );
        if (status?.allowed || status?.denied) return status.allowed === true;
      }
      return false;
    });
  }
}
