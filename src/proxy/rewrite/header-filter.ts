import { hostnameOf, isLoopback, joinHostPort } from '../../base/address.js';
import type { ReplyHead } from '../../model/client.js';
import { type Mount, mapLink, mapRefresh, mapSetCookie, mapUrl, mapWorkerScope } from '../../url/map-back.js';
import { normalizeTarget } from '../../url/normalize.js';
import { NameSet } from '../../wire/headers.js';
import type { ProxyContext } from '../context.js';

const HEADER_MAPPERS: Record<string, (value: string, mount: Mount, context: ProxyContext) => string> = {
  location: mapUrl,
  'content-location': mapUrl,
  refresh: mapRefresh,
  link: mapLink,
  'set-cookie': mapSetCookie,
  'service-worker-allowed': (value, mount, { route }) => mapWorkerScope(value, mount, normalizeTarget(route.rest)),
};
const HOLDS_URLS = new NameSet(Object.keys(HEADER_MAPPERS));

function backendHostsOf({ route, request, destination, endpoint, byClusterName }: ProxyContext): string[] {
  const { spec, address, authority } = endpoint;
  const sent = request.host || authority;
  // Such a client can follow the service's other names itself, and they may lead to another port or scheme.
  if (byClusterName) return [sent, address, authority];
  const inCluster = ['', `.${route.namespace}`, `.${route.namespace}.svc`, `.${route.namespace}.svc.cluster.local`].map(
    (rest) => route.name + rest,
  );
  // Servers often join the name from `Host` to the port that they listen on.
  const names = [
    hostnameOf(sent),
    ...inCluster,
    ...(isLoopback(spec.host) ? ['localhost', '127.0.0.1', '::1', '0.0.0.0'] : []),
  ];
  const asService = inCluster.map((name) => joinHostPort(name, destination.port));
  return [sent, address, authority, ...names.map((name) => joinHostPort(name, spec.port)), ...asService];
}

/** Where the endpoint appears to a request's client. */
export class RequestMount implements Mount {
  readonly prefix: string;
  readonly scheme: string;
  readonly host: string;
  readonly addedPrefix: string | undefined;
  readonly #context: ProxyContext;
  #backendHosts: string[] | undefined;

  constructor(context: ProxyContext) {
    const { route, origin } = context;
    this.prefix = origin.base + route.prefix;
    this.scheme = origin.scheme;
    this.host = origin.host;
    this.addedPrefix = context.apiPrefix;
    this.#context = context;
  }

  /** Only absolute URLs and cookies' domains need these. */
  get backendHosts(): string[] {
    this.#backendHosts ??= backendHostsOf(this.#context);
    return this.#backendHosts;
  }
}

/** The reply filter that maps the URLs in headers back under the prefix. */
export function mapHeaderUrls({ headers }: ReplyHead, context: ProxyContext): undefined {
  if (context.destination.owner.settings.rewrite === 'none' && !context.apiPrefix) return;
  let mount: Mount | undefined;
  for (let i = 0; i < headers.length; i += 2) {
    const name = HOLDS_URLS.find(headers[i] as string);
    if (name === undefined) continue;
    const value = headers[i + 1] as string;
    mount ??= new RequestMount(context);
    headers[i + 1] = HEADER_MAPPERS[name]?.(value, mount, context) ?? value;
  }
}
