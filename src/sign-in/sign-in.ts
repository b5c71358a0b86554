import { cookieName, nameAt, setCookie } from '../access/cookies.js';
import { isSameOrigin } from '../access/other-origins.js';
import { Pass, Unauthorized } from '../access/pass.js';
import { boundId } from '../access/sessions.js';
import { noSuchRoute } from '../api/common-routes.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { isDenial } from '../model/identity.js';
import { navigationOf } from '../model/navigation.js';
import { wantsHtml } from '../render/html.js';
import { splitQuery } from '../url/normalize.js';
import { keptLink, returnFromProvider, sendToProvider } from './code-flow.js';
import { mark, startSession } from './cookies.js';
import { holdForm } from './held-form.js';
import { confirmSignOutPage } from './pages.js';
import { prompt } from './prompt.js';
import { askForTicket, giveTicket, redeemTicket } from './tickets.js';
import { linkTo, pageUrl, queryOf, redirect, rootOf, show, targetOf, type Visit } from './visit.js';

const COOKIE_LOST =
  'you signed in, but the browser did not send the cookie back. It may block cookies for this site, or hold too many';

/** Answers a request that has no user. A client that is not a browser gets `refusal` itself. */
export async function challenge(visit: Visit, refusal: GatewayError): Promise<OwnReply | GatewayError> {
  const { caller, url } = visit;
  if (!wantsHtml(caller) || !(refusal instanceof Unauthorized)) return refusal;
  if (caller.method === 'POST' && navigationOf(caller) === 'tab') return holdForm(visit);
  return prompt(visit, rootOf(visit) + url, refusal);
}

/** The pages under `/.slashgate/`. */
export async function serveSignInPage(visit: Visit): Promise<OwnReply> {
  const { gate, homeOf, caller, origin, url } = visit;
  gate.options.requireTls?.(caller);
  if (caller.method === 'POST' && !isSameOrigin(caller, origin))
    throw new GatewayError('Forbidden', 'a page of another origin cannot sign you in or out');
  const page = `${caller.method} ${splitQuery(url)[0].slice(SIGN_IN_PATH.length)}`;
  const target = (): string => targetOf(visit).url.href;
  // The form's own URL is what a browser shows after a wrong token.
  if (page === 'GET sign-in' || page === 'GET token') return goOn(visit);
  if (page === 'POST token') return orPrompt(visit, () => takeToken(visit, target()), target);
  if (page === 'GET sign-out' || page === 'POST sign-out') return signOut(visit);
  if (page === 'GET ticket') return orPrompt(visit, () => redeemTicket(visit), target);
  const hasProvider = gate.options.provider && !homeOf(rootOf(visit)) && gate.scopeOf(caller.host) === '*';
  if (page === 'GET oidc' && hasProvider)
    return orPrompt(visit, () => sendToProvider(visit, target(), queryOf(visit).has('again')), target);
  if (page === 'GET callback' && hasProvider) {
    const kept = (): Promise<string> => keptLink(visit).catch(() => `${rootOf(visit)}/`);
    return orPrompt(visit, () => returnFromProvider(visit), kept);
  }
  throw noSuchRoute(caller.method, url, `paths under ${SIGN_IN_PATH} are the gateway's own, for signing in and out`);
}

/** Only the cookie counts here: a session is handed on to the browser that has it, and to nothing else. */
async function passOf({ gate, caller, origin }: Visit): Promise<Pass | Unauthorized> {
  const cookie = gate.cookieOf(caller, origin);
  return gate.identify(caller, origin, cookie ? [cookie] : []);
}

/** If `step` fails, a browser can try again. One that is signed in anyway, as after its Back button, just goes on. */
async function orPrompt(
  visit: Visit,
  step: () => Promise<OwnReply>,
  target: () => string | Promise<string>,
): Promise<OwnReply> {
  try {
    return await step();
  } catch (failure) {
    if (!(failure instanceof GatewayError) || failure.code === 400 || !wantsHtml(visit.caller)) throw failure;
    const to = await target();
    if (visit.caller.method === 'GET' && (await passOf(visit)) instanceof Pass) return redirect(to);
    return prompt(visit, to, { failure });
  }
}

async function takeToken(visit: Visit, to: string): Promise<OwnReply> {
  const { gate, caller, origin } = visit;
  const token = new URLSearchParams(await visit.readBody()).get('token')?.trim() ?? '';
  const found = await gate.identify(caller, origin, [{ token }]);
  if (!(found instanceof Pass)) {
    const cause = found.denial?.denied.replace(/^the token/, 'that token');
    throw cause && wantsHtml(caller) ? new GatewayError('Unauthorized', cause) : found;
  }
  visit.noteUser?.(found.user.name);
  return startSession(visit, to, gate.users.proofFor(token));
}

/** Leads a browser to its target, signing it in first if need be. */
async function goOn(visit: Visit): Promise<OwnReply> {
  const { gate, homeOf } = visit;
  const [root, query] = [rootOf(visit), queryOf(visit)];
  // A forwarded host may claim to be the home, but a service's cookie must open nothing else.
  const isHome = gate.scopeOf(visit.caller.host) === '*';
  const { url: to, elsewhere } = targetOf(visit, isHome ? homeOf : undefined);
  const pass = await passOf(visit);
  if (pass instanceof Pass) return elsewhere ? giveTicket(visit, to) : redirect(linkTo(visit, to.href));
  const home = homeOf(root);
  if (home && query.has('from')) return askForTicket(visit, home, to.href);
  const { denial } = pass;
  const failure = query.has('done') && !denial ? new GatewayError('Unauthorized', COOKIE_LOST) : undefined;
  const again = pageUrl(root, 'sign-in', { to: to.href, browser: query.get('browser') ?? undefined });
  return prompt(visit, elsewhere ? again : to.href, { denial, failure });
}

/** A POST ends the session, and a GET offers to. Both lead on to a sign-in for the query's `to`. */
async function signOut(visit: Visit): Promise<OwnReply> {
  const { gate, homeOf, caller, origin } = visit;
  const [root, to] = [rootOf(visit), queryOf(visit).get('to') ?? undefined];
  const [home, cookie] = [homeOf(root), gate.cookieOf(caller, origin)];
  // The home may have a session that this host does not know, and then asks again.
  const next = linkTo(visit, home?.certain ? pageUrl(home.root, 'sign-out', { to }) : pageUrl(root, 'sign-in', { to }));
  if (caller.method === 'GET') {
    // A session that cannot be checked, as while the provider is down, can still be ended.
    const isOver = await passOf(visit).then(
      (pass) => !(pass instanceof Pass),
      () => false,
    );
    return isOver ? redirect(next) : show(200, confirmSignOutPage());
  }
  const proof = cookie && (await gate.options.service.end(boundId(cookie)));
  // Only the cluster could name the user of one of its tokens.
  const user = proof && !proof.token ? await gate.users.of(proof) : undefined;
  if (user && !isDenial(user)) visit.noteUser?.(user.name);
  const name = nameAt(cookie?.name ?? cookieName(gate.options.cookieName, false), origin);
  // A hostname keeps its cookie, which now opens nothing, and so shows that the user has signed out.
  return redirect(next, home ? [] : [...setCookie(name, '', 0), ...mark('ended', visit).add]);
}
