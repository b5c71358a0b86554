import type { OwnReply } from '../model/client.js';
import type { UnconfirmedLink } from '../proxy/browsers/origin-guard.js';
import { html, page } from '../render/html.js';

/** A link to the page's own URL would only scroll if that has a fragment, so the address is changed first. */
const SCRIPT = html`
document.querySelector('a').onclick = () => {
  const url = location.href;
  history.replaceState(null, '', location.search ? '?' : '?_');
  location.replace(url);
  return false;
};`;

/** Asks before a link from an untrusted page is followed. After the click, the request comes from this page's origin. */
export function linkPage({ code, message }: UnconfirmedLink, place: string): OwnReply {
  const content = html`<h1>Open this link?</h1><p><code>${place}</code></p>
<p class="muted">Nothing has been sent yet, because ${message}.</p><p><a class="button" href="">Open it</a></p>`;
  const { headers, body } = page('Open this link?', content, { script: SCRIPT, unframed: true });
  return { status: code, headers: [...headers, 'Cache-Control', 'no-store'], body };
}
