// What a browser that is not signed in is shown, or where it is sent.

import { SIGNED_OUT, UNKNOWN } from '../access/sessions.js';
import type { OwnReply } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import type { Denial } from '../model/identity.js';
import { navigationOf } from '../model/navigation.js';
import { sendToProvider } from './code-flow.js';
import { browserSecret, mark } from './cookies.js';
import type { Home } from './homes.js';
import { type SignInView, signInPage } from './pages.js';
import { askForTicket, NEEDS_SHARED_STORE } from './tickets.js';
import { linkTo, pageUrl, rootOf, show, type Visit } from './visit.js';

const NEVER_HEARD_OF = `you have just signed in, but this gateway does not know that session. ${NEEDS_SHARED_STORE}`;

export interface PromptCause {
  /** Why the browser's cookie does not count, if it has one. */
  denial?: Denial | undefined;
  /** An error of the last try. The page shows it and waits for a click, so that redirects cannot loop. */
  failure?: GatewayError | undefined;
}

interface Prompt extends PromptCause {
  visit: Visit;
  to: string;
  /** The browser may be sent on without a click. */
  mayLeave: boolean;
}

/** A hostname leaves the sign-in to its home, where the user may have a session even after a sign-out. */
function viaHome(home: Home, { visit, to, mayLeave, failure }: Prompt): OwnReply | SignInView {
  if (mayLeave && home.certain) return askForTicket(visit, home, to);
  const isRetry = failure?.code === 401 && home.certain;
  return {
    next: {
      label: isRetry ? 'Try again' : `Sign in at ${new URL(home.root).host}, for every app`,
      url: pageUrl(rootOf(visit), 'sign-in', { to, from: 'home' }),
      go: mayLeave ? `${home.root}/healthz` : undefined,
    },
  };
}

async function viaProvider(asked: Prompt, signedOut: boolean): Promise<OwnReply | SignInView> {
  const { visit, to, mayLeave, denial, failure } = asked;
  const { tokenFile, provider, service } = visit.gate.options;
  if (!provider) return {};
  if (visit.gate.scopeOf(visit.caller.host) !== '*') {
    const problem = `a sign-in cannot be handed to this hostname: it must be under --domain or in the setting hostnames, which needs --domain or --external-url, and have the scheme and port of --external-url. The gateway was asked for ${rootOf(visit)}; a proxy in front must pass on the whole Host`;
    return { problem };
  }
  // With a token file there is a choice, which a user who is coming back from the provider has made.
  const goes = mayLeave && !signedOut && (!tokenFile || denial?.wasLogin);
  // A navigation goes by way of a page, whose script keeps the URL's fragment. Other clients are redirected at once.
  if (goes && navigationOf(visit.caller) !== 'tab') return sendToProvider(visit, to, false);
  // An account that was refused would otherwise be signed in with again, unasked.
  const url = pageUrl(rootOf(visit), 'oidc', { to, again: signedOut || failure?.code === 401 ? '1' : undefined });
  return {
    next: { label: `Sign in with ${new URL(provider.issuer).host}`, url, go: goes ? 'now' : undefined },
    providerSignOutUrl: signedOut ? await service.providerSignOutUrl() : undefined,
  };
}

/** `to` is on this host. */
export async function prompt(visit: Visit, to: string, cause: PromptCause): Promise<OwnReply> {
  const { gate, homeOf, caller } = visit;
  const { denial, failure } = cause;
  const [home, ended] = [homeOf(rootOf(visit)), mark('ended', visit)];
  const signedOut = denial?.denied === SIGNED_OUT.denied || (!home && ended.count > 0);
  // One session may have been lost to a restart, but not two in a minute.
  const lost = denial?.denied === UNKNOWN.denied ? mark('begun', visit).count : 0;
  // A client that asks for HTML with no `Sec-Fetch-Dest` is taken to want a page.
  const isPage = navigationOf(caller) === 'tab' || caller.headers['sec-fetch-dest'] === undefined;
  const asked = { visit, to, denial, failure, mayLeave: isPage && caller.method === 'GET' && !failure && lost < 2 };
  const way = home ? viaHome(home, asked) : await viaProvider(asked, signedOut);
  if ('status' in way) return way;

  const takesToken = (gate.options.tokenFile || gate.options.reviewer) && !home?.certain && way.next?.go !== 'now';
  const page = signInPage({
    ...way,
    signedOut,
    problem: failure?.message ?? way.problem ?? (lost > 0 && !way.next?.go ? NEVER_HEARD_OF : undefined),
    formAction: takesToken ? linkTo(visit, pageUrl(rootOf(visit), 'token', { to })) : undefined,
  });
  return show(failure?.code ?? 401, page, [
    ...(failure?.code === 429 ? ['Retry-After', `${failure.retryAfterSeconds}`] : []),
    ...(isPage ? browserSecret(visit).cookie : []),
    ...(signedOut && !home ? ended.add : []),
  ]);
}
