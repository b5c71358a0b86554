import { element } from './dom.js';
import { figure, type Rate, type Totals } from './rates.js';
import { show } from './show.js';

const SVG = 'http://www.w3.org/2000/svg';
/** The line stretches over the whole width until it has this many points. */
const MIN_STEPS = 15;

function latency(ms: number): string {
  if (ms === 0) return '–';
  return Number.isFinite(ms) ? `${figure(ms)} ms` : 'off the scale';
}

function chart(title: string, values: number[], { format = figure, tone = '', total = '' } = {}): HTMLElement {
  const [now = 0, peak] = [values.at(-1), Math.max(0, ...values)];
  const steps = Math.max(values.length - 1, MIN_STEPS);
  const top = Math.max(0, ...values.filter(Number.isFinite)) || 1;
  const points = values.map(
    (value, i) => `${100 - ((values.length - 1 - i) * 100) / steps},${10 - 10 * Math.min(1, value / top)}`,
  );
  const [svg, line] = [document.createElementNS(SVG, 'svg'), document.createElementNS(SVG, 'polyline')];
  for (const [name, value] of Object.entries({
    viewBox: '0 0 100 10',
    preserveAspectRatio: 'none',
    'aria-hidden': 'true',
  }))
    svg.setAttribute(name, value);
  line.setAttribute('points', points.join(' '));
  svg.append(line);
  const reading = element(
    'strong',
    {},
    `${format(now)} `,
    peak > 0 && element('span', { class: 'muted' }, `peak ${format(peak)}`),
  );
  return element(
    'figure',
    { class: now > 0 ? tone : '' },
    element('figcaption', {}, title),
    reading,
    total && element('p', { class: 'muted' }, total),
    svg,
  );
}

export function showCharts(history: Rate[], totals: Totals, scope: string, startedAt: string): void {
  const of = (field: keyof Rate): number[] => history.map((rate) => rate[field]);
  const since = new Date(startedAt).toLocaleString([], {
    month: 'short',
    day: 'numeric',
    hour: 'numeric',
    minute: '2-digit',
  });
  show('charts', [
    chart(`Requests a second · ${scope}`, of('requests'), { total: `${figure(totals.requests)} since ${since}` }),
    chart('Failures a second', of('failures'), { tone: 'bad', total: `${figure(totals.failures)} in all` }),
    chart('Latency: 95% within', of('p95Ms'), { format: latency }),
    chart('Open tunnels', of('tunnels')),
  ]);
}
