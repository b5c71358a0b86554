import { messageOf } from '../../base/errors.js';
import { ApiServerError, FORBIDDEN, type NamespaceCheck } from '../../model/cluster-link.js';
import { DNS_LABEL } from '../../model/service.js';
import type { ClusterSource } from './cluster-source.js';
import type { Scope } from './scope.js';

/** How long a namespace that may not be listed is left alone. */
const FORBIDDEN_MS = 30_000;
/** After a sleep the pods may be others, so a request waits up to this long for one try to open lost watches again. */
const CATCH_UP_MS = 5000;

function asApiServerError(failure: NonNullable<Scope['failure']>): ApiServerError {
  return new ApiServerError(messageOf(failure), failure.statusCode);
}

/** Follows each namespace from its first use on. One that is empty or cannot be listed keeps no watch. */
export class NamespacesOnDemand {
  readonly #source: ClusterSource;
  readonly #applied: () => Promise<void>;
  readonly #onListed: (namespace: string) => void;
  readonly #followed = new Map<string, Scope>();
  readonly #pending = new Map<string, Promise<ApiServerError | undefined>>();
  readonly #forbidden = new Map<string, ApiServerError>();

  /** `applied` resolves once the table has all that was published. */
  constructor(source: ClusterSource, applied: () => Promise<void>, onListed: (namespace: string) => void) {
    this.#source = source;
    this.#applied = applied;
    this.#onListed = onListed;
  }

  readonly check: NamespaceCheck = (namespace) => {
    const known = this.#pending.get(namespace) ?? this.#forbidden.get(namespace);
    if (known || !DNS_LABEL.test(namespace)) return known;
    const scope = this.#followed.get(namespace);
    if (!scope) return this.#share(namespace, this.#start(namespace));
    const { failure } = scope;
    if (failure?.statusCode === FORBIDDEN) return asApiServerError(failure);
    return failure && !failure.statusCode ? this.#share(namespace, this.#catchUp(scope)) : undefined;
  };

  #share(namespace: string, work: Promise<ApiServerError | undefined>): Promise<ApiServerError | undefined> {
    const shared = work.finally(() => this.#pending.delete(namespace));
    this.#pending.set(namespace, shared);
    return shared;
  }

  async #start(namespace: string): Promise<ApiServerError | undefined> {
    const scope = this.#source.follow(namespace);
    await this.#source.when(() => scope.synced || scope.failure !== undefined);
    if (scope.synced && !scope.state.isEmpty) {
      this.#followed.set(namespace, scope);
      await this.#applied();
      this.#onListed(namespace);
      return undefined;
    }
    if (scope.synced) this.#onListed(namespace);
    const error = scope.synced ? undefined : scope.failure && asApiServerError(scope.failure);
    this.#source.drop(scope);
    if (error?.statusCode === FORBIDDEN) {
      this.#forbidden.set(namespace, error);
      setTimeout(() => this.#forbidden.delete(namespace), FORBIDDEN_MS).unref();
    }
    return error;
  }

  async #catchUp(scope: Scope): Promise<undefined> {
    await this.#source.when(scope.retryNow(), CATCH_UP_MS);
    await this.#applied();
  }
}
