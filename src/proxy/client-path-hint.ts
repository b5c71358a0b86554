import { type Report, warning } from '../model/event.js';
import { isApiClientPath } from '../url/client-paths.js';
import type { ReplyFilter } from './reply-filters.js';

const MESSAGE =
  'A path of one segment with %2F in it got a 404. The official Kubernetes clients send "/a/b" as "%2Fa%2Fb"; --api-client-paths reads it as they mean it';

/** For when `--api-client-paths` is off: the first 404 that it might have prevented makes an event. */
export function hintAtClientPaths(report: Report): ReplyFilter {
  let hinted = false;
  return ({ status }, { route, destination }) => {
    if (status !== 404 || hinted || !isApiClientPath(route)) return undefined;
    hinted = true;
    report(warning(destination.owner.subject, 'EscapedClientPath', MESSAGE));
    return undefined;
  };
}
