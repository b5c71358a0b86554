// No cookie can span `*.localhost`, and one that spanned a domain would open every app to whoever got it from one.
// So a host asks its home for a ticket, and trades that for a cookie of its own.

import { randomId } from '../access/cookies.js';
import { digestOf } from '../access/decision-cache.js';
import { boundId, type SessionCookie } from '../access/sessions.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { arrive, browserSecret, secretThat } from './cookies.js';
import type { Home } from './homes.js';
import { pageUrl, queryOf, redirect, rootOf, targetOf, type Visit } from './visit.js';

export const NEEDS_SHARED_STORE = 'If it has several replicas, they need one --session-store, a redis:// URL';

export function askForTicket(visit: Visit, home: Home, to: string): OwnReply {
  const { secret, cookie } = browserSecret(visit);
  return redirect(pageUrl(home.root, 'sign-in', { to, browser: digestOf(secret) }), cookie);
}

/**
 * Issues a ticket. It works once, on the host of `to`, and only for the browser whose secret has the digest in the
 * query's `browser`.
 */
export async function giveTicket(visit: Visit, to: URL): Promise<OwnReply> {
  const { gate, caller, origin } = visit;
  const [browser, id] = [queryOf(visit).get('browser'), randomId()];
  if (!browser) return redirect(to.href);
  await gate.options.service.giveTicket({
    cookie: boundId(gate.cookieOf(caller, origin) as SessionCookie),
    ticket: boundId({ name: `${to.origin} ${browser}`, scope: gate.scopeOf(to.host), id }),
  });
  return redirect(pageUrl(to.origin, 'ticket', { to: to.href, browser, ticket: id }));
}

export function redeemTicket(visit: Visit): Promise<OwnReply> {
  const { gate } = visit;
  const query = queryOf(visit);
  const browser = digestOf(secretThat(visit, (secret) => digestOf(secret) === query.get('browser')));
  const [scope, id] = [gate.scopeOf(visit.caller.host), query.get('ticket') ?? ''];
  const ticket = boundId({ name: `${rootOf(visit)} ${browser}`, scope, id });
  return arrive(visit, targetOf(visit).url.href, async (cookie) => {
    if (await gate.options.service.redeemTicket({ ticket, cookie })) return;
    throw new GatewayError('Unauthorized', `the ticket is not valid at this gateway. ${NEEDS_SHARED_STORE}`);
  });
}
