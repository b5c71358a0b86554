import type { FastifyReply } from 'fastify';
import type { Gate } from '../access/gate.js';
import { type Caller, SIGN_IN_QUERY } from '../model/caller.js';
import { normalizeTarget, splitQuery } from '../url/normalize.js';
import { html, page, type Rendering } from './html.js';

// The form posts to the page's own path, and the answer leads back by a relative URL. So it works under any prefix
// or hostname, takes no path away from a service, and cannot be made to redirect to another site.

function wayBack(url: string): { file: string; query: string } {
  const [path, given] = splitQuery(url);
  const query = given.startsWith(SIGN_IN_QUERY)
    ? Buffer.from(given.slice(SIGN_IN_QUERY.length), 'base64url').toString()
    : given;
  return {
    file: `.${normalizeTarget(path.slice(path.lastIndexOf('/')))}`,
    query: query.startsWith('?') ? normalizeTarget(query).slice(1) : '',
  };
}

export function signInPage({ method, url }: Pick<Caller, 'method' | 'url'>): Rendering {
  const { file, query } = wayBack(url);
  return page(
    'Sign in · slashgate',
    html`<h1>Sign in</h1>
${method === 'POST' && url.includes(SIGN_IN_QUERY) ? html`<p class="bad" role="alert">That token is not valid.</p>` : html`<p>This gateway needs a token.</p>`}
<form method="post" action="${file}${SIGN_IN_QUERY}${Buffer.from(query).toString('base64url')}">
<label for="token">Token</label> <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
<button>Sign in</button>
</form>
<p class="muted">Signed in already, and sent here by another site? <a href="${file}${query}">Continue</a>.</p>`,
  );
}

export async function signIn(gate: Gate, caller: Caller, body: unknown, reply: FastifyReply): Promise<FastifyReply> {
  const cookie = await gate.signIn(caller, new URLSearchParams(`${body ?? ''}`).get('token')?.trim() ?? '');
  const { file, query } = wayBack(caller.url);
  return reply
    .header('Set-Cookie', cookie)
    .header('Cache-Control', 'no-store')
    .redirect(file + query, 303);
}
