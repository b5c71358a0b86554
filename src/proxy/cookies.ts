// The setting `forward-cookies`: which cookies a backend gets. It may set only those, so it cannot replace another's.
import { withoutOwnCookies } from '../access/cookies.js';
import { quoted } from '../base/text.js';
import { type Report, warning } from '../model/event.js';
import { editHeader } from '../wire/headers.js';
import type { ProxyContext } from './context.js';
import type { ReplyFilter } from './reply-filters.js';

/** The names of the cookies that pass, or undefined if all do. */
function allowedNames({ client, destination, sharesCookies }: ProxyContext): readonly string[] | undefined {
  if (sharesCookies) return [];
  const names = destination.owner.settings['forward-cookies'] ?? (client.mounted && []);
  return names?.includes('*') ? undefined : names;
}

/** The name in a `Cookie` pair or a `Set-Cookie`. Without `=`, a browser takes it all for a value with no name. */
function nameOf(cookie: string): string {
  return /^([^;=]*)=/.exec(cookie)?.[1]?.trim() ?? '';
}

/** A `Cookie` with only these names, unless they are undefined or have `*`. */
export function onlyCookies(cookie: string, names: readonly string[] | undefined): string | undefined {
  if (!names || names.includes('*')) return cookie;
  const kept = cookie.split(';').filter((pair) => names.includes(nameOf(pair)));
  return kept.join(';').trim() || undefined;
}

/** The `Cookie` that the backend gets, if any. */
export function forwardedCookies(cookie: string, context: ProxyContext): string | undefined {
  const apps = withoutOwnCookies(cookie);
  return apps && onlyCookies(apps, allowedNames(context));
}

/** The reply filter for `Set-Cookie`. The first cookie that a service loses makes an event, since its login would just fail. */
export function limitSetCookies(report: Report): ReplyFilter {
  const advised = new WeakSet<object>();
  return ({ headers }, context) => {
    const names = allowedNames(context);
    if (!names) return undefined;
    const { owner } = context.destination;
    editHeader(headers, 'set-cookie', (value) => {
      if (names.includes(nameOf(value))) return value;
      if (advised.has(owner) || context.sharesCookies) return undefined;
      advised.add(owner);
      const message = `It set the cookie ${quoted(nameOf(value))}, which was dropped. If the app needs it, name it in the setting forward-cookies`;
      report(warning(owner.subject, 'CookieWithheld', message));
      return undefined;
    });
    return undefined;
  };
}
