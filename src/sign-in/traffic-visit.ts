import { readBody } from '../api/request-body.js';
import type { ClientOrigin } from '../model/caller.js';
import type { SignInPages } from '../proxy/access-steps.js';
import type { RequestContext } from '../proxy/context.js';
import type { SignIn } from './sign-in.js';
import type { Visit } from './visit.js';

/** Under a service's hostname, a path that looks like the base is the app's. */
export function urlWithoutBase({ origin, url, client }: RequestContext): string {
  return origin?.base ? url : client.url;
}

function visitFor(context: RequestContext): Visit {
  const { client: caller } = context;
  const origin = context.origin as ClientOrigin;
  return {
    caller,
    origin,
    url: urlWithoutBase(context),
    noteUser(name) {
      context.signedInOrOut = name;
    },
    readBody: async () => `${await readBody(context)}`,
  };
}

/** The sign-in pages, as the pipeline calls them. */
export function signInPagesOf(signIn: SignIn): SignInPages {
  return {
    serve: (context) => signIn.serve(visitFor(context)),
    challenge: (context, refusal) => signIn.challenge(visitFor(context), refusal),
  };
}
