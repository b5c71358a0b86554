import type { UrlOptions } from '../api/explain.js';
import type { ClientOrigins } from '../proxy/client-origin.js';
import type { RequestContext } from '../proxy/context.js';
import type { Router } from '../proxy/router.js';

/** Finds the index from where a request was. Under a service's own hostname, `/` is the service's. */
export function indexUrlFinder(
  { externalUrl }: UrlOptions,
  origins: ClientOrigins,
  router: Router,
): (context: RequestContext) => string {
  return ({ client }) => {
    const { scheme, base } = origins.of(client, false);
    if (!router.isServiceHost(client.host)) return `${base}/`;
    if (externalUrl) return `${externalUrl.replace(/\/+$/, '')}/`;
    return `${scheme}://${router.ownHostFor(client.host)}${base}/`;
  };
}
