import { forEachInSlices } from '../base/pacer.js';
import { keyOf } from '../model/service.js';
import type { LivePod } from '../table/live-pod.js';
import type { AdminContext } from './admin-context.js';
import { isShown } from './proxy-view.js';

const MAX_FOUND = 200;

export interface FoundPod {
  key: string;
  /** The keys of the services that it is an endpoint of. */
  services: string[];
}

/** The pods whose `namespace/name` has every word, exact names first. A large cluster has too many to search in the page. */
export async function findPods({ table, proxy }: AdminContext, search: string): Promise<FoundPod[]> {
  const text = search.trim().toLowerCase();
  const words = text.split(/\s+/);
  const exact: LivePod[] = [];
  const others: LivePod[] = [];
  await forEachInSlices(table.pods.all(), (pod) => {
    const key = keyOf(pod.spec).toLowerCase();
    if (!words.every((word) => key.includes(word))) return;
    if (proxy && !table.servicesOf(pod).some(({ spec }) => isShown(spec, proxy))) return;
    if (key === text || key.endsWith(`/${text}`)) exact.push(pod);
    else if (others.length < MAX_FOUND) others.push(pod);
  });
  return [...exact, ...others].slice(0, MAX_FOUND).map((pod) => ({
    key: keyOf(pod.spec),
    services: table.servicesOf(pod).flatMap(({ spec }) => (isShown(spec, proxy) ? keyOf(spec) : [])),
  }));
}
