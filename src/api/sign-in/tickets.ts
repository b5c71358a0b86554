// No cookie can span `*.localhost`, and one that spanned a domain would open every app to whoever got it from one.
// So a host asks its home for a ticket, and trades that for a cookie of its own.
import { randomBytes } from 'node:crypto';
import { digestOf } from '../../access/answers.js';
import type { Gate } from '../../access/gate.js';
import type { OwnReply } from '../../model/client.js';
import { GatewayError } from '../../model/errors.js';
import { isDenial } from '../../model/identity.js';
import type { Session } from '../../model/session.js';
import { type Home, targetOf } from './homes.js';
import { keepPending, takePending } from './pending.js';
import { arrive, type SignInContext, startSession } from './sign-in-context.js';
import { noteHandedTo } from './sign-out.js';
import { pageUrl, queryOf, redirect, rootOf, type Visit } from './visit.js';

/** It also allows for replicas whose clocks differ a little. */
const TICKET_MS = 60_000;

/** A ticket opens only on its host, and only for the browser that holds the secret behind `browser`. */
function audienceOf(gate: Gate, root: string, host: string, browser: string): string {
  return `ticket ${root} ${gate.scopeOf(host)} ${browser}`;
}

export function askForTicket(visit: Visit, home: Home, to: string): OwnReply {
  const secret = randomBytes(32).toString('base64url');
  const browser = digestOf(secret);
  return redirect(pageUrl(home.root, 'sign-in', { to, browser }), keepPending(visit, browser, secret));
}

/**
 * A script of the app can read the ticket from its own URL. So one that would reveal a token is not given, and the
 * host then asks for the token itself.
 */
export async function giveTicket({ gate }: SignInContext, visit: Visit, session: Session, to: URL): Promise<OwnReply> {
  const browser = queryOf(visit).get('browser');
  if (!browser) return redirect(to.href);
  if (!gate.seals.hides(session)) return redirect(pageUrl(to.origin, 'ticket', { to: to.href }));
  const audience = audienceOf(gate, to.origin, to.host, browser);
  const ticket = await gate.seals.seal({ ...session, handed: true }, audience, TICKET_MS);
  return redirect(
    pageUrl(to.origin, 'ticket', { to: to.href, browser, ticket }),
    noteHandedTo(visit, to.origin, session),
  );
}

export async function redeemTicket(context: SignInContext, visit: Visit): Promise<OwnReply> {
  const { gate } = context;
  const query = queryOf(visit);
  const ticket = query.get('ticket');
  if (!ticket)
    throw new GatewayError('Unauthorized', 'this host needs the token too, as the gateway has no --session-key-file');
  const { value: secret, clear } = takePending(visit, query.get('browser') ?? '');
  if (!secret)
    throw new GatewayError(
      'Unauthorized',
      'this sign-in began in another browser or too long ago, or cookies are blocked',
    );
  const audience = audienceOf(gate, rootOf(visit), visit.caller.host, digestOf(secret));
  const opened = await gate.seals.unseal(ticket, audience, visit.origin.address);
  if (isDenial(opened)) {
    const message = 'the ticket is not valid. If this repeats, the replicas differ in their keys, tokens or clocks';
    throw new GatewayError('Unauthorized', message);
  }
  return arrive(visit, targetOf(visit).url.href, [...(await startSession(context, visit, opened.session)), ...clear]);
}
