import { quoted } from '../../base/text.js';
import type { ClusterApi } from '../../kube/cluster-api.js';
import { type ApiObject, pagesOf, Reflector, type ReflectorOptions } from '../../kube/reflector.js';
import { FORBIDDEN } from '../../model/cluster-link.js';
import { type Report, subjectOf, warning } from '../../model/event.js';
import type { Limits } from '../../model/settings.js';
import { Checker, showFinding } from '../manifests/fields.js';
import type { ServiceObject } from '../manifests/objects.js';
import { readService } from '../manifests/read-service.js';
import { readEndpointSlice } from '../manifests/read-slice.js';
import { ANNOTATION_PREFIX } from '../manifests/settings.js';
import { dropForbidden } from './cluster-guard.js';
import type { ClusterState } from './cluster-state.js';
import { readClusterPod } from './read-cluster-pod.js';

export interface ScopeOptions extends Pick<ReflectorOptions, 'api' | 'watchTimeoutMs' | 'onStateChange'> {
  report: Report;
  dialsPods: boolean;
  /** What the flags allow. */
  limits: Limits;
  /** `state` has something new. */
  onChange(): void;
}

function pathOf(group: string, resource: string, namespace: string | undefined): string {
  return `${group}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`;
}

function noLocalFiles(): never {
  throw new Error("a cluster's objects may not name files on the gateway's host; give it with --set");
}

/** Without `limits`, forbidden settings are not dropped, so the result may be shown but not served. */
function readClusterService(raw: ApiObject, report: Report, limits?: Limits): ServiceObject | undefined {
  const checker = new Checker();
  const service = readService(raw, checker, noLocalFiles, checker.warnings);
  for (const [name, why] of service && limits ? dropForbidden(service.settings, limits) : [])
    checker.warn(['metadata', 'annotations', ANNOTATION_PREFIX + name], why);
  for (const finding of [...checker.errors, ...checker.warnings])
    report(warning(subjectOf('Service', raw.metadata), 'InvalidSetting', showFinding(finding)));
  return service;
}

/** The services of one namespace or of all, read once and not followed. */
export async function listServices(
  api: Pick<ClusterApi, 'get'>,
  namespace: string | undefined,
  signal: AbortSignal,
): Promise<ServiceObject[]> {
  const services: ServiceObject[] = [];
  // What is wrong with a service's settings is reported once its namespace is used.
  for await (const { items } of pagesOf({ api, path: pathOf('/api/v1', 'services', namespace) }, signal))
    services.push(...(items ?? []).flatMap((raw) => readClusterService(raw, () => {}) ?? []));
  return services;
}

/** The Services, EndpointSlices and Pods of one namespace, or of all. It needs nothing from any other scope. */
export class Scope {
  /** By resource. */
  readonly #reflectors = new Map<string, Reflector>();
  readonly #title: string;

  constructor(
    namespace: string | undefined,
    readonly state: ClusterState,
    options: ScopeOptions,
  ) {
    this.#title = namespace ? `namespace ${quoted(namespace)}` : 'all namespaces';
    const follow = (group: string, resource: string, store: ReflectorOptions['onObject']): void => {
      const onObject: typeof store = (key, raw) => {
        store(key, raw);
        options.onChange();
      };
      this.#reflectors.set(resource, new Reflector({ ...options, path: pathOf(group, resource, namespace), onObject }));
    };
    follow('/api/v1', 'services', (key, raw) =>
      state.setService(key, raw && readClusterService(raw, options.report, options.limits)),
    );
    follow('/apis/discovery.k8s.io/v1', 'endpointslices', (key, raw) =>
      state.setSlice(key, raw && readEndpointSlice(raw, new Checker())),
    );
    follow('/api/v1', 'pods', (key, raw) => state.setPod(key, raw && readClusterPod(raw, options.dialsPods)));
  }

  /** Each collection has been listed whole. Before that, a slice would seem to name pods that do not exist. */
  get synced(): boolean {
    return [...this.#reflectors.values()].every(({ synced }) => synced);
  }

  get failure(): (Error & { statusCode?: number }) | undefined {
    return [...this.#reflectors.values()].find(({ failure }) => failure)?.failure;
  }

  /** What the API server forbids, such as `pods in namespace "shop"`. */
  get missingRights(): string[] {
    return [...this.#reflectors].flatMap(([resource, { failure }]) =>
      failure?.statusCode === FORBIDDEN ? `${resource} in ${this.#title}` : [],
    );
  }

  start(): void {
    for (const reflector of this.#reflectors.values()) void reflector.run();
  }

  /** Retries the failed watches at once. Returns a function that says whether those retries are over. */
  retryNow(): () => boolean {
    const failed = [...this.#reflectors.values()].flatMap((reflector) =>
      reflector.failure ? { reflector, failure: reflector.failure } : [],
    );
    for (const { reflector } of failed) reflector.hurry();
    return () => failed.every(({ reflector, failure }) => reflector.failure !== failure);
  }

  stop(): void {
    for (const reflector of this.#reflectors.values()) reflector.stop();
  }
}
