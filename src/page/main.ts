// The status page's script. It runs in the browser, and imports only types from the rest of the source.
import type { Overview, ServiceRow } from '../admin/overview.js';
import { getJson, Refusal } from './calls.js';
import { showCharts } from './charts.js';
import { ClusterIndex } from './cluster.js';
import { DetailPanel } from './detail.js';
import { byId } from './dom.js';
import { EventFeed } from './events.js';
import { showLateOverview, showNoOverview, showOverview, showSummary } from './headline.js';
import { Inspector } from './inspector.js';
import { currentPlace } from './place.js';
import { Rates } from './rates.js';
import { Search } from './search.js';
import { liftRowLimit, showServices } from './services.js';
import { enableTryBox } from './try-box.js';

const POLL_MS = 1000;
const LATE_MS = 3000;

const searchBox = byId<HTMLInputElement>('search');
const search = new Search(searchBox);
const rates = new Rates();
const feed = new EventFeed(search);
const panel = new DetailPanel();
const inspector = new Inspector();
const cluster = new ClusterIndex(draw);
let overview: Overview | undefined;
let services: ServiceRow[] = [];
let lastHeard: Date | undefined;

/** Until a service is chosen, the details are those of the first one that is followed, and the charts those of all. */
function draw(): void {
  if (!overview) return;
  services = cluster.rowsWith(overview);
  const found = search.among(services, hasFailed);
  const chosen = currentPlace().service || undefined;
  const detailed = chosen ?? found.find(({ service }) => service.total >= 0)?.service.key;
  if (!cluster.isLoading) showSummary(services, overview.alerts);
  showServices(found, detailed, rates, search);
  showCharts(rates.history(chosen), rates.totals(chosen), chosen ?? 'all services', overview.startedAt);
  panel.choose(detailed, found.find(({ service }) => service.key === detailed)?.pod);
}

/** A failure here is not shown, since the next poll fails too and says why. */
function findPods(): Promise<void> {
  return search.findPods().then(draw, () => undefined);
}

function hasFailed(key: string): boolean {
  return rates.totals(key).failures > 0;
}

/** A service that only its probes fail has no failed request to show. */
function hasFailuresToShow(key: string): boolean {
  const service = services.find((each) => each.key === key);
  const isByRequests = service?.ageMs !== undefined && service.state !== 'ok';
  return hasFailed(key) || isByRequests;
}

/** A tab in the background needs only its title. */
function refreshParts(latest: Overview): void {
  const { service } = currentPlace();
  // A service that is not there is asked for once, since under `slashgate proxy` each try may ask the cluster.
  if (!panel.isRefused || latest.services.some(({ key }) => key === service) || !service) void panel.refresh();
  void feed.refresh();
  void inspector.refresh(latest);
  if (search.text) void findPods();
}

async function poll(): Promise<void> {
  const late = setTimeout(showLateOverview, LATE_MS);
  try {
    const isFirst = !overview;
    [overview, lastHeard] = [await getJson<Overview>('page/overview'), new Date()];
    if (overview.contextName !== null) cluster.start();
    rates.add(overview);
    showOverview(overview);
    draw();
    if (isFirst) void onChoice();
    if (!document.hidden) refreshParts(overview);
  } catch (error) {
    // The session is over, and the same URL now gives the sign-in page. At the first poll, that could go round for ever.
    if (overview && error instanceof Refusal && error.status === 401) location.reload();
    showNoOverview(error as Error, lastHeard);
    feed.showLost();
    inspector.showLost();
  }
  clearTimeout(late);
  setTimeout(poll, POLL_MS);
}

/** A new search is for another service than the chosen one. */
function onSearch(): void {
  if (location.hash) {
    history.pushState(null, '', location.pathname + location.search);
    void inspector.follow(false);
  }
  byId('list').scrollTop = 0;
  void feed.refresh();
  draw();
  void findPods();
}

async function chooseFirst(): Promise<void> {
  const { text } = search;
  if (!search.isComplete) await findPods();
  const [first] = search.among(services, hasFailed);
  if (first && text === search.text) location.hash = first.service.key;
}

/** Takes the eye, and the keyboard, to what has been chosen. */
async function onChoice(): Promise<void> {
  draw();
  const { service, request } = currentPlace();
  const { hash } = location;
  const showsFailures = hasFailuresToShow(service);
  const isFromFilter = document.activeElement === byId('request-service');
  const focused = document.activeElement;
  await inspector.follow(showsFailures);
  if (isFromFilter || hash !== location.hash || ![focused, document.body].includes(document.activeElement)) return;
  const isBelow = (id: string, other: string): boolean => byId(id).offsetTop > byId(other).offsetTop;
  if (!inspector.isRefused && (request || showsFailures)) {
    byId(request ? 'request' : 'requests').focus({ preventScroll: true });
    byId(request && isBelow('request', 'tail') ? 'request' : 'inspector').scrollIntoView({ block: 'start' });
  } else if (service && isBelow('details', 'list')) byId('details').scrollIntoView({ block: 'nearest' });
}

/** The box that a list is searched by, and then the link of each row. */
function stopsAround(focused: Element): HTMLElement[] {
  if (focused.closest('#request')) return [];
  return focused.closest('#inspector')
    ? [byId('request-search'), byId('requests'), ...byId('requests').querySelectorAll('a')]
    : [searchBox, ...byId('services').querySelectorAll<HTMLElement>('td:first-child a')];
}

/** `/` searches, the arrows walk a list, and Enter chooses. Escape goes from a request to its list, and else starts over. */
function onKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (target.closest('dialog')) return;
  const stops = stopsAround(target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === '/' && !(target instanceof HTMLInputElement)) {
    searchBox.focus();
    searchBox.select();
  } else if (step && stops.includes(target)) stops[stops.indexOf(target) + step]?.focus();
  else if (event.key === 'Enter' && target === searchBox) void chooseFirst();
  else if (event.key === 'Escape' && target.closest('#request'))
    (document.querySelector<HTMLElement>('#requests [aria-current]') ?? byId('requests')).focus();
  else if (event.key === 'Escape' && target !== byId('request-search')) {
    searchBox.value = '';
    onSearch();
  } else return;
  event.preventDefault();
}

searchBox.addEventListener('input', onSearch);
window.addEventListener('hashchange', onChoice);
window.addEventListener('keydown', onKey);
byId('alerts').addEventListener('click', ({ target }) => target === byId('sign-in') && location.reload());
// A service that is already chosen may have begun to fail since, and a click on it changes no URL.
byId('services').addEventListener('click', ({ target }) => {
  if (!(target instanceof HTMLAnchorElement && target.hash)) return;
  inspector.forgetService();
  if (target.href === location.href) void onChoice();
});
byId('more').addEventListener('click', ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  liftRowLimit();
  draw();
});
enableTryBox();
void poll();
