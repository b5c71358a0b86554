// The status page's script. It runs in the browser, and imports only types from the rest of the source.
import type { Overview } from '../admin/overview.js';
import { showCharts } from './charts.js';
import { DetailPanel } from './detail.js';
import { byId } from './dom.js';
import { EventFeed } from './events.js';
import { showLateOverview, showNoOverview, showOverview } from './headline.js';
import { Rates } from './rates.js';
import { getJson, Refusal } from './requests.js';
import { Search } from './search.js';
import { showServices } from './services.js';
import { enableTryBox } from './try-box.js';

const POLL_MS = 1000;
const LATE_MS = 3000;

const searchBox = byId<HTMLInputElement>('search');
const search = new Search(searchBox);
const rates = new Rates();
const feed = new EventFeed(search.matches);
const panel = new DetailPanel();
let overview: Overview | undefined;
let lastHeard: Date | undefined;

/** Until a service is chosen, the details are those of the first one and the charts those of all. */
function draw(): void {
  if (!overview) return;
  const found = search.among(overview.services);
  const chosen = location.hash.slice(1) || undefined;
  const detailed = chosen ?? found[0]?.service.key;
  showServices(found, detailed, rates, search);
  showCharts(rates.history(chosen), rates.totals(chosen), chosen ?? 'all services', overview.startedAt);
  panel.choose(detailed, found.find(({ service }) => service.key === detailed)?.pod);
}

/** A failure here is not shown, since the next poll fails too and says why. */
function findPods(): Promise<void> {
  return search.findPods().then(draw, () => undefined);
}

async function poll(): Promise<void> {
  const late = setTimeout(showLateOverview, LATE_MS);
  try {
    const next = await getJson<Overview>('page/overview');
    if (overview && overview.startedAt !== next.startedAt) feed.restart();
    [overview, lastHeard] = [next, new Date()];
    rates.add(overview);
    showOverview(overview);
    draw();
    void panel.refresh();
    if (search.text) void findPods();
  } catch (error) {
    // The session is over, and the same URL now gives the sign-in page. At the first poll, that could go round for ever.
    if (overview && error instanceof Refusal && error.status === 401) location.reload();
    showNoOverview(error as Error, lastHeard);
    feed.reconnect();
  }
  clearTimeout(late);
  setTimeout(poll, POLL_MS);
}

/** A new search is for another service than the chosen one. */
function onSearch(): void {
  if (location.hash) history.pushState(null, '', location.pathname + location.search);
  byId('list').scrollTop = 0;
  feed.draw();
  draw();
  void findPods();
}

async function chooseFirst(): Promise<void> {
  const { text } = search;
  if (!search.isComplete) await findPods();
  const [first] = search.among(overview?.services ?? []);
  if (first && text === search.text) location.hash = first.service.key;
}

function onChoice(): void {
  draw();
  const isBelow = byId('details').offsetTop > byId('list').offsetTop;
  if (location.hash && isBelow) byId('details').scrollIntoView({ block: 'nearest' });
}

/** `/` searches, the arrows walk the services, Enter chooses one, and Escape starts over. */
function onKey(event: KeyboardEvent): void {
  const links = [searchBox, ...byId('services').querySelectorAll('a')];
  const at = links.indexOf(document.activeElement as HTMLAnchorElement);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === '/' && !(event.target instanceof HTMLInputElement)) {
    searchBox.focus();
    searchBox.select();
  } else if (step && at >= 0) links[at + step]?.focus();
  else if (event.key === 'Enter' && event.target === searchBox) void chooseFirst();
  else if (event.key === 'Escape') {
    searchBox.value = '';
    onSearch();
  } else return;
  event.preventDefault();
}

searchBox.addEventListener('input', onSearch);
window.addEventListener('hashchange', onChoice);
window.addEventListener('keydown', onKey);
byId('alerts').addEventListener('click', ({ target }) => target === byId('sign-in') && location.reload());
enableTryBox();
feed.connect();
void poll();
