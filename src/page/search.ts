import type { ServiceRow } from '../admin/overview.js';
import type { FoundPod } from '../admin/pod-search.js';
import type { State } from '../api/verdict.js';
import { getJson } from './calls.js';

const WORST_FIRST: State[] = ['failing', 'degraded', 'unchecked', 'ok', 'not served'];

export interface Match {
  service: ServiceRow;
  /** The name of the pod that it was found by. */
  pod: string | undefined;
}

/** What the search box finds. Services are at hand, and pods are asked for. */
export class Search {
  readonly #box: HTMLInputElement;
  #pods: { text: string; found: FoundPod[] } = { text: '', found: [] };

  constructor(box: HTMLInputElement) {
    this.#box = box;
  }

  get text(): string {
    return this.#box.value.trim().toLowerCase();
  }

  /** The pods for this text have been asked for, and have come. */
  get isComplete(): boolean {
    return this.text === '' || this.#pods.text === this.text;
  }

  /** The pods that were found and are no service's endpoint. */
  get lonePods(): string[] {
    return this.#foundPods.flatMap(({ key, services }) => (services.length === 0 ? key : []));
  }

  readonly matches = (candidate: string): boolean => {
    const lower = candidate.toLowerCase();
    return this.text.split(/\s+/).every((word) => lower.includes(word));
  };

  async findPods(): Promise<void> {
    const { text } = this;
    const found = text ? await getJson<FoundPod[]>('page/pods', { search: text }) : [];
    if (text === this.text) this.#pods = { text, found };
  }

  /** Exact names come first, then the worst, and last those that are not followed. Among equals, a past failure counts. */
  among(services: readonly ServiceRow[], hasFailed: (key: string) => boolean): Match[] {
    const { text } = this;
    const isExact = (key: string | undefined): boolean => `/${key}`.toLowerCase().endsWith(`/${text}`);
    const podOf = new Map(
      this.#foundPods.toReversed().flatMap((pod) => pod.services.map((key) => [key, pod.key] as const)),
    );
    const ranked = services.flatMap((service) => {
      const { key, state, why } = service;
      const pod = podOf.get(key);
      const isOwn = this.matches(`${key} ${state} ${why}`);
      if (!isOwn && !pod) return [];
      const exactness = isExact(key) ? 0 : pod && isExact(pod) ? 1 : 2;
      const badness = service.total < 0 ? WORST_FIRST.length : WORST_FIRST.indexOf(state);
      const rank = exactness * (WORST_FIRST.length + 1) + badness + (hasFailed(key) ? 0 : 0.5);
      return { service, pod: exactness === 1 || !isOwn ? pod?.split('/')[1] : undefined, rank };
    });
    return ranked.sort((a, b) => a.rank - b.rank || (a.service.key < b.service.key ? -1 : 1));
  }

  /** While the next answer is on its way, the pods of the last one that still match. */
  get #foundPods(): FoundPod[] {
    return this.text ? this.#pods.found.filter(({ key }) => this.matches(key)) : [];
  }
}
