// The headline, the tab's title and the banners. They are green only if all that is known is good, and fresh.
import type { Overview, ServiceRow } from '../admin/overview.js';
import type { State } from '../api/verdict.js';
import { Refusal } from './calls.js';
import { badge, byId, element, type Tone } from './dom.js';
import { figure } from './rates.js';
import { show } from './show.js';

function showHeadline(tone: Tone, text: string, title: string): void {
  show('verdict', [badge(tone, text)]);
  const context = document.querySelector('#context strong')?.textContent;
  document.title = [title, context, 'slashgate'].filter(Boolean).join(' · ');
}

function joined(parts: (string | false)[]): string {
  return parts.filter(Boolean).join(', ');
}

export function showSummary(services: ServiceRow[], alerts: string[]): void {
  if (document.body.classList.contains('stale')) return;
  const count = (state: State): number => services.filter((service) => service.state === state).length;
  const [failing, degraded, unchecked] = [count('failing'), count('degraded'), count('unchecked')];
  const all = `${figure(services.length)} service${services.length === 1 ? '' : 's'}`;
  const trouble = joined([failing > 0 && `${figure(failing)} failing`, degraded > 0 && `${figure(degraded)} degraded`]);
  const calm =
    services.length === 0
      ? 'No services'
      : `${all}, ${unchecked > 0 ? `${figure(unchecked)} unchecked` : 'none failing'}`;
  const warnings = alerts.length > 0 && `${alerts.length} warning${alerts.length === 1 ? '' : 's'}`;
  const isKnown = services.length > 0 && unchecked === 0;
  const tone = failing > 0 ? 'bad' : degraded > 0 || warnings ? 'partial' : isKnown ? 'good' : 'unknown';
  showHeadline(tone, joined([trouble ? `${trouble} of ${all}` : calm, warnings]), joined([trouble, warnings]));
}

export function showOverview({ alerts, url, version, user, contextName }: Overview): void {
  show(
    'alerts',
    alerts.map((alert) => element('p', {}, alert)),
  );
  show('about', [url && `${url} · `, `version ${version}`]);
  show('context', contextName ? ['context ', element('strong', {}, contextName)] : []);
  show('pac-url', [`${url}/proxy.pac`]);
  byId('pac').hidden = contextName === null;
  show('user', [user?.name]);
  byId('who').hidden = !user;
  byId('sign-out').hidden = !user?.canSignOut;
  document.body.classList.remove('stale');
}

/** A gateway that hangs refuses nothing, and its poll fails only much later. */
export function showLateOverview(): void {
  if (document.body.classList.contains('stale')) return;
  document.body.classList.add('stale');
  showHeadline('unknown', 'Waiting for the gateway', 'Waiting');
}

/** `lastHeard` is when the last poll succeeded. */
export function showNoOverview(error: Error, lastHeard: Date | undefined): void {
  const old = lastHeard ? ` What is shown here is from ${lastHeard.toLocaleTimeString()}.` : '';
  document.body.classList.add('stale');
  if (!(error instanceof Refusal)) {
    showHeadline('bad', 'The gateway does not answer', 'No answer');
    show('alerts', [element('p', {}, `The gateway does not answer: ${error.message}.${old}`)]);
  } else if (error.status === 401) {
    showHeadline('unknown', 'Not signed in', 'Not signed in');
    show('alerts', [element('p', {}, 'This page needs a token. ', element('button', { id: 'sign-in' }, 'Sign in'))]);
    byId('who').hidden = true;
  } else {
    showHeadline('bad', 'The gateway refuses this page', 'Refused');
    show('alerts', [element('p', {}, `The gateway answers ${error.status}: ${error.message}.${old}`)]);
  }
}
