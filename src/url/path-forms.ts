import { unescape as percentDecoded } from 'node:querystring';
import { normalizeTarget, resolveDots, splitQuery } from './normalize.js';

/**
 * What a path can come to mean, decoded: as it stands, as it is forwarded, and as a server that decodes and merges
 * slashes before it resolves dots would read it.
 */
export function pathForms(url: string): string[] {
  const [path] = splitQuery(url);
  if (!/%|\/[./]/.test(path)) return [path];
  const clean = (decoded: string): string => `/${resolveDots(decoded.replace(/\/{2,}/g, '/'))}`;
  const [given, forwarded] = [percentDecoded(path), percentDecoded(normalizeTarget(path))];
  const resolved = `/${resolveDots(forwarded)}`;
  return [given, forwarded, resolved, clean(given), clean(forwarded), clean(resolved)];
}
