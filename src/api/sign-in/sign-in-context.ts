import { cookieName } from '../../access/cookies.js';
import type { Gate } from '../../access/gate.js';
import type { OwnReply } from '../../model/client.js';
import type { Session } from '../../model/session.js';
import type { HomeOf } from './homes.js';
import { signedOutMark } from './sign-out.js';
import { pageUrl, redirect, rootOf, type Visit } from './visit.js';

/** What the sign-in pages of one listener work with. */
export interface SignInContext {
  gate: Gate;
  homeOf: HomeOf;
}

/** The cookies that begin a session on this host. */
export async function startSession(
  { gate }: SignInContext,
  visit: Visit,
  session: Session,
  secure = visit.origin.scheme === 'https',
): Promise<string[]> {
  const name = cookieName(gate.options.cookieName, secure);
  const cookie = await gate.sessions.cookieFor(session, name, gate.scopeOf(visit.caller.host));
  return [...cookie, ...signedOutMark(gate, visit).clear];
}

/** Leads on to `to` by a page that sees whether the cookie has come back. Without that, it could go round for ever. */
export function arrive(visit: Visit, to: string, cookies: string[]): OwnReply {
  return redirect(pageUrl(rootOf(visit), 'sign-in', { to, done: '1' }), cookies);
}
