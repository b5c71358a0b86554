import type { RequestList, RequestSummary } from '../model/request-record.js';
import { getJson, Refusal, urlOf } from './calls.js';
import { byId, element } from './dom.js';
import { currentPlace, linkTo } from './place.js';
import { clockTime, duration, statusBadge, whereTo, withoutPrefix } from './request-view.js';
import { show } from './show.js';

const MAX_SERVICE_OPTIONS = 200;

function rowFor(request: RequestSummary): HTMLElement {
  const { id, time, method, path, durationMs, error, replayOf, captured, attempts } = request;
  const place = currentPlace();
  const remarks = [
    clockTime(time),
    whereTo(request),
    replayOf && 'replay',
    attempts.length > 1 && `${attempts.length} attempts`,
    captured && 'captured',
  ];
  const link = element(
    'a',
    { href: linkTo({ ...place, request: id }), ...(id === place.request && { 'aria-current': 'true' }) },
    statusBadge(request),
    element('span', { class: 'target', title: path }, element('strong', {}, method), ` ${withoutPrefix(path)}`),
    element('span', { class: 'muted number' }, duration(durationMs)),
    element('span', { class: 'muted remarks' }, remarks.filter(Boolean).join(' · ')),
    error && element('span', { class: 'remarks' }, error),
  );
  return element('li', { 'data-key': id }, link);
}

/** The live list of requests, with its filters. */
export class RequestTail {
  readonly #search = byId<HTMLInputElement>('request-search');
  readonly #status = byId<HTMLSelectElement>('request-status');
  #items: RequestSummary[] = [];
  #isPaused = false;
  #isPointedAt = false;
  /** The URL whose answer is on its way, and the one whose answer is shown. */
  #asked = '';
  #shown = '';
  /** The gateway shows this visitor no requests. */
  isRefused = false;

  constructor() {
    for (const control of [this.#search, this.#status]) control.addEventListener('input', () => this.load());
    byId('pause').addEventListener('click', () => {
      this.#isPaused = !this.#isPaused;
      byId('pause').textContent = this.#isPaused ? 'Resume' : 'Pause';
      void this.load();
    });
    // Not `:hover`, which also holds once the page has scrolled the list under a resting pointer.
    for (const type of ['pointermove', 'pointerleave'])
      byId('requests').addEventListener(type, () => {
        this.#isPointedAt = type === 'pointermove';
      });
  }

  showOnlyFailures(isOn: boolean): void {
    this.#status.value = isOn ? 'failed' : '';
  }

  /** `keys` are the services that have had a request. */
  offerServices(keys: string[]): void {
    const { service } = currentPlace();
    const offered = new Set([service, ...keys.filter((key) => !key.endsWith('/')).slice(0, MAX_SERVICE_OPTIONS), '']);
    const options = [...offered]
      .sort()
      .map((key) => element('option', { value: key, ...(key === service && { selected: '' }) }, key || 'All services'));
    show('request-service', options);
  }

  /** Heavy traffic replaces every row each second, so rows stay while the user aims at one, but not once they are in another window. */
  get #state(): string {
    if (this.#isPaused) return 'paused';
    const isAimedAt = this.#isPointedAt || document.querySelector('#requests a:focus-visible') !== null;
    return isAimedAt && document.hasFocus() ? 'held while you choose' : 'live';
  }

  /** A change of the filters is answered even while the list is not live. */
  async load(): Promise<void> {
    const query = { service: currentPlace().service, status: this.#status.value, search: this.#search.value.trim() };
    const url = urlOf('api/v1/requests', query);
    const isKept = (): boolean => url === this.#shown && this.#state !== 'live';
    show('tail-state', [this.#state]);
    if (url === this.#asked) return;
    this.#asked = isKept() ? '' : url;
    if (!this.#asked) return;
    const list = await getJson<RequestList>('api/v1/requests', query).catch((error: Error) => error);
    if (url !== this.#asked) return;
    this.#asked = '';
    this.isRefused = list instanceof Refusal && list.status === 403;
    byId('inspector').classList.toggle('refused', this.isRefused);
    if (list instanceof Error) {
      show('no-requests', [this.isRefused ? `Not shown: ${list.message}.` : `Not up to date: ${list.message}.`]);
      return;
    }
    if (isKept()) return;
    this.#shown = url;
    this.#items = list.items;
    byId<HTMLAnchorElement>('export').href = urlOf('api/v1/requests/har', query);
    const isFiltered = Object.values(query).some(Boolean);
    show('no-requests', [this.#items.length === 0 && (isFiltered ? 'No request matches.' : 'No requests yet.')]);
    this.draw();
  }

  draw(): void {
    show('requests', this.#items.map(rowFor));
  }
}
