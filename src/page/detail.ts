import type { Details, EndpointDetails, PortDetails } from '../admin/details.js';
import type { ProbeView } from '../admin/views.js';
import { getJson, Refusal } from './calls.js';
import { commandLine } from './cluster.js';
import { badge, byId, type Child, element, newTabLink, reasonOf, TONES } from './dom.js';
import { show } from './show.js';

function probeLine({
  type,
  description,
  recent,
  failures,
  failureThreshold,
  successes,
  successThreshold,
}: ProbeView): HTMLElement {
  const marks = recent.map(({ result, message, time, durationMs }) => {
    const title = `${new Date(time).toLocaleTimeString()} · ${durationMs} ms · ${message || result}`;
    return element('span', { class: result === 'failure' ? 'bad' : 'good', title }, result === 'failure' ? '✕' : '●');
  });
  const count =
    failures > 0
      ? `${failures}/${failureThreshold} failures`
      : recent.length > 0
        ? `${successes}/${successThreshold} passed`
        : 'not run yet';
  const results = element('span', { class: 'results' }, ...marks);
  return element(
    'div',
    { class: 'probe' },
    element('strong', {}, type),
    ` ${count} `,
    results,
    element('p', { class: 'muted' }, description),
  );
}

function endpointEntry(endpoint: EndpointDetails): HTMLElement {
  const { port, address, state, pod } = endpoint;
  return element(
    'article',
    { 'data-key': `${port} ${address} ${pod?.metadata.name}` },
    badge(TONES[state], address),
    pod && ` ${pod.metadata.name}`,
    pod && ` · ${pod.state} · ${pod.inFlight} in flight`,
    element('p', {}, ...reasonOf(endpoint)),
    ...(pod?.containers.flatMap(({ probes }) => probes.map(probeLine)) ?? []),
  );
}

function portEntry({ label, url, hostnameUrl, command, total, why }: PortDetails, all: EndpointDetails[]): HTMLElement {
  const endpoints = all.filter(({ port }) => port === label);
  const links = [hostnameUrl && newTabLink(hostnameUrl, 'by hostname'), url && newTabLink(url, 'under the prefix')];
  return element(
    'div',
    { class: 'port', 'data-key': label },
    element('p', {}, element('strong', {}, `Port ${label}`), ...links.flatMap((link) => (link ? [' · ', link] : []))),
    command && element('p', { class: 'way' }, ...commandLine(command)),
    why && element('p', {}, badge('bad', why)),
    ...endpoints.map(endpointEntry),
    total > endpoints.length && element('button', {}, `Show all ${total} endpoints`),
  );
}

/** As the index says. Chrome and Firefox resolve names under `localhost` themselves, and others ask the system. */
function localhostAdvice(ports: PortDetails[]): Child {
  const name = ports.map(({ hostnameUrl }) => /\/\/([^:/]+\.localhost)[:/]/.exec(hostnameUrl)?.[1]).find(Boolean);
  const advice = `If a link finds no server, as in Safari: use Chrome, Edge or Firefox, or add its hostname to your hosts file, as in 127.0.0.1 ${name}`;
  // `slashgate proxy` has better advice, under its list.
  return byId('pac').hidden && name && element('p', { class: 'muted' }, advice);
}

function contentOf({ source, settings, problems, ports, endpoints }: Details): Child[] {
  const set = Object.entries(settings).map(([setting, value]) => ` · ${setting}=${value}`);
  const unsaid = problems.filter((problem) => !ports.some(({ why }) => why.includes(problem)));
  return [
    element('p', { class: 'muted' }, `From a ${source}`, ...set),
    ...unsaid.map((problem) => element('p', { class: 'bad' }, problem)),
    ...ports.map((port) => portEntry(port, endpoints)),
    localhostAdvice(ports),
  ];
}

/** One service's ports, endpoints and probes. They are never shown under another's name. */
export class DetailPanel {
  #query = { service: '', pod: '', all: 'false' };
  /** The query whose answer is on its way. */
  #asked: object | undefined;
  /** The gateway has said that it has no details of the service. */
  isRefused = false;

  constructor() {
    byId('detail').addEventListener('click', ({ target }) => {
      if (!(target instanceof HTMLButtonElement) || target.dataset.copy) return;
      this.#query = { ...this.#query, all: 'true' };
      void this.refresh();
    });
  }

  /** With `pod`, that one comes first. */
  choose(service = '', pod = ''): void {
    const before = this.#query;
    if (service === before.service && pod === before.pod) return;
    this.#query = { service, pod, all: 'false' };
    if (service !== before.service) {
      show('detail-title', [service || 'Details']);
      show('detail', []);
    }
    byId('detail').scrollTop = 0;
    void this.refresh();
  }

  async refresh(): Promise<void> {
    const query = this.#query;
    if (!query.service || this.#asked === query) return;
    this.#asked = query;
    const details = await getJson<Details>('page/details', query).catch((error: Error) => error);
    if (query !== this.#query) return;
    this.#asked = undefined;
    this.isRefused = details instanceof Refusal;
    show('detail', details instanceof Error ? [element('p', { class: 'bad' }, details.message)] : contentOf(details));
  }
}
