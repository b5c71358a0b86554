// Under `slashgate proxy`, the page is the cluster's index too.
import type { Listing, Overview, ServiceRow } from '../admin/overview.js';
import type { PortWays } from '../admin/proxy-view.js';
import { getJson } from './calls.js';
import { type Child, copyButton, element } from './dom.js';
import { show } from './show.js';

/** A large cluster's list is much work, so an open tab asks again only when it is looked at, and no sooner than this. */
const FRESH_MS = 30_000;

export function commandLine(command: string): Child[] {
  return [element('code', {}, command), ' ', copyButton('Copy', command)];
}

export function wayLine({ label, url, hostnameUrl, command }: PortWays): HTMLElement {
  const link = element('a', { href: hostnameUrl || url }, hostnameUrl ? new URL(hostnameUrl).host : label);
  return element('p', { class: 'way' }, ...(command ? commandLine(command) : [link]));
}

/** The services of the namespaces that are not followed. */
export class ClusterIndex {
  readonly #onChange: () => void;
  #listed: Listing['services'] = [];
  #askedAt: number | undefined;
  /** The first list is on its way. */
  isLoading = false;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Does nothing after the first call. */
  start(): void {
    if (this.#askedAt !== undefined) return;
    this.isLoading = true;
    void this.#list();
    window.addEventListener('focus', () => Date.now() - (this.#askedAt ?? 0) > FRESH_MS && void this.#list());
    // A browser keeps a service worker until it looks for a newer script, and the gateway then ends those of untrusted apps.
    void navigator.serviceWorker?.getRegistrations().then((all) => Promise.allSettled(all.map((one) => one.update())));
  }

  /** In a followed namespace the gateway's own rows are newer. */
  rowsWith({ services }: Overview): ServiceRow[] {
    const namespaceOf = ({ key }: { key: string }): string | undefined => key.split('/')[0];
    const followed = new Set(services.map(namespaceOf));
    const others = this.#listed.filter((service) => !followed.has(namespaceOf(service)));
    return [
      ...services,
      ...others.map((each): ServiceRow => ({ ...each, state: 'unchecked', why: '', ready: 0, total: -1 })),
    ];
  }

  async #list(): Promise<void> {
    this.#askedAt = Date.now();
    try {
      const { services, note } = await getJson<Listing>('page/listing', {}, { signal: null });
      this.#listed = services;
      show('listing', [note]);
    } catch (error) {
      show('listing', [element('span', { class: 'bad' }, (error as Error).message)]);
      setTimeout(() => this.#list(), FRESH_MS);
    }
    this.isLoading = false;
    this.#onChange();
  }
}
