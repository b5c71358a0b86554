import { keyOf, type Service } from '../model/service.js';
import { chosenNamesIn } from '../model/settings.js';

type Named = Pick<Service, 'namespace' | 'name' | 'settings'>;

/** Where one name of the setting `hostnames` leads. */
export interface ChosenHost {
  chosen: string;
  namespace: string;
  name: string;
  port: string;
}

function hostsOf({ namespace, name, settings }: Named): ChosenHost[] {
  return chosenNamesIn(settings).map(({ chosen, port }) => ({ chosen, namespace, name, port }));
}

/** The names of the setting `hostnames`, of all services. The loader has refused any that two of them claim. */
export class ChosenNames {
  readonly #hosts = new Map<string, ChosenHost>();
  readonly #reserved = new Set<string>();

  get isEmpty(): boolean {
    return this.#hosts.size === 0;
  }

  get(hostname: string): ChosenHost | undefined {
    return this.#hosts.get(hostname);
  }

  /**
   * For a name from `--set`, which holds while a cluster's service is gone or not yet read. It would otherwise become an
   * origin of the gateway itself, with the app's scripts and service worker still on it.
   */
  reserve(service: Named): void {
    this.update(undefined, service);
    for (const { chosen } of hostsOf(service)) this.#reserved.add(chosen);
  }

  update(before: Named | undefined, after: Named | undefined): void {
    for (const host of before ? hostsOf(before) : []) {
      // Another service may have taken it over, earlier in the same reload.
      const isStillItsOwn = keyOf(this.#hosts.get(host.chosen) ?? host) === keyOf(host);
      if (isStillItsOwn && !this.#reserved.has(host.chosen)) this.#hosts.delete(host.chosen);
    }
    for (const host of after ? hostsOf(after) : []) this.#hosts.set(host.chosen, host);
  }
}
