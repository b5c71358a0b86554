import type { AccessRequest, Authenticator, Authorizer, User } from '../model/identity.js';
import { DecisionCache } from './decision-cache.js';

/** Creates an object on the API server, and resolves to its answer. */
export type Post = <T>(path: string, body: object) => Promise<T>;

interface TokenReview {
  status?: { authenticated?: boolean; user?: Partial<Omit<User, 'name'>> & { username: string } };
}

/** Asks the cluster who a token belongs to, and what they may do. */
export class ClusterReview implements Authenticator, Authorizer {
  readonly #post: Post;
  readonly #users = new DecisionCache<User | undefined>('the API server');
  readonly #verdicts = new DecisionCache<boolean>('the API server');

  constructor(post: Post) {
    this.#post = post;
  }

  find(token: string): User | undefined | Promise<User | undefined> {
    if (token === '') return undefined;
    return this.#users.get(token, async () => {
      const { status } = await this.#post<TokenReview>('/apis/authentication.k8s.io/v1/tokenreviews', {
        spec: { token },
      });
      if (!status?.authenticated || !status.user) return undefined;
      const { username: name, uid = '', groups = [], extra } = status.user;
      return { name, uid, groups, extra };
    });
  }

  /** The name as typed is asked about first, so that a role written for the API server's proxy costs one review. */
  allows(user: User, wanted: AccessRequest): boolean | Promise<boolean> {
    const { verb, resource, subresource = 'proxy', namespace, names } = wanted;
    const ask = async (): Promise<boolean> => {
      for (const name of names) {
        const resourceAttributes = { group: '', version: 'v1', resource, subresource, verb, namespace, name };
        const spec = { user: user.name, uid: user.uid, groups: user.groups, extra: user.extra, resourceAttributes };
        const { status } = await this.#post<{ status?: { allowed?: boolean; denied?: boolean } }>(
          '/apis/authorization.k8s.io/v1/subjectaccessreviews',
          { spec },
        );
        if (status?.allowed || status?.denied) return status.allowed === true;
      }
      return false;
    };
    return this.#verdicts.get(JSON.stringify([user, verb, resource, subresource, namespace, names]), ask, user.name);
  }
}
