import { Networks } from '../../base/address.js';
import { messageOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import type { ClusterApi } from '../../kube/cluster-api.js';
import { type ApiObject, Reflector } from '../../kube/reflector.js';
import type { Publish } from '../../model/change.js';
import { type NewEvent, notice, type Report, subjectOf, THE_GATEWAY, warning } from '../../model/event.js';
import type { Source } from '../../model/source.js';
import { Checker, showPath } from '../manifests/fields.js';
import type { ServiceObject } from '../manifests/objects.js';
import { readService } from '../manifests/read-service.js';
import { readEndpointSlice } from '../manifests/read-slice.js';
import { type Lookup, Names } from '../names.js';
import { ClusterState } from './cluster-state.js';
import { readClusterPod } from './read-cluster-pod.js';

/** The collections fail and recover within moments of each other, and that makes one event. */
const STATUS_DELAY_MS = 300;
const FORBIDDEN = 403;

export interface ClusterSourceOptions {
  api: Pick<ClusterApi, 'server' | 'get' | 'watch' | 'close'>;
  /** Empty for all. */
  namespaces: readonly string[];
  allowedCidrs: readonly string[];
  watchTimeoutMs: number;
  lookup: Lookup;
  dnsRefreshMs: number;
  report: Report;
  publish: Publish;
}

function noLocalFiles(): never {
  throw new Error("a cluster's objects may not name files on the gateway's host; give it with --set");
}

/** Follows a cluster's Services, EndpointSlices and Pods. While the API server is away, the last state stands. */
export class ClusterSource implements Source {
  /** Resolves when every collection has been listed and published, or on `close`. */
  readonly synced: Promise<void>;
  readonly #options: ClusterSourceOptions;
  readonly #state: ClusterState;
  readonly #names: Names;
  /** Each with the words for the right that it needs. */
  readonly #reflectors = new Map<Reflector, string>();
  #onSynced = (): void => {};
  #flushing: NodeJS.Immediate | undefined;
  #statusTimer: NodeJS.Timeout | undefined;
  #lastStatus = '';

  constructor(options: ClusterSourceOptions) {
    const { namespaces, allowedCidrs, lookup, dnsRefreshMs } = options;
    this.#options = options;
    this.synced = new Promise((resolve) => {
      this.#onSynced = resolve;
    });
    this.#names = new Names(lookup, dnsRefreshMs, (name) => {
      this.#state.touch(name);
      this.#flushSoon();
    });
    this.#state = new ClusterState(allowedCidrs.length > 0 ? new Networks(allowedCidrs) : undefined, (name) => {
      void this.#names.add([name]);
      return this.#names.resolve(name);
    });
    const state = this.#state;
    for (const namespace of namespaces.length > 0 ? new Set(namespaces) : [undefined]) {
      this.#follow('/api/v1', 'services', namespace, (key, raw) =>
        state.setService(key, raw && this.#readService(raw)),
      );
      this.#follow('/apis/discovery.k8s.io/v1', 'endpointslices', namespace, (key, raw) =>
        state.setSlice(key, raw && readEndpointSlice(raw, new Checker())),
      );
      this.#follow('/api/v1', 'pods', namespace, (key, raw) => state.setPod(key, raw && readClusterPod(raw)));
    }
  }

  get connected(): boolean {
    return [...this.#reflectors.keys()].every(({ synced, failure }) => synced && !failure);
  }

  /** The credentials were checked when `api` was made, and an API server that is away refuses no start. */
  async prepare(): Promise<void> {}

  /** It has no files. */
  async reload(): Promise<void> {}

  start(): void {
    for (const reflector of this.#reflectors.keys()) void reflector.run();
  }

  close(): void {
    for (const reflector of this.#reflectors.keys()) reflector.stop();
    clearImmediate(this.#flushing);
    clearTimeout(this.#statusTimer);
    this.#names.close();
    this.#options.api.close();
    this.#onSynced();
  }

  #follow(
    group: string,
    resource: string,
    namespace: string | undefined,
    store: (key: string, raw?: ApiObject) => void,
  ): void {
    const reflector = new Reflector({
      ...this.#options,
      path: `${group}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`,
      onObject: (key, raw) => {
        store(key, raw);
        this.#flushSoon();
      },
      onStateChange: () => {
        this.#flushSoon();
        this.#statusTimer ??= setTimeout(() => this.#reportStatus(), STATUS_DELAY_MS);
      },
    });
    this.#reflectors.set(
      reflector,
      `${resource} in ${namespace ? `namespace ${quoted(namespace)}` : 'all namespaces'}`,
    );
  }

  #readService(raw: ApiObject): ServiceObject | undefined {
    const checker = new Checker();
    const service = readService(raw, checker, noLocalFiles, checker.warnings);
    for (const { path, message } of [...checker.errors, ...checker.warnings]) {
      this.#options.report(
        warning(subjectOf('Service', raw.metadata), 'InvalidSetting', `${showPath(path)}: ${message}`),
      );
    }
    return service;
  }

  /** Nothing is published before the first sync, when a slice would seem to name pods that do not exist. */
  #flushSoon(): void {
    this.#flushing ??= setImmediate(() => {
      this.#flushing = undefined;
      if (![...this.#reflectors.keys()].every(({ synced }) => synced)) return;
      const changes = this.#state.takeChanges();
      this.#names.keepOnly((name) => this.#state.uses(name));
      if (changes.length > 0) this.#options.publish(changes);
      this.#onSynced();
    });
  }

  #status(): NewEvent | undefined {
    const { server } = this.#options.api;
    const failing = [...this.#reflectors].filter(([{ failure }]) => failure);
    const rights = failing.filter(([{ failure }]) => failure?.statusCode === FORBIDDEN).map(([, right]) => right);
    if (rights.length > 0) {
      const fix = 'Grant them (examples/kubernetes has the roles), or choose namespaces with --namespaces';
      return warning(
        THE_GATEWAY,
        'ClusterForbidden',
        `The gateway's credentials need "list" and "watch" on: ${rights.join(', ')}. ${fix}`,
      );
    }
    const failure = failing[0]?.[0].failure;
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
