// The form posts to the page's own path, and the answer leads back by a relative URL. So it works under any prefix
// or hostname, and cannot be made to redirect to another site.
import { SIGN_IN_QUERY } from '../../model/caller.js';
import { normalizeTarget, splitQuery } from '../../url/normalize.js';

function partsOf(url: string): { file: string; query: string } {
  const [path, given] = splitQuery(url);
  const query = given.startsWith(SIGN_IN_QUERY)
    ? Buffer.from(given.slice(SIGN_IN_QUERY.length), 'base64url').toString()
    : given;
  return {
    file: `.${normalizeTarget(path.slice(path.lastIndexOf('/')))}`,
    query: query.startsWith('?') ? normalizeTarget(query).slice(1) : '',
  };
}

export function formActionAt(url: string): string {
  const { file, query } = partsOf(url);
  return `${file}${SIGN_IN_QUERY}${Buffer.from(query).toString('base64url')}`;
}

/** The page that a form was on, from the URL that it was posted to. */
export function wayBackFrom(url: string): string {
  const { file, query } = partsOf(url);
  return file + query;
}
