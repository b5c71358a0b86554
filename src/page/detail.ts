import type { EndpointView, PodView, ProbeView, ServiceView } from '../api/admin/views.js';
import { badge, element, getJson } from './dom.js';

const MAX_ENDPOINTS = 12;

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

async function endpointEntry(namespace: string, { address, pod, ready, reason }: EndpointView): Promise<HTMLElement> {
  const view = pod
    ? await getJson<PodView>(`api/v1/namespaces/${namespace}/pods/${pod}`).catch(() => undefined)
    : undefined;
  return element(
    'article',
    {},
    badge(ready ? 'good' : 'bad', address),
    view && ` ${pod} · ${view.state} · ${view.inFlight} in flight`,
    reason && element('p', {}, reason),
    ...(view?.containers.flatMap(({ probes }) => probes.map(probeLine)) ?? []),
  );
}

/** A service's ports, endpoints and probes, with the endpoints that get no traffic first. */
export async function detailOf(key: string): Promise<HTMLElement[]> {
  const [namespace = '', name = ''] = key.split('/');
  const service = await getJson<ServiceView>(`api/v1/namespaces/${namespace}/services/${name}`);
  const settings = Object.entries(service.settings).map(([setting, value]) => ` · ${setting}=${value}`);
  const ports = service.ports.map(async ({ name: portName, port, url, hostnameUrl, endpoints }) => {
    const shown = endpoints.toSorted((a, b) => Number(a.ready) - Number(b.ready)).slice(0, MAX_ENDPOINTS);
    const link = (href: string, text: string): HTMLElement =>
      element('a', { href, target: '_blank', rel: 'noreferrer' }, text);
    return [
      element(
        'p',
        {},
        element('strong', {}, `Port ${portName} ${port}`),
        ' · ',
        link(hostnameUrl, 'by hostname'),
        ' · ',
        link(url, 'under the prefix'),
      ),
      ...(await Promise.all(shown.map((endpoint) => endpointEntry(namespace, endpoint)))),
      ...(endpoints.length > shown.length
        ? [element('p', { class: 'muted' }, `and ${endpoints.length - shown.length} more`)]
        : []),
    ];
  });
  return [
    element('p', { class: 'muted' }, `From a ${service.source}`, ...settings),
    ...service.problems.map((problem) => element('p', { class: 'bad' }, problem)),
    ...(await Promise.all(ports)).flat(),
  ];
}
