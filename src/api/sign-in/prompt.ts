// What a browser that is not signed in is shown, or where it is sent.
import { SIGNED_OUT, UNKNOWN } from '../../access/sessions.js';
import type { OwnReply } from '../../model/client.js';
import type { GatewayError } from '../../model/errors.js';
import type { Denial } from '../../model/identity.js';
import { sendToProvider } from './code-flow.js';
import { browserSecret, mark } from './marks.js';
import { type SignInView, signInPage } from './pages.js';
import type { SignInContext } from './sign-in-context.js';
import { askForTicket, NEEDS_SHARED_STORE } from './tickets.js';
import { isNavigation, linkTo, pageUrl, rootOf, show, type Visit } from './visit.js';

const NEVER_HEARD_OF = `you have just signed in, but this gateway does not know that session. ${NEEDS_SHARED_STORE}`;

export interface PromptCause {
  /** Why the browser's cookie does not count, if it has one. */
  denial?: Denial | undefined;
  /** The page says what it was and waits for a click, so that nothing can go round in circles. */
  failure?: GatewayError | undefined;
}

/** `to` is on this host. */
export async function prompt(context: SignInContext, visit: Visit, to: string, cause: PromptCause): Promise<OwnReply> {
  const { gate, homeOf } = context;
  const { tokenFile, reviewer, provider, service } = gate.options;
  const { caller } = visit;
  const root = rootOf(visit);
  const home = homeOf(root);
  const denied = cause.denial?.denied;
  const { failure } = cause;
  // One session may have been lost to a restart, but not two in a minute.
  const lost = denied === UNKNOWN.denied ? mark('begun', gate, visit).count : 0;
  const ended = mark('ended', gate, visit);
  // Where there is a home, that knows better: the user may have signed in there since.
  const signedOut = !home && (ended.count > 0 || denied === SIGNED_OUT.denied);
  const view: SignInView = {
    problem: failure?.message,
    signedOut: signedOut || (!!home && denied === SIGNED_OUT.denied),
  };
  if ((tokenFile || reviewer) && !home?.certain) view.formAction = linkTo(visit, pageUrl(root, 'token', { to }));
  // A client that asks for HTML and does not say what for is taken to want a page.
  const isPage = isNavigation(caller) || caller.headers['sec-fetch-dest'] === undefined;
  const mayLeave = isPage && caller.method === 'GET' && !failure && !signedOut && lost < 2;

  if (home) {
    if (mayLeave && home.certain) return askForTicket(visit, home, to);
    view.next = {
      label:
        failure?.code === 401 && home.certain ? 'Try again' : `Sign in at ${new URL(home.root).host}, for every app`,
      url: pageUrl(root, 'sign-in', { to, from: 'home' }),
      go: mayLeave ? `${home.root}/healthz` : undefined,
    };
  } else if (provider && gate.scopeOf(caller.host) !== '*') {
    view.problem ??= `a sign-in cannot be handed to this hostname: it must be under --domain or in the setting hostnames, which needs --domain or --external-url, and have the scheme and port of --external-url. The gateway was asked for ${root}; a proxy in front must pass on the whole Host`;
  } else if (provider) {
    // With a token file there is a choice, which a user who is coming back has made.
    const goes = mayLeave && (!tokenFile || denied !== undefined);
    // Only a browser has a fragment to keep.
    if (goes && !isNavigation(caller)) return sendToProvider(context, visit, to, false);
    // An account that was refused would otherwise be signed in with again, unasked.
    const again = signedOut || failure?.code === 401 ? '1' : undefined;
    const label = `Sign in with ${new URL(provider.issuer).host}`;
    view.next = { label, url: pageUrl(root, 'oidc', { to, again }), go: goes ? 'now' : undefined };
    if (goes) view.formAction = undefined;
    if (signedOut) view.providerSignOutUrl = await service.providerSignOutUrl();
  }
  if (lost > 0 && !view.next?.go) view.problem ??= NEVER_HEARD_OF;
  const retry = failure?.code === 429 ? ['Retry-After', `${failure.retryAfterSeconds}`] : [];
  const cookies = [...(isPage ? browserSecret(visit).cookie : []), ...(signedOut ? ended.add : [])];
  return show(failure?.code ?? 401, signInPage(view), [...retry, ...cookies]);
}
