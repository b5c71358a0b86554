import type { Admission, ClientOrigin } from '../model/caller.js';
import { html, type Markup, page, type Rendering } from '../render/html.js';
import { pageUrl, rootOf } from './visit.js';

/**
 * No server sees a URL's fragment, so only a script can carry it through a form or the provider's pages. A tab in the
 * background waits, and looks again when it is shown: the user may have signed in in another.
 */
const SCRIPT = html`
const form = document.querySelector('form'), next = document.getElementById('next');
if (form) form.action += location.hash;
if (next) {
  const url = new URL(next.href), go = () => location.replace(url);
  if (location.hash) url.searchParams.set('fragment', location.hash);
  next.href = url;
  if (next.dataset.go === 'now') document.hidden || go();
  else if (next.dataset.go) fetch(next.dataset.go, { mode: 'no-cors', cache: 'no-store' }).then(go, () => {});
}
addEventListener('visibilitychange', () => {
  if (!document.hidden && !form?.token.value && !document.querySelector('[role=alert]')) location.reload();
});`;

export interface SignInView {
  /** What has just gone wrong. */
  problem?: string | undefined;
  signedOut?: boolean | undefined;
  /** The link to the provider or to the home. `go` follows it without a click: `now`, or once the URL in `go` answers. */
  next?: { label: string; url: string; go?: string | undefined } | undefined;
  /** Where the token form posts to. Undefined if no token would be accepted. */
  formAction?: string | undefined;
  providerSignOutUrl?: string | undefined;
}

function sentence(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

export function signInPage({ problem, signedOut, next, formAction, providerSignOutUrl }: SignInView): Rendering {
  const tokenForm = html`<form method="post" action="${formAction}">
<label for="token">Token</label> <input id="token" name="token" type="password" autocomplete="current-password" required${!next && html` autofocus`}>
<button>Sign in</button>
</form>`;
  const content = [
    html`<h1>Sign in</h1>`,
    problem && html`<p class="bad" role="alert">${sentence(problem)}</p>`,
    signedOut && html`<p role="status">You are signed out.</p>`,
    !problem && !signedOut && !next && html`<p>This gateway needs a token.</p>`,
    next &&
      html`<p><a id="next" class="button" href="${next.url}" target="_top" data-go="${next.go}">${next.label}</a></p>`,
    next?.go === 'now' && html`<noscript><meta http-equiv="refresh" content="0; url=${next.url}"></noscript>`,
    formAction !== undefined && tokenForm,
    providerSignOutUrl &&
      html`<p class="muted">On a shared computer, also <a href="${providerSignOutUrl}">end your session at the provider</a>.</p>`,
  ];
  return page('Sign in · slashgate', html`${content}`, { script: SCRIPT });
}

export function confirmSignOutPage(): Rendering {
  const content = html`<h1>Sign out</h1><form method="post"><button>Sign out</button></form>`;
  return page('Sign out · slashgate', content, { unframed: true });
}

/** Says who the user is. Only a cookie's user can sign out, or try another account at the URL that was `refused`. */
export function whoIs(admission: Admission | undefined, origin: ClientOrigin | undefined, refused?: string): Markup {
  if (!admission || !origin) return html``;
  const { user, byCookie } = admission;
  const again = refused && pageUrl(origin.base, 'sign-out', { to: rootOf({ origin }) + refused });
  const buttons = html` ${again && html`<button formaction="${again}">Use another account</button> `}<button>Sign out</button>`;
  return html`<form class="who muted" method="post" action="${pageUrl(origin.base, 'sign-out')}">
<span title="Groups: ${user.groups.join(', ')}">Signed in as <strong>${user.name}</strong></span>${byCookie && buttons}
</form>`;
}
