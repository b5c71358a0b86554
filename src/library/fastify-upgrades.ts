import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyInstance } from 'fastify';
import { lastResponseOn, prepareUpgrade } from '../server/offered-upgrade.js';

type Wants = (request: IncomingMessage) => boolean;

/** A server gets one listener, however often the plugin is registered. */
const registrations = new WeakMap<Server, Wants[]>();

/** Leads upgrades through Fastify's router and hooks. */
export function routeUpgrades(app: FastifyInstance, wants: Wants): void {
  const { server } = app;
  const earlier = registrations.get(server);
  if (earlier) {
    earlier.push(wants);
    return;
  }
  const all = [wants];
  registrations.set(server, all);
  server.prependListener('upgrade', (request: IncomingMessage, socket: Duplex, rest: Buffer) => {
    const isOurs = all.some((wanted) => wanted(request));
    if (!prepareUpgrade(server, request, { socket, rest }, isOurs)) return;
    // That plugin leads every upgrade through the router itself.
    if (!app.hasPlugin('@fastify/websocket')) app.routing(request, lastResponseOn(socket, request));
  });
}
