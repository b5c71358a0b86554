import type { Gate } from '../access/gate.js';
import { readBody } from '../api/request-body.js';
import type { ClientOrigin } from '../model/caller.js';
import type { SignInPages } from '../proxy/access-steps.js';
import type { RequestContext } from '../proxy/context.js';
import type { HomeOf } from './homes.js';
import { challenge, serveSignInPage } from './sign-in.js';
import type { Visit } from './visit.js';

/** Under a service's hostname, a path that looks like the base is the app's. */
export function urlWithoutBase({ origin, url, client }: RequestContext): string {
  return origin?.base ? url : client.url;
}

/** The sign-in pages, as the pipeline calls them. */
export function signInPagesOf(gate: Gate, homeOf: HomeOf): SignInPages {
  const visitFor = (context: RequestContext): Visit => ({
    gate,
    homeOf,
    caller: context.client,
    origin: context.origin as ClientOrigin,
    url: urlWithoutBase(context),
    noteUser(name) {
      context.signedInOrOut = name;
    },
    readBody: async () => `${await readBody(context)}`,
  });
  return {
    serve: (context) => serveSignInPage(visitFor(context)),
    challenge: (context, refusal) => challenge(visitFor(context), refusal),
  };
}
