import { cookieName, nameAt, randomId, setCookie } from '../access/cookies.js';
import type { Gate } from '../access/gate.js';
import { boundId } from '../access/sessions.js';
import type { OwnReply } from '../model/client.js';
import type { Proof } from '../model/session.js';
import type { HomeOf } from './homes.js';
import { browserSecrets, mark } from './marks.js';
import { linkTo, pageUrl, redirect, rootOf, type Visit } from './visit.js';

/** What the sign-in pages of one listener work with. */
export interface SignInContext {
  gate: Gate;
  homeOf: HomeOf;
}

/**
 * Gives this host a new cookie, which `bind` makes lead to a session. The way on to `to` passes a page that sees whether
 * the cookie has come back. Without that, a sign-in could go round for ever.
 */
export async function arrive(
  { gate }: SignInContext,
  visit: Visit,
  to: string,
  bind: (cookie: string) => Promise<void>,
): Promise<OwnReply> {
  const { caller, origin } = visit;
  // The browser knows best: a proxy in front may have ended the TLS, or been gone around.
  const secure = caller.secure || (caller.headers.origin ?? origin.scheme).startsWith('https');
  const [name, id] = [cookieName(gate.options.cookieName, secure), randomId()];
  await bind(boundId({ name, scope: gate.cookieScopeOf(caller), id }));
  return redirect(linkTo(visit, pageUrl(rootOf(visit), 'sign-in', { to, done: '1' })), [
    ...setCookie(nameAt(name, origin), id),
    ...mark('begun', gate, visit).add,
    ...mark('ended', gate, visit).clear,
  ]);
}

export function startSession(context: SignInContext, visit: Visit, to: string, proof: Proof): Promise<OwnReply> {
  const { gate } = context;
  const [id] = browserSecrets(visit);
  const browser = id && boundId({ name: `browser ${gate.options.cookieName}`, scope: rootOf(visit), id });
  return arrive(context, visit, to, (cookie) => gate.options.service.start({ proof, cookie, browser }));
}
