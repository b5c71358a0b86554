// The steps of `slashgate proxy`: kubectl's filters and prefixes in front of the usual ones, and the API behind them.

import { checkHost, checkMethod, checkPaths, type FilterRules, type Spelling } from '../../access/kubectl-filter.js';
import type { HostPort } from '../../base/address.js';
import { listed, quoted } from '../../base/text.js';
import type { OwnReply } from '../../model/client.js';
import type { ApiServerError, NamespaceCheck } from '../../model/cluster-link.js';
import { GatewayError, methodNotAllowed } from '../../model/errors.js';
import { protocolOfPortName, protocolSetFor } from '../../model/protocol.js';
import type { Route } from '../../model/route.js';
import { DNS_LABEL, type Service } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
import { notFound, settingsAt } from '../../table/resolve.js';
import { spellingsOf } from '../../table/spellings.js';
import type { Table } from '../../table/table.js';
import { hostRoute } from '../../url/hostname.js';
import { normalizeTarget, splitQuery } from '../../url/normalize.js';
import { pathForms, restForms } from '../../url/path-forms.js';
import { looksLikeRoute, proxyPrefix } from '../../url/route.js';
import { originGuard } from '../browsers/origin-guard.js';
import { backUnderPrefix } from '../browsers/redirects.js';
import type { ProxyContext, RequestContext, Writes } from '../context.js';
import type { Decision } from '../pipeline.js';
import { apiRequestHeaders } from '../request-headers.js';
import type { Router } from '../router.js';
import type { Steps } from '../steps.js';
import type { PodAccess } from './pod-access.js';

/** How the log names the API server, which is this service in every cluster. */
const THE_API = { namespace: 'default', name: 'kubernetes', port: '' };

type Page = (context: RequestContext) => Promise<OwnReply | undefined> | undefined;

export interface KubectlOptions {
  table: Table;
  router: Router;
  podAccess: PodAccess;
  checkNamespace: NamespaceCheck;
  /** What `--set` gives a service, which is all that is known of one that cannot be listed. */
  overridesFor(namespace: string, name: string): Settings | undefined;
  /** Whether `--endpoint` names a service. */
  isRedirected(namespace: string, name: string): boolean;
  protocolFromPortNames: boolean;
  /** Undefined with `--disable-filter`. */
  filter: FilterRules | undefined;
  /** With a final slash, as is `files.prefix`. */
  apiPrefix: string;
  appendServerPath: boolean;
  /** The proxy's own address comes first. */
  listeners(): readonly HostPort[];
  files: { prefix: string; serve: Page } | undefined;
  /** Returns undefined unless the request is for the index or the PAC file. */
  serveIndex: Page;
  /** Whether the filters let a request through. */
  isOpen(route: Route): boolean;
}

/** What is taken off a path before it goes on. As in kubectl, a prefix that begins with `/api` stays. */
export function basePathOf(apiPrefix: string): string {
  return apiPrefix.startsWith('/api') ? '' : apiPrefix.slice(0, -1);
}

/** Every path under `/api/v1` that leads where the route does. */
export function apiSpellingsOf(table: Table, route: Route): Spelling[] {
  const rests = restForms(route);
  return spellingsOf(table, route).map((id) =>
    rests.map((rest) => `/api/v1${proxyPrefix(route.kind, route.namespace, id)}${rest}`),
  );
}

export function kubectlSteps(usual: Steps, options: KubectlOptions): Steps {
  const { table, router, podAccess, filter, apiPrefix, files } = options;
  const { apiServer } = podAccess;
  const keptPrefix = basePathOf(apiPrefix) ? '/' : apiPrefix;
  const tally = table.podTally('');
  const theApi = apiServer.ownDestination(tally, { rewrite: 'none' });
  const unlisted = apiServer.ownDestination(tally, {});

  function host({ client, hostname }: RequestContext): Decision {
    return hostname ? undefined : checkHost(filter as FilterRules, client.host);
  }

  /** Only `--set` can open a service to other origins, and that is known before its namespace is. */
  function givenSettings(route: Route): Settings {
    return (route.kind === 'services' && options.overridesFor(route.namespace, route.name)) || settingsAt(table, route);
  }

  const ownPorts = (): number[] => options.listeners().map(({ port }) => port);
  const guards = filter ? [host, originGuard({ router, settingsAt: givenSettings, ownPorts })] : [];

  function notServed(path: string): GatewayError {
    return new GatewayError('NotFound', `${quoted(path)} is not served: the API is under --api-prefix ${apiPrefix}`);
  }

  /** Answers what is not for the API. Of two prefixes that fit, the longer counts. */
  function outsideApi(context: Writes<'route', RequestContext>): Decision | Promise<Decision> {
    const { url } = context.client;
    if (context.hostname || url === '*') return undefined;
    const [path, query] = splitQuery(url);
    const inApi = path.startsWith(apiPrefix);
    const isFile = files && path.startsWith(files.prefix) && (!inApi || files.prefix.length > apiPrefix.length);
    const isBare = [apiPrefix, files?.prefix].includes(`${path}/`);
    const ownPage = isFile ? files.serve(context) : options.serveIndex(context);
    const page = ownPage ?? (context.route ? undefined : backUnderPrefix(context));
    if (!page && !isBare && inApi) return undefined;
    context.route = undefined;
    context.servedOwnPage = true;
    return page ?? (isBare ? { status: 301, headers: ['Location', `${path}/${query}`] } : notServed(path));
  }

  function withoutListing(context: Writes<'backend', RequestContext>, failure: ApiServerError | undefined): Decision {
    const { route } = context;
    if (!failure || !route) return undefined;
    const obstacle = podAccess.withoutListing(route, failure);
    if (obstacle) return obstacle;
    if (route.kind === 'services' && options.isRedirected(route.namespace, route.name))
      return new GatewayError(
        'Forbidden',
        `--endpoint needs the service's ports, which cannot be listed: ${failure.message}`,
      );
    const settings = route.kind === 'services' && options.overridesFor(route.namespace, route.name);
    // Of such a port, only `--set` and the name in the URL are known.
    const set = settings
      ? protocolSetFor(settings['app-protocol'], { name: route.port, port: Number(route.port) })
      : undefined;
    const protocol = set ?? (options.protocolFromPortNames ? protocolOfPortName(route.port) : undefined);
    if (protocol?.scheme === 'https') route.scheme ??= 'https';
    context.destination = settings ? apiServer.ownDestination(tally, settings) : unlisted;
    return undefined;
  }

  function namespace(context: RequestContext): Decision | Promise<Decision> {
    const failure = context.route && options.checkNamespace(context.route.namespace);
    return failure instanceof Promise
      ? failure.then((late) => withoutListing(context, late))
      : withoutListing(context, failure);
  }

  function paths({ client, route, url }: RequestContext): Decision {
    const spellings = route ? apiSpellingsOf(table, route) : [pathForms(url)];
    const outside = spellings[0]?.find((path) => !path.startsWith(keptPrefix));
    if (outside !== undefined && url !== '*') return notServed(outside);
    if (!filter) return undefined;
    if (route?.action === 'probe' && client.method === 'POST')
      return methodNotAllowed('the path filters cannot see a posted probe; use GET …/probe/PATH', 'GET, HEAD');
    const typed = route?.prefix ? pathForms(url) : [];
    return checkMethod(filter, client.method) ?? checkPaths(filter, spellings, typed);
  }

  /**
   * A path that the API server would read as a service's or a pod's has passed none of their rules, so it is not sent
   * on. A doubled slash gets a redirect, as from kubectl.
   */
  function untidyPath({ route, url }: RequestContext): Decision {
    if (route) return undefined;
    const [path, query] = splitQuery(normalizeTarget(url));
    if (looksLikeRoute(path) || path.includes('//'))
      return { status: 307, headers: ['Location', basePathOf(apiPrefix) + path.replace(/\/+/g, '/') + query] };
    const meant = pathForms(url).find(looksLikeRoute);
    return meant ? new GatewayError('BadRequest', `write the prefix of ${quoted(meant)} without escapes`) : undefined;
  }

  /** The usual answer would point to listings that only `serve` has. */
  function exists({ route, destination }: RequestContext): Decision {
    if (!route || destination || table[route.kind].get(route.namespace, route.name)) return undefined;
    const where = DNS_LABEL.test(route.namespace) ? `-n ${route.namespace}` : '-A';
    const names = route.kind === 'services' ? openServicesIn(route.namespace) : [];
    const some = names.length > 0 ? `it has ${listed(names)}; ` : '';
    return notFound(table, route, `${some}"kubectl get ${route.kind} ${where}" lists them`);
  }

  function openServicesIn(namespace: string): string[] {
    const isOpen = ({ name, ports }: Service): boolean =>
      ports.some(({ port }) => options.isOpen(hostRoute({ namespace, name, port: `${port}` }, '/')));
    const all = table.services.all().map(({ spec }) => spec);
    return all.flatMap((spec) => (spec.namespace === namespace && isOpen(spec) ? spec.name : [])).sort();
  }

  function toApi(context: Writes<'route' | 'sandbox' | 'backend', RequestContext>): undefined {
    const { client, url } = context;
    if (context.route || context.hostname || !url.startsWith('/')) return;
    const { method, body, length, upgrade } = client;
    context.route = hostRoute(THE_API, url);
    context.destination = theApi;
    // It passes on what others wrote, such as a node's pages and the replies of aggregated APIs.
    context.sandboxed = true;
    context.request = {
      method,
      target: normalizeTarget((options.appendServerPath ? apiServer.path : '') + normalizeTarget(context.route.rest)),
      host: apiServer.authority,
      headers: apiRequestHeaders(context),
      body,
      length,
      upgrade,
    };
  }

  return {
    ...usual,
    // A service's settings are known only once its namespace is followed.
    sandbox: [],
    cors: [],
    access: [...guards, outsideApi, namespace, ...usual.sandbox, paths, untidyPath, exists, ...usual.cors],
    ownPages: [toApi, ...usual.ownPages],
    way: [(context: ProxyContext) => (context.destination === theApi ? undefined : podAccess.choose(context))],
  };
}
