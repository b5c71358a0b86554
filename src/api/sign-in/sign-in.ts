import { cookiesIn } from '../../access/credentials.js';
import { isSameOrigin } from '../../access/other-origins.js';
import { Pass } from '../../access/pass.js';
import { isTokenForm, SIGN_IN_PATH } from '../../model/caller.js';
import type { OwnReply } from '../../model/client.js';
import { GatewayError } from '../../model/errors.js';
import type { Session } from '../../model/session.js';
import { splitQuery } from '../../url/normalize.js';
import { noSuchRoute } from '../app.js';
import { wantsHtml } from '../html.js';
import { pendingOf, returnFromProvider, sendToProvider } from './code-flow.js';
import { holdForm } from './held-form.js';
import { targetOf } from './homes.js';
import { prompt } from './prompt.js';
import { type SignInContext, startSession } from './sign-in-context.js';
import { signOut } from './sign-out.js';
import { askForTicket, giveTicket, redeemTicket } from './tickets.js';
import { wayBackFrom } from './token-form.js';
import { isNavigation, queryOf, redirect, rootOf, type Visit } from './visit.js';

const COOKIE_LOST =
  'you signed in, but the browser did not send the cookie back. It may block cookies for this site, or hold too many';

/** The pages under `/.slashgate/`, the token form, and what a browser gets in place of a 401. */
export class SignIn {
  readonly #context: SignInContext;

  constructor(context: SignInContext) {
    this.#context = context;
  }

  /** For a request that has no user. What is not a browser gets `refusal` itself. */
  async challenge(visit: Visit, refusal: GatewayError): Promise<OwnReply | GatewayError> {
    const { caller, url } = visit;
    if (!wantsHtml(caller)) return refusal;
    if (caller.method === 'POST' && isNavigation(caller)) return holdForm(visit);
    return prompt(this.#context, visit, rootOf(visit) + url);
  }

  /** For a request that `isSignIn`. */
  async serve(visit: Visit): Promise<OwnReply> {
    const { caller, origin, url } = visit;
    if (caller.method === 'POST' && !isSameOrigin(caller, origin))
      throw new GatewayError('Forbidden', 'a page of another origin cannot sign you in or out');
    const { gate, homeOf } = this.#context;
    const root = rootOf(visit);
    if (isTokenForm(caller))
      return this.#orPrompt(
        visit,
        () => this.#takeToken(visit),
        () => new URL(wayBackFrom(url), root + url).href,
      );
    const page = `${caller.method} ${splitQuery(url)[0].slice(SIGN_IN_PATH.length)}`;
    if (page === 'GET sign-out' || page === 'POST sign-out') return signOut(this.#context, visit);
    if (page === 'GET sign-in') return this.#goOn(visit);
    const target = (): string => targetOf(visit).url.href;
    if (page === 'GET ticket') return this.#orPrompt(visit, () => redeemTicket(this.#context, visit), target);
    const hasProvider = gate.options.provider && !homeOf(root) && gate.scopeOf(caller.host) === '*';
    if (page === 'GET oidc' && hasProvider)
      return this.#orPrompt(visit, () => sendToProvider(this.#context, visit), target);
    if (page === 'GET callback' && hasProvider) {
      const kept = async (): Promise<string> => (await pendingOf(this.#context, visit))?.to ?? `${root}/`;
      return this.#orPrompt(visit, () => returnFromProvider(this.#context, visit), kept);
    }
    throw noSuchRoute(caller.method, url, `paths under ${SIGN_IN_PATH} are the gateway's own, for signing in and out`);
  }

  /** Only cookies count here: a session is handed on to the browser that has it, and to nothing else. */
  async #passOf({ caller, origin }: Visit): Promise<Pass | undefined> {
    const { gate } = this.#context;
    const found = await gate.identify(caller, origin, cookiesIn(caller, origin, gate.options.cookieName));
    return found instanceof Pass ? found : undefined;
  }

  /** If `step` fails, a browser can try again. One that is signed in anyway, as after its Back button, just goes on. */
  async #orPrompt(
    visit: Visit,
    step: () => Promise<OwnReply>,
    target: () => string | Promise<string>,
  ): Promise<OwnReply> {
    try {
      return await step();
    } catch (error) {
      if (!(error instanceof GatewayError) || error.code === 400 || !wantsHtml(visit.caller)) throw error;
      const to = await target();
      if (visit.caller.method === 'GET' && (await this.#passOf(visit))) return redirect(to);
      return prompt(this.#context, visit, to, error);
    }
  }

  async #takeToken(visit: Visit): Promise<OwnReply> {
    const { gate } = this.#context;
    const { caller, origin } = visit;
    const token = new URLSearchParams(await visit.readBody()).get('token')?.trim() ?? '';
    const found = await gate.identify(caller, origin, [{ token }]);
    if (!(found instanceof Pass)) {
      const cause = found.denial?.denied.replace(/^the token/, 'that token');
      throw cause && wantsHtml(caller) ? new GatewayError('Unauthorized', cause) : found;
    }
    visit.noteUser?.(found.user.name);
    // The browser knows best: a proxy in front may have ended the TLS, or been gone around.
    const secure = caller.secure || (caller.headers.origin ?? origin.scheme).startsWith('https');
    return redirect(
      wayBackFrom(caller.url),
      await startSession(this.#context, visit, gate.sessions.forToken(token), secure),
    );
  }

  /** Leads a browser to its target, signing it in first if need be. */
  async #goOn(visit: Visit): Promise<OwnReply> {
    const { gate, homeOf } = this.#context;
    const [root, query] = [rootOf(visit), queryOf(visit)];
    // A forwarded host may claim to be the home, but a service's cookie must open nothing else.
    const isHome = gate.scopeOf(visit.caller.host) === '*';
    const { url: to, elsewhere } = targetOf(visit, isHome ? homeOf : undefined);
    const pass = await this.#passOf(visit);
    if (!pass) {
      const home = homeOf(root);
      if (home && query.has('from')) return askForTicket(visit, home, to.href);
      const failure = query.has('done') ? new GatewayError('Unauthorized', COOKIE_LOST) : undefined;
      return prompt(this.#context, visit, elsewhere ? root + visit.url : to.href, failure);
    }
    const { proof, renewal = [] } = pass;
    if (!elsewhere) return redirect(query.has('to') ? to.href : '../', renewal);
    const reply = await giveTicket(this.#context, visit, proof as Session, to);
    reply.headers.push(...renewal);
    return reply;
  }
}
