import { unescape as percentDecoded } from 'node:querystring';
import type { Route } from '../model/route.js';
import { normalizeTarget, resolveDots, splitQuery } from './normalize.js';

const UP_TO_A_PREFIX = /^.*?\/namespaces\/[^/]+\/(?:services|pods)\/[^/]+(?:\/proxy)?(?=\/)/s;

/**
 * What a path can come to mean, decoded: as it stands, as it is forwarded, and as a server that decodes and merges
 * slashes before it resolves dots would read it. Java's servers also drop `;parameters`, and Windows' read `\` as a slash.
 */
export function pathForms(url: string): string[] {
  const [path] = splitQuery(url);
  if (!/[%;\\]|\/[./]/.test(path)) return [path];
  const clean = (decoded: string): string => `/${resolveDots(decoded.replace(/\/{2,}/g, '/'))}`;
  const [given, forwarded] = [percentDecoded(path), percentDecoded(normalizeTarget(path))];
  const resolved = `/${resolveDots(forwarded)}`;
  const loose = [forwarded.replace(/;[^/]*/g, ''), forwarded.replaceAll('\\', '/')];
  return [...new Set([given, forwarded, resolved, ...[given, forwarded, resolved, ...loose].map(clean)])];
}

/** The same for what follows a route's prefix. A hostname or a probe may send an app its own prefix, which it takes off by itself. */
export function restForms({ action, prefix, rest }: Route): string[] {
  const forms = pathForms(rest);
  return prefix && action === 'proxy'
    ? forms
    : [...new Set([...forms, ...forms.map((form) => form.replace(UP_TO_A_PREFIX, ''))])];
}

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
