import { byName, linksTo, type Site, urlsOf } from '../api/links.js';
import { messageOf } from '../base/errors.js';
import { sortInSlices } from '../base/long-lists.js';
import { nextSlice, sliceIsOver } from '../base/pacer.js';
import type { ServiceObject, ServicePortObject } from '../discovery/manifests/objects.js';
import type { OwnReply } from '../model/client.js';
import { statusOf } from '../model/cluster-link.js';
import { GatewayError } from '../model/errors.js';
import type { Route } from '../model/route.js';
import type { RequestContext } from '../proxy/context.js';
import { html, type Markup, wantsHtml } from '../render/html.js';
import type { Destination } from '../table/destination.js';
import type { Table } from '../table/table.js';
import { type ContextLabel, forVisitor, hostRoute } from '../url/hostname.js';
import { type IndexEntry, indexHeaders, indexPage, usualNote } from './index-page.js';
import { answerAtLength } from './long-answer.js';

const FORBIDDEN = 403;

export interface ClusterIndexOptions {
  table: Table;
  domain: string;
  contextLabel: ContextLabel;
  /** The namespaces to try in turn, until the user may list one. Undefined stands for all namespaces. */
  namespaces: readonly (string | undefined)[];
  list(namespace: string | undefined, signal: AbortSignal): Promise<ServiceObject[]>;
  /** Whether the filters let a request through. */
  isOpen(route: Route): boolean;
}

interface Listing {
  services: ServiceObject[];
  note: Markup;
}

async function firstListing(
  { namespaces, list }: ClusterIndexOptions,
  { domain }: Site,
  signal: AbortSignal,
): Promise<Listing> {
  const others = domain && html`Any service is at PORT.NAME.NAMESPACE.${domain} on this port.`;
  const advice = usualNote(domain !== '', true);
  for (const namespace of namespaces) {
    try {
      const services = await list(namespace, signal);
      return {
        services,
        note: html`${advice} ${namespace && html`These are the services of namespace ${namespace}. ${others}`}`,
      };
    } catch (error) {
      if (statusOf(error) !== FORBIDDEN)
        throw new GatewayError('ServiceUnavailable', `the cluster's services cannot be listed: ${messageOf(error)}`);
    }
  }
  const problem = html`You may not list the services of namespace ${namespaces.at(-1)}; start with -n to list another.`;
  return { services: [], note: html`${problem} ${others}` };
}

async function* entriesOf(
  services: ServiceObject[],
  site: Site,
  options: ClusterIndexOptions,
): AsyncGenerator<IndexEntry> {
  for (const service of await sortInSlices(services, byName)) {
    if (sliceIsOver()) await nextSlice();
    const { namespace, name } = service;
    // That is the API server, which is no pod.
    if (namespace === 'default' && name === 'kubernetes') continue;
    const live = options.table.services.get(namespace, name);
    const all: readonly (Destination | ServicePortObject)[] = live?.destinations ?? service.ports;
    const counts = live ? linksTo(live, site) : [];
    const ports = all.map((port, i) => ({
      name: port.name,
      port: port.port,
      ...counts[i],
      ...urlsOf(live?.spec ?? { namespace, name }, all, port, site),
    }));
    const open = ports.filter((port) =>
      options.isOpen(hostRoute({ namespace, name, port: port.name || `${port.port}` }, '/')),
    );
    yield { namespace, name, ports: open };
  }
}

async function answer(context: RequestContext, options: ClusterIndexOptions): Promise<OwnReply | undefined> {
  const task = new AbortController();
  context.task = task;
  const { scheme, host, base } = context.origin as NonNullable<RequestContext['origin']>;
  const site = forVisitor({
    scheme,
    host,
    base: `${base}/api/v1`,
    domain: options.domain,
    contextLabel: options.contextLabel,
  });
  const { services, note } = await firstListing(options, site, task.signal);
  const headers = [...indexHeaders(true), 'Cache-Control', 'no-store', 'Vary', 'Accept'];
  return answerAtLength(
    context,
    headers,
    indexPage(entriesOf(services, site, options), { note, domain: site.domain, sandboxes: true }),
  );
}

/** The index of `slashgate proxy`, if a browser asks for `/`. It is listed anew each time, and starts no watch. */
export function serveClusterIndex(
  context: RequestContext,
  options: ClusterIndexOptions,
): Promise<OwnReply | undefined> | undefined {
  const { client, url } = context;
  return client.method === 'GET' && /^\/(?:\?|$)/.test(url) && wantsHtml(client) ? answer(context, options) : undefined;
}
