import { escapeByte } from '../base/text.js';
import type { Target } from '../model/route.js';

/** Most targets have nothing to repair, and one scan shows it. */
const MAY_NEED_REPAIR = /^(?!\/)|^\/\/|[^!-~]|[#\\%]|\/\./;
const UNFIT_IN_PATH = /[^!-~]+|[#\\]|%(?![0-9a-fA-F]{2})/g;
const UNFIT_IN_QUERY = /[^!-~]+|#/g;
const DOT = /^(\.|%2e)$/i;
const DOT_DOT = /^(\.|%2e){2}$/i;

export { escapeHighBytes } from '../base/text.js';

const utf8 = new TextEncoder();

function escapeText(text: string): string {
  return Array.from(utf8.encode(text), escapeByte).join('');
}

/** https://www.rfc-editor.org/rfc/rfc3986#section-5.2.4, with `%2e` read as a dot. The result has no leading slash. */
export function resolveDots(path: string): string {
  const kept: string[] = [];
  let endsInDots = false;
  for (const segment of path.split('/')) {
    const up = DOT_DOT.test(segment);
    endsInDots = up || DOT.test(segment);
    if (up) kept.pop();
    else if (!endsInDots && (segment !== '' || kept.length > 0)) kept.push(segment);
  }
  if (endsInDots) kept.push('');
  return kept.join('/');
}

/** Splits at the first `?`, which stays with the query. */
export function splitQuery(url: string): [path: string, query: string] {
  const mark = url.indexOf('?');
  return mark < 0 ? [url, ''] : [url.slice(0, mark), url.slice(mark)];
}

/**
 * Turns any path and query into the request target that a backend gets. Requests, upgrades, probes and hooks
 * all go through here. It is total and idempotent.
 *
 * It percent-encodes only what cannot stand in a request line (text as UTF-8), never decodes, resolves dot
 * segments no further than the root, leaves the query's order alone, and begins with exactly one slash.
 *
 * @example normalizeTarget('//a/../b c?x=1') // '/b%20c?x=1'
 */
export function normalizeTarget(raw: string): Target {
  if (!MAY_NEED_REPAIR.test(raw)) return raw as Target;
  const [path, query] = splitQuery(raw);
  return `/${resolveDots(path.replace(UNFIT_IN_PATH, escapeText))}${query.replace(UNFIT_IN_QUERY, escapeText)}` as Target;
}

/** The target for a path written in a manifest, where a `#fragment` is dropped as the kubelet does. */
export function declaredTarget(path: string): Target {
  return normalizeTarget(path.split('#', 1)[0] ?? '');
}
