// What a browser that is not signed in is shown, or where it is sent.
import { ownCookies } from '../../access/cookies.js';
import type { OwnReply } from '../../model/client.js';
import type { GatewayError } from '../../model/errors.js';
import { sendToProvider } from './code-flow.js';
import { type SignInView, signInPage } from './pages.js';
import type { SignInContext } from './sign-in-context.js';
import { signedOutMark } from './sign-out.js';
import { askForTicket } from './tickets.js';
import { formActionAt } from './token-form.js';
import { isNavigation, pageUrl, rootOf, show, type Visit } from './visit.js';

/** A browser that has had a session here. */
function hasCookie({ gate }: SignInContext, { caller }: Visit): boolean {
  return ownCookies(caller.headers.cookie).some(([name]) => name.endsWith(gate.options.cookieName));
}

/**
 * `to` is on this host. With a `failure`, the page says what it was and waits for a click, so that nothing can go
 * round in circles.
 */
export async function prompt(
  context: SignInContext,
  visit: Visit,
  to: string,
  failure?: GatewayError,
): Promise<OwnReply> {
  const { gate, homeOf } = context;
  const { tokenFile, reviewer, provider, service } = gate.options;
  const { caller } = visit;
  const root = rootOf(visit);
  const signedOut = signedOutMark(gate, visit).isSet;
  const view: SignInView = {
    problem: failure?.message,
    signedOut,
    formAction: tokenFile || reviewer ? formActionAt(caller.url) : undefined,
  };
  // A client that asks for HTML and does not say what for is taken to want a page.
  const isPage = isNavigation(caller) || caller.headers['sec-fetch-dest'] === undefined;
  const mayLeave = isPage && caller.method === 'GET' && !failure && !signedOut;
  const home = gate.seals.hasKeys || tokenFile ? homeOf(root) : undefined;

  if (home) {
    const isCertain = home.certain || provider !== undefined;
    if (mayLeave && isCertain) return askForTicket(visit, home, to);
    const label =
      failure?.code === 401 && isCertain ? 'Try again' : `Sign in at ${new URL(home.root).host}, for every app`;
    view.next = {
      label,
      url: pageUrl(root, 'sign-in', { to, from: 'home' }),
      go: mayLeave ? `${home.root}/healthz` : undefined,
    };
  } else if (provider && gate.scopeOf(caller.host) !== '*') {
    view.problem ??= `a sign-in cannot be handed to this hostname: it must be under --domain, with the scheme and port of --external-url. The gateway was asked for ${root}; a proxy in front must pass on the whole Host`;
  } else if (provider) {
    // With a token file there is a choice, which a user who is coming back has made.
    const goes = mayLeave && (!tokenFile || hasCookie(context, visit));
    // Only a browser has a fragment to keep.
    if (goes && !isNavigation(caller)) return sendToProvider(context, visit, to);
    const label = `Sign in with ${new URL(provider.issuer).host}`;
    view.next = { label, url: pageUrl(root, 'oidc', { to }), go: goes ? 'now' : undefined };
    if (goes) view.formAction = undefined;
    if (signedOut) view.providerSignOutUrl = await service.providerSignOutUrl();
  }
  const retry = failure?.code === 429 ? ['Retry-After', `${failure.retryAfterSeconds}`] : [];
  return show(failure?.code ?? 401, signInPage(view), retry);
}
