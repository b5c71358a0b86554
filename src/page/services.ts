import type { ServiceRow } from '../api/admin/overview.js';
import { badge, byId, element, show } from './dom.js';
import { figure, type Rate } from './rates.js';

const MAX_ROWS = 200;

export interface Row extends ServiceRow, Omit<Rate, 'p95Ms'> {}

function toneOf({ ready, total, errors, requests }: Row): 'good' | 'partial' | 'bad' {
  if (ready === 0 || errors > requests / 2) return 'bad';
  return ready < total || errors > 0 ? 'partial' : 'good';
}

export function worstFirst(rows: Row[]): Row[] {
  const rank = (row: Row): number => ['bad', 'partial', 'good'].indexOf(toneOf(row));
  return rows.sort((a, b) => rank(a) - rank(b) || (a.key < b.key ? -1 : 1));
}

export function showVerdict(rows: Row[]): void {
  const count = (tone: string): number => rows.filter((row) => toneOf(row) === tone).length;
  const [bad, partial] = [count('bad'), count('partial')];
  const trouble = [bad > 0 && `${bad} failing`, partial > 0 && `${partial} degraded`].filter(Boolean).join(', ');
  const all = `${figure(rows.length)} service${rows.length === 1 ? '' : 's'}`;
  show('verdict', [
    badge(
      bad > 0 ? 'bad' : partial > 0 ? 'partial' : 'good',
      trouble ? `${trouble} of ${all}` : `${all}, none failing`,
    ),
  ]);
  document.title = trouble ? `${trouble} · slashgate` : 'slashgate';
}

export function showServices(rows: Row[], selected: string | undefined): void {
  const number = (value: number, tone = ''): HTMLElement =>
    element('td', { class: `number ${value > 0 ? tone : 'muted'}` }, figure(value));
  const rowFor = (row: Row): HTMLElement =>
    element(
      'tr',
      {},
      element(
        'td',
        {},
        element('a', { href: `#${row.key}`, ...(row.key === selected && { 'aria-current': 'true' }) }, row.key),
      ),
      element('td', {}, badge(toneOf(row), `${row.ready}/${row.total} ready`)),
      number(row.requests),
      number(row.errors, 'bad'),
      number(row.tunnels),
      element('td', {}, row.why),
    );
  show('services', rows.slice(0, MAX_ROWS).map(rowFor));
  const hidden = rows.length - MAX_ROWS;
  byId('more').textContent =
    hidden > 0 ? `${figure(hidden)} more; search to find them.` : rows.length === 0 ? 'No service matches.' : '';
}
