import { Networks } from '../../base/address.js';
import { messageOf } from '../../base/errors.js';
import { inSlices, inSlicesWithoutRest, type Steps } from '../../base/pacer.js';
import { Waiters } from '../../base/promises.js';
import type { ClusterApi } from '../../kube/cluster-api.js';
import type { Publish } from '../../model/change.js';
import { type NewEvent, notice, type Report, THE_GATEWAY, warning } from '../../model/event.js';
import type { Limits } from '../../model/settings.js';
import type { Source } from '../../model/source.js';
import { takeBatch } from '../batches.js';
import { type Lookup, Names } from '../names.js';
import { ClusterState } from './cluster-state.js';
import { Scope, type ScopeOptions } from './scope.js';

/** The three watches fail and recover within moments of each other. Waiting this long makes one event of that. */
const STATUS_DELAY_MS = 300;

export interface ClusterSourceOptions {
  api: Pick<ClusterApi, 'server' | 'get' | 'watch' | 'close'>;
  /** Empty for all. On demand, it starts with none, and is told which to `follow`. */
  namespaces: readonly string[] | 'on demand';
  allowedCidrs: readonly string[];
  watchTimeoutMs: number;
  /** What the flags allow, which annotations may only tighten. */
  limits: Limits;
  /** Pods are reached through the API server, and their addresses are never dialled. */
  throughApiServer?: boolean;
  lookup: Lookup;
  dnsRefreshMs: number;
  report: Report;
  publish: Publish;
}

/** Follows a cluster's Services, EndpointSlices and Pods. Without the API server it still starts, and the last state stands. */
export class ClusterSource implements Source {
  /** Resolves when every namespace that is not forbidden has been listed and published, or on `close`. */
  readonly synced: Promise<void>;
  readonly #options: ClusterSourceOptions;
  readonly #scopes: Scope[] = [];
  readonly #scopeOptions: ScopeOptions;
  readonly #allowed: Networks | undefined;
  /** Woken when all that is known has been published. */
  readonly #waiters = new Waiters();
  readonly #names: Names;
  #hasSynced: boolean;
  #flushing = false;
  #closed = false;
  #statusTimer: NodeJS.Timeout | undefined;
  #lastStatus = '';

  constructor(options: ClusterSourceOptions) {
    const { namespaces, allowedCidrs, lookup, dnsRefreshMs } = options;
    this.#options = options;
    this.#hasSynced = namespaces === 'on demand';
    this.synced = this.#hasSynced ? Promise.resolve() : this.when(() => this.#hasSynced);
    this.#names = new Names(lookup, dnsRefreshMs, (name) => {
      for (const { state } of this.#scopes) state.touch(name);
      this.#flushSoon();
    });
    this.#allowed = allowedCidrs.length > 0 ? new Networks(allowedCidrs) : undefined;
    this.#scopeOptions = {
      ...options,
      dialsPods: !options.throughApiServer,
      onChange: () => this.#flushSoon(),
      onStateChange: () => {
        this.#flushSoon();
        if (!this.#closed) this.#statusTimer ??= setTimeout(() => this.#reportStatus(), STATUS_DELAY_MS);
      },
    };
    if (namespaces === 'on demand') return;
    for (const namespace of namespaces.length > 0 ? new Set(namespaces) : [undefined]) this.#addScope(namespace);
  }

  get connected(): boolean {
    return this.#scopes.every(({ synced, failure }) => synced && !failure);
  }

  start(): void {
    for (const scope of this.#scopes) scope.start();
  }

  close(): void {
    this.#closed = true;
    for (const scope of this.#scopes) scope.stop();
    clearTimeout(this.#statusTimer);
    this.#names.close();
    this.#options.api.close();
    this.#waiters.wake();
  }

  follow(namespace: string): Scope {
    const scope = this.#addScope(namespace);
    if (!this.#closed) scope.start();
    return scope;
  }

  /** Stops following a scope. It must have published nothing, since nothing is withdrawn. */
  drop(scope: Scope): void {
    scope.stop();
    this.#scopes.splice(this.#scopes.indexOf(scope), 1);
  }

  /** Resolves once `condition` holds and all that is known has been published, or else after `timeoutMs`. */
  when(condition: () => boolean, timeoutMs?: number): Promise<void> {
    return this.#waiters.wait(timeoutMs, () => this.#closed || condition());
  }

  #addScope(namespace: string | undefined): Scope {
    const state = new ClusterState(this.#allowed, (name) => this.#names.follow(name));
    const scope = new Scope(namespace, state, this.#scopeOptions);
    this.#scopes.push(scope);
    return scope;
  }

  #flushSoon(): void {
    if (this.#flushing) return;
    this.#flushing = true;
    setImmediate(() => void (this.#hasSynced ? inSlices : inSlicesWithoutRest)(this.#flush()));
  }

  /** Objects go on arriving between its steps, so each batch is taken from the state of its own moment. */
  *#flush(): Steps {
    const scopes = this.#scopes;
    const isPending = ({ state, synced }: Scope): boolean => state.hasChanges && synced;
    for (let scope = scopes.find(isPending); scope; scope = scopes.find(isPending)) {
      if (this.#closed) return;
      this.#options.publish(takeBatch(scope.state.takeChanges()));
      yield;
    }
    this.#flushing = false;
    this.#names.keepOnly((name) => scopes.some(({ state }) => state.uses(name)));
    // A gateway that may read nothing at all is not ready.
    const done = scopes.every((scope) => scope.synced || scope.missingRights.length > 0);
    this.#hasSynced ||= done && scopes.some(({ synced }) => synced);
    this.#waiters.wake();
  }

  #status(): NewEvent | undefined {
    if (!this.#scopes.some(({ synced }) => synced) && this.#options.namespaces === 'on demand') return undefined;
    const { server } = this.#options.api;
    const rights = this.#scopes.flatMap(({ missingRights }) => missingRights);
    if (rights.length > 0) {
      const choice = this.#options.namespaces === 'on demand' ? '' : ', or choose namespaces with --namespaces';
      const fix = `Grant them (examples/kubernetes has the roles)${choice}`;
      return warning(
        THE_GATEWAY,
        'ClusterForbidden',
        `The gateway's credentials need "list" and "watch" on: ${rights.join(', ')}. ${fix}`,
      );
    }
    const failure = this.#scopes.find((scope) => scope.failure)?.failure;
    if (!failure)
      return this.connected ? notice(THE_GATEWAY, 'ClusterSynced', `In step with the cluster at ${server}`) : undefined;
    const cause = messageOf(failure).replace(/^request to \S+ failed, reason: /, '');
    return warning(
      THE_GATEWAY,
      'ClusterUnreachable',
      `Cannot reach the API server at ${server}, so the last known state is served: ${cause}`,
    );
  }

  #reportStatus(): void {
    this.#statusTimer = undefined;
    const status = this.#status();
    if (!status || status.message === this.#lastStatus) return;
    this.#lastStatus = status.message;
    this.#options.report(status);
  }
}
