import { quoted } from '../base/text.js';
import { Follower, type Reader } from './follower.js';
import { collectionPath, type Kind, POD, SERVICE, type Target } from './kinds.js';
import {
  findPodPort,
  findServicePort,
  isRunning,
  type Owner,
  type Pod,
  readySince,
  selectorOf,
  targetPortOf,
} from './objects.js';

/** Where a connection may go. */
export interface PodPort {
  namespace: string;
  name: string;
  uid: string;
  port: number;
  /** It is being deleted. Only a pod that the user named is still tried then. */
  stopping: boolean;
}

export interface Found {
  /** Never empty. The best is first. */
  podPorts: [PodPort, ...PodPort[]];
  /** The number of the service's port, if it is one. */
  servicePort: number | undefined;
}

/** The object is there, but none of its pods can take a connection now. */
export class NoPodError extends Error {}

/** Finds the pods that one TYPE/NAME stands for, as they are now. */
export class PodFinder {
  /** Such as `service/web`. */
  readonly title: string;
  readonly kind: Kind;
  readonly namespace: string;
  readonly #object: Follower<Owner | Pod>;
  readonly #waiting = new Set<() => void>();
  #selected: { labelSelector: string; pods: Follower<Pod> } | undefined;
  #preferredUid: string | undefined;
  #stopped = false;

  constructor(
    readonly api: Reader,
    { kind, namespace, name }: Target,
  ) {
    this.kind = kind;
    this.namespace = namespace;
    this.title = `${kind.name}/${name}`;
    this.#object = new Follower(api, collectionPath(kind, namespace), { name }, this.#wake);
  }

  async read(fresh: boolean): Promise<Owner | Pod> {
    const [object] = await this.#object.read(fresh);
    if (!object) throw new Error(`not found in the namespace ${quoted(this.namespace)}`);
    return object;
  }

  /** Rejects with the reason if there is no pod for this port. */
  async find(remote: number | string, fresh: boolean): Promise<Found> {
    const object = await this.read(fresh);
    if (this.kind === POD) return { podPorts: [findInPod(object as Pod, remote)], servicePort: undefined };
    const owner = object as Owner;
    const servicePort = this.kind === SERVICE ? findServicePort(owner, remote) : undefined;
    const pods = await this.#readyPods(owner, fresh);
    const podPorts = withPort(pods, servicePort ? targetPortOf(owner, servicePort) : remote);
    return { podPorts, servicePort: servicePort?.port };
  }

  /** Connections stay with a pod that works, as they do with kubectl: a session may span several. */
  prefer({ uid }: PodPort): void {
    this.#preferredUid = uid;
  }

  /** Resolves when a watch reports a change, after `timeoutMs`, or when `signal` aborts. */
  nextChange(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const done = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', done);
        this.#waiting.delete(done);
        resolve();
      };
      const timer = setTimeout(done, timeoutMs);
      signal?.addEventListener('abort', done);
      this.#waiting.add(done);
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#object.stop();
    this.#selected?.pods.stop();
    this.#wake();
  }

  readonly #wake = (): void => {
    for (const done of this.#waiting) done();
  };

  async #readyPods(owner: Owner, fresh: boolean): Promise<Pod[]> {
    const labelSelector = selectorOf(owner);
    if (!labelSelector) throw new Error('it has no selector, so it has no pods; name a pod');
    if (this.#stopped) throw new Error('it is no longer followed');
    if (this.#selected?.labelSelector !== labelSelector) {
      this.#selected?.pods.stop();
      const path = collectionPath(POD, this.namespace);
      this.#selected = { labelSelector, pods: new Follower(this.api, path, { labelSelector }, this.#wake) };
    }
    const pods = await this.#selected.pods.read(fresh);
    if (pods.length === 0) throw new NoPodError(`no pod matches ${quoted(labelSelector)}`);
    const ready = pods.filter(
      (pod) =>
        isRunning(pod) &&
        !pod.metadata.deletionTimestamp &&
        (readySince(pod) !== undefined || owner.spec.publishNotReadyAddresses),
    );
    if (ready.length === 0) throw new NoPodError('none of its pods is ready');
    // The preferred pod, and then the one that has been ready longest.
    const rank = (pod: Pod): string =>
      pod.metadata.uid === this.#preferredUid ? '' : `${readySince(pod) ?? 'never'} ${pod.metadata.name}`;
    return ready.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  }
}

function podPortOf(pod: Pod, port: number | string): PodPort {
  const { namespace, name, uid, deletionTimestamp } = pod.metadata;
  return { namespace, name, uid, port: findPodPort(pod, port), stopping: deletionTimestamp !== undefined };
}

/** A pod that the user named need not be ready: that may be why they want to look. */
function findInPod(pod: Pod, port: number | string): PodPort {
  const found = podPortOf(pod, port);
  if (!isRunning(pod)) throw new NoPodError(`it is ${pod.status?.phase ?? 'Pending'}, not Running`);
  return found;
}

/** During a rollout, a port's name may have another number in each pod, or be missing from some. */
function withPort(pods: readonly Pod[], port: number | string): Found['podPorts'] {
  let problem: unknown;
  const [first, ...rest] = pods.flatMap((pod) => {
    try {
      return podPortOf(pod, port);
    } catch (error) {
      problem ??= error;
      return [];
    }
  });
  if (!first) throw problem;
  return [first, ...rest];
}
