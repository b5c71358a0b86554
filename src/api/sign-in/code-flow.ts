// OpenID Connect's code flow, as far as the browser is concerned. It runs on the home alone, so one redirect URL is enough.
import { fitsCookies } from '../../access/cookies.js';
import { newSession } from '../../access/sessions.js';
import type { OwnReply } from '../../model/client.js';
import { GatewayError } from '../../model/errors.js';
import type { Attempt } from '../../model/session.js';
import { splitQuery } from '../../url/normalize.js';
import { targetOf } from './homes.js';
import { keepPending, PENDING_MS, takePending } from './pending.js';
import { arrive, type SignInContext, startSession } from './sign-in-context.js';
import { signedOutMark } from './sign-out.js';
import { pageUrl, queryOf, redirect, rootOf, type Visit } from './visit.js';

const AUDIENCE = 'attempt';

interface Pending {
  attempt: Attempt;
  to: string;
}

export async function sendToProvider(
  { gate }: SignInContext,
  visit: Visit,
  to = targetOf(visit).url.href,
): Promise<OwnReply> {
  const { url, attempt } = await gate.options.service.begin({
    redirectUrl: pageUrl(rootOf(visit), 'callback'),
    askAgain: signedOutMark(gate, visit).isSet,
  });
  const sealed = await gate.seals.sealNote({ attempt, to } satisfies Pending, AUDIENCE, PENDING_MS);
  if (!fitsCookies(sealed)) {
    const message =
      'this link is too long to keep during a sign-in. Sign in at the index first, and then open it again';
    throw new GatewayError('BadRequest', message);
  }
  return redirect(url, keepPending(visit, attempt.state, sealed));
}

/** What was kept for the attempt that this visit comes back from. */
export async function pendingOf({ gate }: SignInContext, visit: Visit): Promise<Pending | undefined> {
  const { value } = takePending(visit, queryOf(visit).get('state') ?? '');
  return value ? gate.seals.unsealNote<Pending>(value, AUDIENCE) : undefined;
}

export async function returnFromProvider(context: SignInContext, visit: Visit): Promise<OwnReply> {
  const pending = await pendingOf(context, visit);
  if (!pending)
    throw new GatewayError(
      'Unauthorized',
      'this sign-in began in another browser or too long ago, or cookies are blocked',
    );
  const { attempt, to } = pending;
  const login = await context.gate.options.service.finish({ attempt, query: splitQuery(visit.url)[1] });
  visit.noteUser?.(login.user.name);
  const cookies = await startSession(context, visit, newSession({ login }));
  return arrive(visit, to, [...cookies, ...takePending(visit, attempt.state).clear]);
}
