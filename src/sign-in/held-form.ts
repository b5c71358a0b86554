// A form that another site posts must not run with the user's cookie. But an app's own login may end with just such a
// post, and a form may outlast its session. So the gateway hands the fields back, for the user to send from here.
import { isSameOrigin } from '../access/other-origins.js';
import type { OwnReply } from '../model/client.js';
import { html, type Markup, page } from '../render/html.js';
import { pageUrl, show, type Visit } from './visit.js';

const PLAIN_FORM = /^application\/x-www-form-urlencoded\s*(?:;|$)/i;
const RELOAD = html`document.getElementById('again')?.addEventListener('click', () => location.reload());`;

/** A hidden input as a browser would send it. HTML cannot hold a NUL, line breaks become CRLF, and `_charset_` is filled in. */
function asSentAgain([name, value]: [string, string]): [string, string] {
  const throughPage = (text: string): string => text.replaceAll('\0', '\ufffd').replace(/\r\n?|\n/g, '\r\n');
  return [throughPage(name), /^_charset_$/i.test(name) ? 'UTF-8' : throughPage(value)];
}

/** The form's fields, if a page that holds them would send the very same bytes. Text that is not UTF-8 fails this test. */
async function fieldsOf({ caller, readBody }: Visit): Promise<[string, string][] | undefined> {
  if (!PLAIN_FORM.test(caller.headers['content-type'] ?? '')) return undefined;
  const body = await readBody().catch(() => undefined);
  // A browser leaves out an input that has no name.
  const fields = [...new URLSearchParams(body)].filter(([name]) => name !== '');
  return `${new URLSearchParams(fields.map(asSentAgain))}` === body ? fields : undefined;
}

function formOf(fields: [string, string][]): Markup {
  const inputs = fields.map(([name, value]) => html`<input type="hidden" name="${name}" value="${value}">`);
  return html`<form method="post">${inputs}<button>Send the form</button></form>`;
}

export async function holdForm(visit: Visit): Promise<OwnReply> {
  const { caller, origin } = visit;
  const fields = await fieldsOf(visit);
  const sender = /^https?:\/\//.test(caller.headers.origin ?? '')
    ? html`<strong>${caller.headers.origin}</strong>`
    : 'A page that hides its address';
  const isOwn = isSameOrigin(caller, origin);
  const [title, explanation] = isOwn
    ? [
        'Sign in to send this form',
        html`You are not signed in, so nothing was sent. <a href="${pageUrl(origin.base, 'sign-in')}" target="_blank">Sign in in a new tab</a>, and then come back to this one.`,
      ]
    : [
        'Send this form?',
        html`${sender} wants to send a form to <strong>${origin.host}${origin.base}${visit.url.split('?', 1)[0]}</strong> in your name. Send it only if you expect that, as after signing in there.`,
      ];
  // The browser still has the form, files and all, and a reload posts it again in the name of whoever posted it first.
  const unheld = isOwn
    ? html`<p><button id="again">Send the form</button></p>`
    : html`<p class="bad">The gateway cannot keep this form, as it has files, is long or is not in UTF-8. Nothing was sent.</p>`;
  const content = html`<h1>${title}</h1><p>${explanation}</p>${fields ? formOf(fields) : unheld}`;
  return show(401, page(`${title} · slashgate`, content, { unframed: true, script: RELOAD }));
}
