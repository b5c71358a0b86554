// The status page's script. It runs in the browser, and imports only types from the rest of the source.
import type { Overview } from '../api/admin/overview.js';
import { showCharts } from './charts.js';
import { detailOf } from './detail.js';
import { byId, element, getJson, show } from './dom.js';
import { EventFeed } from './events.js';
import { Rates } from './rates.js';
import { showServices, showVerdict, worstFirst } from './services.js';
import { enableTryBox } from './try-box.js';

const POLL_MS = 1000;

const search = byId<HTMLInputElement>('search');
const matches = (text: string): boolean =>
  search.value
    .toLowerCase()
    .split(' ')
    .every((word) => text.toLowerCase().includes(word));
const rates = new Rates();
const feed = new EventFeed(matches);
let overview: Overview | undefined;
let drawings = 0;

function showAlerts(alerts: string[]): void {
  show(
    'alerts',
    alerts.map((alert) => element('p', {}, alert)),
  );
}

function showUser({ user }: Overview): void {
  byId('who').hidden = !user;
  byId('user').textContent = user?.name ?? '';
  byId('sign-out').hidden = !user?.canSignOut;
}

/** Until a service is chosen, the details are those of the worst one and the charts those of all. */
async function draw(): Promise<void> {
  if (!overview) return;
  const failures = feed.failures();
  const rows = overview.services.map((service) => {
    const recent = rates.recent(service.key);
    return {
      ...service,
      ...recent,
      why: service.why || (recent.errors > 0 ? (failures.get(service.key) ?? 'it answers with 5xx') : ''),
    };
  });
  const found = worstFirst(rows.filter(({ key, why }) => matches(`${key} ${why}`)));
  const chosen = rows.find(({ key }) => `#${key}` === location.hash)?.key;
  const detailed = chosen ?? found[0]?.key;
  showVerdict(rows);
  showServices(found, detailed);
  showCharts(rates.history(chosen), chosen ?? 'all services');

  const drawing = ++drawings;
  const detail = detailed
    ? await detailOf(detailed).catch((error: Error) => [element('p', { class: 'bad' }, error.message)])
    : [];
  if (drawing !== drawings) return;
  byId('detail-title').textContent = detailed ?? 'Details';
  show('detail', detail);
}

async function poll(): Promise<void> {
  try {
    overview = await getJson<Overview>('page/overview');
    rates.add(overview);
    showAlerts(overview.alerts);
    byId('about').textContent = `${overview.url} · version ${overview.version}`;
    showUser(overview);
    await draw();
  } catch (error) {
    // The session is over, and the same URL now gives the sign-in page.
    if (overview && (error as Error).cause === 401) return location.reload();
    showAlerts([`The gateway does not answer, so what is shown here is old: ${(error as Error).message}`]);
  }
  setTimeout(poll, POLL_MS);
}

/** `/` searches, the arrows walk the services, Enter chooses one, and Escape starts over. */
function onKey(event: KeyboardEvent): void {
  const links = [search, ...byId('services').querySelectorAll('a')];
  const at = links.indexOf(document.activeElement as HTMLAnchorElement);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === '/' && !(event.target instanceof HTMLInputElement)) search.focus();
  else if (step && at >= 0) links[at + step]?.focus();
  else if (event.key === 'Escape') {
    search.value = location.hash = '';
    search.dispatchEvent(new Event('input'));
  } else return;
  event.preventDefault();
}

search.addEventListener('input', () => {
  feed.draw();
  void draw();
});
window.addEventListener('hashchange', draw);
window.addEventListener('keydown', onKey);
enableTryBox(() => overview?.url ?? '');
feed.connect();
void poll();
