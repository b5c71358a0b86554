import type { IncomingMessage } from 'node:http';
import type { FastifyInstance } from 'fastify';
import type { Gate } from '../access/gate.js';
import { isOpenRoute } from '../access/hosts.js';
import { unmapped } from '../base/address.js';
import { quoted } from '../base/text.js';
import { type Admission, type Caller, type ClientOrigin, SIGN_IN_PATH } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import { challenge, serveSignInPage } from '../sign-in/sign-in.js';
import type { Visit } from '../sign-in/visit.js';
import { send } from './app.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** On the admin listener, if it has tokens. */
    admission: Admission | undefined;
  }
}

function callerOf({ method = '', url = '', headers, rawHeaders, socket }: IncomingMessage, upgrade?: string): Caller {
  const address = unmapped(socket.remoteAddress ?? '');
  return {
    method,
    url,
    host: headers.host ?? '',
    headers,
    rawHeaders,
    address,
    secure: 'encrypted' in socket,
    upgrade,
  };
}

function originOf({ address, secure, host }: Caller): ClientOrigin {
  return { address, scheme: secure ? 'https' : 'http', host, base: '', trusted: false };
}

/** A page that the gateway proxies runs in the operator's browser too, and must not read or drive this listener. */
function checkPlace(caller: Caller, gate: Gate): void {
  const { method, upgrade, host } = caller;
  const { origin } = caller.headers;
  const isForeign = origin !== undefined && origin.replace(/^https?:\/\//, '').toLowerCase() !== host.toLowerCase();
  if (isForeign && (upgrade || (method !== 'GET' && method !== 'HEAD'))) {
    const message = `the admin listener takes no writes or upgrades from another origin, and this came from ${quoted(origin)}`;
    throw new GatewayError('Forbidden', message);
  }
  const refusal = gate.options.hosts(caller, undefined);
  if (refusal) throw refusal;
}

function visitFor(gate: Gate, caller: Caller, body: unknown = ''): Visit {
  const origin = originOf(caller);
  return { gate, homeOf: () => undefined, caller, origin, url: caller.url, readBody: async () => `${body}` };
}

/** Puts the checks and the sign-in pages before every route. */
export function addAccess(app: FastifyInstance, gate: Gate): void {
  app.decorateRequest('admission', undefined);
  app.addHook('onRequest', async (request, reply) => {
    const caller = callerOf(request.raw);
    checkPlace(caller, gate);
    if (!gate.locked || isOpenRoute(caller, undefined) || caller.url.startsWith(SIGN_IN_PATH)) return;
    const found = await gate.identify(caller, originOf(caller));
    if (!(found instanceof GatewayError)) {
      request.admission = found;
      return;
    }
    // The admin listener has no form that is worth holding through a sign-in.
    const page = caller.method === 'POST' ? found : await challenge(visitFor(gate, caller), found);
    if (page instanceof GatewayError) throw page;
    return send(reply, page);
  });
  // By now the token form's body has been read.
  app.addHook('preHandler', async ({ raw, body }, reply) => {
    const caller = callerOf(raw);
    if (gate.locked && caller.url.startsWith(SIGN_IN_PATH))
      return send(reply, await serveSignInPage(visitFor(gate, caller, body)));
  });
}

/** @throws {GatewayError} */
export async function admitUpgrade(request: IncomingMessage, gate: Gate): Promise<Admission | undefined> {
  const caller = callerOf(request, 'websocket');
  checkPlace(caller, gate);
  const found = gate.locked ? await gate.identify(caller, originOf(caller)) : undefined;
  if (found instanceof GatewayError) throw found;
  return found;
}
