import { isOwnCookie } from '../access/cookies.js';
import type { Gate } from '../access/gate.js';
import { isOpenRoute } from '../access/hosts.js';
import { andThen } from '../base/soon.js';
import { type Caller, SIGN_IN_PATH } from '../model/caller.js';
import type { OwnReply, ReplyHead } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Table } from '../table/table.js';
import { editHeader, type RawHeaders } from '../wire/headers.js';
import type { Answer, ProxyContext, RequestContext } from './context.js';
import type { Step } from './pipeline.js';
import { unlessPublic } from './public-access.js';

const SIGN_OUT = `${SIGN_IN_PATH}sign-out`;

export interface SignInPages {
  serve(context: RequestContext): Promise<OwnReply>;
  /** Answers a request that has no user. */
  challenge(context: RequestContext, refusal: GatewayError): Promise<Answer>;
}

/** The host, then who is calling, then whether they may. No refusal depends on whether the service exists. */
export function accessSteps(gate: Gate, pages: SignInPages, table: Table): Step[] {
  const host: Step = ({ client, route }) => gate.options.hosts(client, route);

  const identify: Step = (context) => {
    const { client, route, origin, url } = context;
    if (isOpenRoute(context, route)) return undefined;
    // An app's link to that page has been put under its prefix, like all its links.
    if (route?.prefix && route.rest === SIGN_OUT) return { status: 307, headers: ['Location', origin.base + SIGN_OUT] };
    if (!route && url.startsWith(SIGN_IN_PATH)) {
      context.servedOwnPage = true;
      return pages.serve(context);
    }
    return andThen(gate.identify(client, origin), (found) => {
      if (found instanceof GatewayError) {
        context.servedOwnPage = true;
        return pages.challenge(context, found);
      }
      context.admission = found;
      return route && gate.authorize(found, route, client.method);
    });
  };

  const watch: Step = (context) => {
    context.admission?.watch((refusal) => context.answer(refusal));
    return undefined;
  };

  return gate.locked ? [host, unlessPublic(table, gate.users, identify), watch] : [host];
}

/**
 * A browser shows a cached page without asking, as after Back, and a sign-out elsewhere leaves this host's cookie as it
 * is. So a page is never stored. The rest is kept for this cookie alone, and not for a tab, which sends the second header.
 */
function keepFromOtherUsers(headers: RawHeaders, { headers: asked }: Caller): void {
  if (asked['upgrade-insecure-requests'] !== undefined || asked['sec-fetch-mode'] === 'navigate') {
    editHeader(headers, 'cache-control', (value) => (/no-transform/i.test(value) ? 'no-transform' : undefined));
    headers.push('Cache-Control', 'no-store');
  } else {
    headers.push('Vary', 'Cookie, Upgrade-Insecure-Requests');
  }
}

/** The reply filter that keeps an app from spoiling the user's sign-in, or outlasting it. */
export function protectSignIn({ status, headers }: ReplyHead, { admission, client }: ProxyContext): undefined {
  if (!admission?.byCookie) return;
  if (status >= 200) keepFromOtherUsers(headers, client);
  editHeader(headers, 'set-cookie', (value) => (isOwnCookie(value) ? undefined : value));
  if (client.headers['sec-fetch-site'] !== undefined) return;
  // On plain HTTP only `Origin` shows that a form is the app's own, and under this policy it is "null". The other one
  // tells other origins just as little.
  editHeader(headers, 'referrer-policy', (value) => value.replace(/\bno-referrer(?!-)/gi, 'same-origin'));
}
