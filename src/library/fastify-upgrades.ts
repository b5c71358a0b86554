// Node gives an upgrade to no request handler, so it has to be led through Fastify's router and hooks.
import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyInstance } from 'fastify';
import { ignoreError } from '../base/errors.js';
import { hasParsedBody, lastResponseOn, serveAsPlain } from '../server/offered-upgrade.js';
import { tunnellable } from '../wire/upgrade.js';

type Wants = (request: IncomingMessage) => boolean;

/** The upgrades that are on their way through the hooks. */
export const upgrades = new WeakMap<object, { socket: Duplex; head: Buffer }>();
/** A server gets one listener, however often the plugin is registered. */
const registrations = new WeakMap<Server, Wants[]>();

export function routeUpgrades(app: FastifyInstance, wants: Wants): void {
  const { server } = app;
  const earlier = registrations.get(server);
  if (earlier) {
    earlier.push(wants);
    return;
  }
  const all = [wants];
  registrations.set(server, all);
  server.prependListener('upgrade', (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    const isOurs = all.some((wanted) => wanted(request));
    const isAlone = server.listenerCount('upgrade') === 1;
    if (!isOurs && !isAlone) return;
    socket.on('error', ignoreError);
    if (isAlone && !(isOurs && tunnellable(request.headers.upgrade ?? '')))
      return serveAsPlain(server, request, socket, head);
    if (!hasParsedBody(request)) upgrades.set(request, { socket, head });
    // That plugin leads every upgrade through the router itself.
    if (!app.hasPlugin('@fastify/websocket')) app.routing(request, lastResponseOn(socket, request));
  });
}
