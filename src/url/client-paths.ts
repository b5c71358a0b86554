import type { Route } from '../model/route.js';

const ONE_ESCAPED_SEGMENT = /^\/[^/?]*%2f[^/?]*(?:\?|$)/i;

/** Kubernetes' official clients send their `path` argument as one segment, with its slashes escaped. This puts them back. */
export function readClientPath(route: Route | undefined): void {
  if (route?.prefix.startsWith('/api/v1/') && ONE_ESCAPED_SEGMENT.test(route.rest))
    route.rest = withPlainSlashes(route.rest).replace(/^\/+/, '/');
}

/** Reads each `%2F` in the path as a slash. The query stays as it is. */
export function withPlainSlashes(url: string): string {
  return url.replace(/^[^?]*/, (path) => path.replace(/%2f/gi, '/'));
}
