// Tells a provider that says no from one that cannot be asked.
import { AuthorizationResponseError, ResponseBodyError, WWWAuthenticateChallengeError } from 'openid-client';
import { codeOf, messageOf } from '../../base/errors.js';
import { quoted } from '../../base/text.js';
import type { Fetch } from './discovery.js';

const WRONG_CLIENT = 'it does not accept this client; check --oidc-client-id and --oidc-client-secret-file';
const TEMPORARY = ['server_error', 'temporarily_unavailable'];
/** Dex sends this with a 500 when its upstream refuses to refresh a user. Asking again would never help. */
const REFUSAL = /"error"\s*:\s*"invalid_(?:request|grant)"/;

class Unreachable extends Error {}

function causesOf(error: unknown): unknown[] {
  return error instanceof Error && error.cause instanceof Error ? [error, ...causesOf(error.cause)] : [error];
}

/** The libraries' own messages are general, and the last of their causes is particular. None holds a token. */
export function describe(error: unknown): string {
  if (error instanceof ResponseBodyError || error instanceof AuthorizationResponseError)
    return `the provider answered ${quoted([error.error, error.error_description].filter(Boolean).join(': '))}`;
  const cause = causesOf(error).at(-1) as Error;
  if (cause.cause instanceof Response) return `${messageOf(cause)} (${cause.cause.status})`;
  const hint = /CERT|SIGNATURE/.test(codeOf(cause)) ? '; name its CA with --oidc-ca-file' : '';
  return messageOf(cause) + hint;
}

/** Reads each reply whole, so that whatever goes wrong on the way is told apart from what the reply says. */
export function markingFailures(fetch: Fetch): Fetch {
  return async (url, options) => {
    const { origin, pathname } = new URL(url);
    try {
      const reply = await fetch(url, options);
      const body = await reply.arrayBuffer();
      const status = reply.status === 500 && REFUSAL.test(Buffer.from(body).toString()) ? 400 : reply.status;
      if (status >= 500 || status === 429) throw new Error(`it answered ${status}`);
      return new Response(body.byteLength > 0 ? body : null, { status, headers: [...reply.headers] });
    } catch (error) {
      throw new Unreachable(`${origin}${pathname}: ${describe(error)}`);
    }
  };
}

/** Why the provider cannot be used just now. Undefined if the error is only its refusal of one user or token. */
export function whyUnavailable(error: unknown): string | undefined {
  const unreachable = causesOf(error).find((cause) => cause instanceof Unreachable);
  if (unreachable) return unreachable.message;
  if (error instanceof WWWAuthenticateChallengeError) return WRONG_CLIENT;
  if (error instanceof ResponseBodyError) {
    if (error.error === 'invalid_client') return WRONG_CLIENT;
    return TEMPORARY.includes(error.error) ? describe(error) : undefined;
  }
  // Some other server has answered in its place.
  const isNoAnswer = /^(?:OAUTH_RESPONSE_IS_NOT_(?:CONFORM|JSON)|ERR_JOSE_GENERIC|ERR_JWKS_INVALID)$/.test(
    codeOf(error),
  );
  return isNoAnswer ? describe(error) : undefined;
}
