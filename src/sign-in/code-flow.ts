// OpenID Connect's code flow, as far as the browser is concerned. It runs on the home alone, so one redirect URL is enough.

import { createHmac } from 'node:crypto';
import { randomId } from '../access/cookies.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Attempt } from '../model/session.js';
import { splitQuery } from '../url/normalize.js';
import { browserSecret, secretThat, startSession } from './cookies.js';
import { pageUrl, queryOf, redirect, rootOf, type Visit } from './visit.js';

const MAX_LINK_LENGTH = 16_384;

/**
 * The state, nonce and verifier are derived from the browser's secret and a random id. They are not stored, so a flood
 * of other sign-ins cannot evict them.
 */
function attemptOf(visit: Visit, secret: string, id: string): Attempt {
  const derive = (use: string): string => createHmac('sha256', secret).update(`${use} ${id}`).digest('base64url');
  const redirectUrl = pageUrl(rootOf(visit), 'callback');
  return { redirectUrl, state: `${id}.${derive('state')}`, nonce: derive('nonce'), verifier: derive('verifier') };
}

/** The attempt that this visit comes back from. */
function returningAttempt(visit: Visit): Attempt {
  const state = queryOf(visit).get('state') ?? '';
  const [id = ''] = state.split('.');
  const secret = secretThat(visit, (each) => attemptOf(visit, each, id).state === state);
  return attemptOf(visit, secret, id);
}

export async function sendToProvider(visit: Visit, to: string, askAgain: boolean): Promise<OwnReply> {
  if (to.length > MAX_LINK_LENGTH) {
    const message =
      'this link is too long to keep during a sign-in. Sign in at the index first, and then open it again';
    throw new GatewayError('BadRequest', message);
  }
  const { service } = visit.gate.options;
  const { secret, cookie } = browserSecret(visit);
  const attempt = attemptOf(visit, secret, randomId());
  const url = await service.begin({ attempt, askAgain });
  await service.keepLink({ link: attempt.verifier, url: to, address: visit.origin.address });
  return redirect(url, cookie);
}

/** Where the browser that comes back from the provider was going. */
export async function keptLink(visit: Visit): Promise<string> {
  return (await visit.gate.options.service.findLink(returningAttempt(visit).verifier)) || `${rootOf(visit)}/`;
}

export async function returnFromProvider(visit: Visit): Promise<OwnReply> {
  const { service } = visit.gate.options;
  const attempt = returningAttempt(visit);
  const to = (await service.findLink(attempt.verifier)) ?? `${rootOf(visit)}/`;
  // A provider that sees a code twice ends the grant, and so the session.
  if (to === '') throw new GatewayError('Unauthorized', 'this sign-in has been used already');
  const login = await service.finish({ attempt, query: splitQuery(visit.url)[1] });
  await service.keepLink({ link: attempt.verifier, url: '', address: visit.origin.address });
  visit.noteUser?.(login.user.name);
  return startSession(visit, to, { login });
}
