// The page's part for requests: the list, the chosen one, and the capture switch.
import type { Overview } from '../admin/overview.js';
import type { CaptureList } from '../model/request-record.js';
import { getJson } from './calls.js';
import { badge, byId, type Child, element } from './dom.js';
import { currentPlace, linkTo, serviceKey } from './place.js';
import { RequestTail } from './request-list.js';
import { RequestPanel } from './request-panel.js';
import { isForTheApi } from './request-view.js';
import { show } from './show.js';

function timeLeft(until: string): string {
  const seconds = Math.max(0, Math.round((Date.parse(until) - Date.now()) / 1000));
  return `${Math.floor(seconds / 60)}:${`${seconds % 60}`.padStart(2, '0')} left`;
}

function switchFor(service: string, { all, writable, items }: CaptureList): Child[] {
  if (all) return [badge('good', 'Capturing all services, by --inspect')];
  const keys = items.map(({ namespace, name }) => `${namespace}/${name}`);
  const item = items[keys.indexOf(service)];
  if (item && !item.until) return [badge('good', `Capturing ${service}, by its setting inspect`)];
  if (!service || !writable) {
    const advice = writable ? 'Choose a service to capture its headers and bodies.' : '';
    return [element('span', { class: 'muted' }, keys.length > 0 ? `Capturing ${keys.join(', ')}` : advice)];
  }
  return [
    element('span', { class: item ? 'good' : 'muted' }, item?.until ? timeLeft(item.until) : 'headers and bodies'),
    element(
      'button',
      { role: 'switch', 'aria-checked': `${item !== undefined}`, value: service },
      `Capture ${service}`,
    ),
  ];
}

export class Inspector {
  readonly #tail = new RequestTail();
  readonly #panel = new RequestPanel();
  #captures: CaptureList | undefined;
  /** Counts the uses of the switch, so that an older answer does not undo one. */
  #switches = 0;
  #service: string | undefined;

  constructor() {
    const services = byId<HTMLSelectElement>('request-service');
    services.addEventListener('change', () => {
      // The other filters stay as the user has set them.
      this.#service = services.value;
      location.assign(linkTo({ service: services.value, request: '' }));
    });
    byId('capture').addEventListener('click', ({ target }) => {
      if (target instanceof HTMLButtonElement) void this.#switch(target.value, target.ariaChecked !== 'true');
    });
  }

  get isRefused(): boolean {
    return this.#tail.isRefused;
  }

  showLost(): void {
    show('tail-state', ['reconnecting…']);
  }

  /** The next `follow` sets the filters as for another service. */
  forgetService(): void {
    this.#service = undefined;
  }

  /** Call it when the URL has changed. If the service is another, `hasFailures` says whether to show only those. */
  async follow(hasFailures: boolean): Promise<void> {
    const { service, request } = currentPlace();
    const isOther = service !== this.#service;
    this.#service = service;
    if (isOther) this.#tail.showOnlyFailures(hasFailures);
    this.#tail.draw();
    await Promise.all([this.#tail.load(), this.#panel.choose(request)]);
    this.#drawSwitch();
  }

  async refresh({ tallies }: Overview): Promise<void> {
    this.#tail.offerServices(Object.keys(tallies));
    await this.#tail.load();
    if (this.isRefused) return;
    const switches = this.#switches;
    const [captures] = await Promise.all([
      getJson<CaptureList>('api/v1/captures').catch(() => this.#captures),
      this.#panel.refresh(),
    ]);
    if (switches !== this.#switches) return;
    this.#captures = captures;
    this.#panel.isWritable = captures?.writable ?? true;
    this.#drawSwitch();
  }

  async #switch(service: string, isOn: boolean): Promise<void> {
    try {
      this.#captures = await getJson<CaptureList>(
        `api/v1/captures/${service}`,
        {},
        { method: isOn ? 'PUT' : 'DELETE' },
      );
      show('capture-problem', []);
    } catch (error) {
      show('capture-problem', [(error as Error).message]);
    }
    this.#switches++;
    this.#drawSwitch();
  }

  /** Without a chosen service, the switch is for that of the chosen request. */
  #drawSwitch(): void {
    const { record } = this.#panel;
    const ofRecord = record?.service && !isForTheApi(record) ? `${record.namespace}/${record.service}` : '';
    const key = currentPlace().service || serviceKey(ofRecord);
    if (this.#captures) show('capture', switchFor(key, this.#captures));
  }
}
