import { wayLine } from './cluster.js';
import { badge, element, reasonOf, TONES } from './dom.js';
import { figure, type Rates } from './rates.js';
import type { Match, Search } from './search.js';
import { show } from './show.js';

const FIRST_ROWS = 200;
const MAX_LONE_PODS = 5;

function number(value: number, label: string, tone = ''): HTMLElement {
  return element('td', { class: `number ${value > 0 ? tone : 'muted'}`, 'data-label': label }, figure(value));
}

function rowFor({ service, pod }: Match, rates: Rates, isSelected: boolean): HTMLElement {
  const { key, state, ready, total, ports = [] } = service;
  const totals = rates.totals(key);
  const link = element('a', { href: `#${key}`, ...(isSelected && { 'aria-current': 'true' }) }, key);
  return element(
    'tr',
    { 'data-key': key },
    element('td', {}, link, pod && element('p', { class: 'muted' }, `pod ${pod}`)),
    element('td', {}, badge(TONES[state], state)),
    element('td', {}, total < 0 || state === 'not served' ? '' : `${ready}/${total} ready`),
    number(rates.requestsPerSecond(key), 'req/s'),
    number(totals.requests, 'requests'),
    number(totals.failures, 'failed', 'bad'),
    number(totals.tunnels, 'tunnels'),
    element('td', { class: 'why' }, ...reasonOf(service), ...ports.map(wayLine)),
  );
}

let maxRows = FIRST_ROWS;

/** From the next redraw on. */
export function liftRowLimit(): void {
  maxRows = Number.POSITIVE_INFINITY;
}

export function showServices(found: Match[], selected: string | undefined, rates: Rates, search: Search): void {
  show(
    'services',
    found.slice(0, maxRows).map((match) => rowFor(match, rates, match.service.key === selected)),
  );
  const hidden = found.length - maxRows;
  const notes = [
    hidden > 0 && element('button', {}, `Show ${figure(hidden)} more`),
    found.length === 0 && search.text && (search.isComplete ? 'No service matches.' : 'Searching…'),
    ...search.lonePods.slice(0, MAX_LONE_PODS).map((key) => `The pod ${key} belongs to no service.`),
  ];
  show(
    'more',
    notes.map((note) => note && element('p', {}, note)),
  );
}
