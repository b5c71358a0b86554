// A sign-out ends the session in this gateway at once. Other replicas do not hear of that, so the browser is also led
// past every host that has a copy, to have each cookie removed.
import { digestOf } from '../../access/answers.js';
import { clearCookie, cookieName, ownCookies, SIGN_IN_COOKIE, setCookie } from '../../access/cookies.js';
import { cookiesIn } from '../../access/credentials.js';
import type { Gate } from '../../access/gate.js';
import { SIGN_IN_PATH } from '../../model/caller.js';
import type { OwnReply } from '../../model/client.js';
import { isDenial } from '../../model/identity.js';
import type { Session } from '../../model/session.js';
import type { RawHeaders } from '../../wire/headers.js';
import { confirmSignOutPage, signingOutPage } from './pages.js';
import type { SignInContext } from './sign-in-context.js';
import { pageUrl, queryOf, redirect, rootOf, show, type Visit } from './visit.js';

/** One for each host, since tabs that ask for tickets at the same time would overwrite a list. */
const HANDED_COOKIE = `${SIGN_IN_COOKIE}at-`;
const MAX_HANDED = 50;

/** A host to call at, and the session to end there. Its id is a secret, so no other site can sign a user out. */
interface Stop {
  id: string;
  root: string;
}

function stopIn(text: string): Stop {
  return { id: text.slice(0, text.indexOf('@')), root: text.slice(text.indexOf('@') + 1) };
}

function stopAsText({ id, root }: Stop): string {
  return `${id}@${root}`;
}

function pathOf({ origin }: Visit): string {
  return origin.base + SIGN_IN_PATH;
}

function handedCookies({ caller }: Visit): [string, string][] {
  return ownCookies(caller.headers.cookie).filter(([name]) => name.startsWith(HANDED_COOKIE));
}

function clearAll(visit: Visit, cookies: [string, string][]): RawHeaders {
  return cookies.flatMap((cookie) => clearCookie([cookie], cookie[0], pathOf(visit)));
}

export function noteHandedTo(visit: Visit, root: string, { id }: Session): RawHeaders {
  const name = HANDED_COOKIE + digestOf(root).slice(0, 8);
  const oldest = handedCookies(visit)
    .filter(([other]) => other !== name)
    .slice(0, 1 - MAX_HANDED);
  return [...clearAll(visit, oldest), ...setCookie(name, stopAsText({ id, root }), { path: pathOf(visit) })];
}

/** Keeps the provider's own session from signing the user straight in again. */
export function signedOutMark(gate: Gate, { caller }: Visit): { isSet: boolean; set: RawHeaders; clear: RawHeaders } {
  const name = `${SIGN_IN_COOKIE}ended-${gate.options.cookieName}`;
  const clear = clearCookie(ownCookies(caller.headers.cookie), name);
  return { isSet: clear.length > 0, set: setCookie(name, '1'), clear };
}

/** Expired ones too, and without asking the provider, which may be away. */
async function sessionsHere(gate: Gate, { caller, origin }: Visit): Promise<Session[]> {
  const sessions: Session[] = [];
  for (const cookie of cookiesIn(caller, origin, gate.options.cookieName)) {
    const opened = await gate.sessions.open(cookie, gate.scopeOf(caller.host), origin.address);
    if (!isDenial(opened)) sessions.push(opened.session);
  }
  return sessions;
}

/** A POST from the user's own page begins it. A GET is one of the stops after that. */
export async function signOut({ gate, homeOf }: SignInContext, visit: Visit): Promise<OwnReply> {
  const [root, query, begins] = [rootOf(visit), queryOf(visit), visit.caller.method === 'POST'];
  const wanted = query.get('session');
  if (!begins && !wanted) return show(200, confirmSignOutPage());
  const home = homeOf(root)?.root;
  const sessions = await sessionsHere(gate, visit);
  // A host without a cookie cannot name the session, so the home has to ask.
  if (begins && home && sessions.length === 0 && (homeOf(root)?.certain || gate.options.provider))
    return redirect(pageUrl(home, 'sign-out'));
  const handed = home ? [] : handedCookies(visit);
  const copies = handed.map(([, value]) => stopIn(value));
  const stops = query.getAll('next').map(stopIn);
  const headers: RawHeaders = [];
  if (begins || [...sessions, ...copies].some(({ id }) => id === wanted)) {
    await Promise.all(sessions.map((session) => gate.sessions.end(session)));
    for (const session of sessions) visit.noteUser?.(gate.sessions.userNameOf(session));
    const cookies = ownCookies(visit.caller.headers.cookie);
    for (const secure of [true, false])
      headers.push(...clearCookie(cookies, cookieName(gate.options.cookieName, secure)));
    headers.push(...clearAll(visit, handed));
    stops.push(...copies);
    const copy = begins && home ? sessions.find((session) => session.handed) : undefined;
    if (copy) return show(200, signingOutPage(pageUrl(home as string, 'sign-out', { session: copy.id })), headers);
    if (begins || !home) headers.push(...signedOutMark(gate, visit).set);
  }
  const [next, ...rest] = stops.filter(
    (stop) =>
      URL.canParse(stop.root) && new URL(stop.root).origin === stop.root && homeOf(stop.root)?.root === (home ?? root),
  );
  if (!next) return redirect(home && !begins ? pageUrl(home, 'sign-in') : './sign-in', headers);
  const later = new URLSearchParams([
    ['session', next.id],
    ...rest.map((stop): [string, string] => ['next', stopAsText(stop)]),
  ]);
  return show(200, signingOutPage(`${pageUrl(next.root, 'sign-out')}?${later}`), headers);
}
