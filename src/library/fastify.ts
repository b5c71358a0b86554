import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify';
import { ignoreError } from '../base/errors.js';
import { SIGN_IN_PATH } from '../model/caller.js';
import { ConfigError } from '../model/errors.js';
import type { Arrival } from '../server/mount.js';
import type { NodeRequest } from '../server/mounted-request.js';
import { lastResponseOn, offeredUpgrades, prepareUpgrade } from '../server/offered-upgrade.js';
import { VALID_BASE } from '../url/hostname.js';
import { createGateway } from './gateways.js';
import { GatewayInApp } from './mounted.js';
import type { MountedGateway, MountOptions } from './types.js';

type OwnOptions = Omit<MountOptions<FastifyRequest>, 'mountPath' | 'domain'>;

/** A `gateway` of your own, which you close, or the options for one that closes with the app. */
export type SlashgatePluginOptions = { prefix?: string } & (
  | ({ gateway: MountedGateway } & { [Name in keyof OwnOptions]?: never })
  | (OwnOptions & { gateway?: never })
);

declare module 'fastify' {
  interface FastifyInstance {
    /** The gateway of the plugin. */
    slashgate: MountedGateway;
  }
}

/** The gateway's routes, listed one by one so that the app keeps every other URL. The app's hooks find `namespace` and `id` in the params. */
const URLS = ['', '/api/v1']
  .flatMap((api) =>
    ['services', 'pods'].flatMap((kind) => {
      const object = `/namespaces/:namespace/${kind}/:id`;
      return [`${api}${object}/proxy`, `${api}${object}/probe`, `${api}/proxy${object}`];
    }),
  )
  .flatMap((url) => [url, `${url}/*`]);

type IsForGateway = (request: IncomingMessage) => boolean;

/** A server gets one listener, however often the plugin is registered. */
const registrations = new WeakMap<Server, IsForGateway[]>();

/** Leads upgrades through Fastify's router and hooks. */
function routeUpgrades(app: FastifyInstance, isForGateway: IsForGateway): void {
  const { server } = app;
  const earlier = registrations.get(server);
  if (earlier) {
    earlier.push(isForGateway);
    return;
  }
  const all = [isForGateway];
  registrations.set(server, all);
  server.prependListener('upgrade', (request: IncomingMessage, socket: Duplex, rest: Buffer) => {
    const isOurs = all.some((test) => test(request));
    if (!prepareUpgrade(server, request, { socket, rest }, isOurs)) return;
    // @fastify/websocket leads every upgrade through the router itself.
    if (!app.hasPlugin('@fastify/websocket')) app.routing(request, lastResponseOn(socket, request));
  });
}

function addRoutes(scope: FastifyInstance, gateway: GatewayInApp): void {
  // The prefix may have parameters, so it is found in a URL by its number of segments.
  const prefix = new RegExp(`^(?:/[^/?]*){${scope.prefix.split('/').filter(Boolean).length}}`);
  const arrivalOf = (raw: NodeRequest, own?: FastifyRequest): Arrival | undefined => {
    const url = raw.url ?? '';
    return gateway.arrivalOf(raw, url, prefix.exec(url)?.[0] ?? '', own);
  };

  function handler(request: FastifyRequest, reply: FastifyReply): void {
    const arrival = arrivalOf(request.raw, request);
    if (!arrival) {
      reply.callNotFound();
      return;
    }
    reply.hijack();
    for (const [name, value] of Object.entries(reply.getHeaders()))
      if (value !== undefined) reply.raw.setHeader(name, value);
    gateway.traffic.mount.handle(request.raw, reply.raw, arrival);
  }

  // @fastify/websocket replaces every handler with one that closes an upgrade. This hook runs after the app's own.
  scope.addHook('onRoute', (route) => {
    const wrapped = route.handler;
    route.handler = function (request, reply) {
      const isTaken = offeredUpgrades.has(request.raw) && scope.hasPlugin('@fastify/websocket');
      return isTaken ? handler(request, reply) : wrapped.call(this, request, reply);
    };
  });
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser('*', (_request, _body, done) => done(null));
  const signIn = gateway.traffic.signsIn ? [`${SIGN_IN_PATH}*`] : [];
  // @fastify/compress would take a gzipped upload for itself.
  for (const url of [...URLS, ...signIn]) scope.all(url, { config: { decompress: false } }, handler);
  routeUpgrades(scope, (raw) => arrivalOf(raw) !== undefined);
}

function checkedGateway(gateway: MountedGateway, others: string[]): GatewayInApp {
  if (!(gateway instanceof GatewayInApp)) throw new ConfigError('gateway: must be what createGateway has resolved to');
  const problems = others.map((name) => `${name}: has no effect beside gateway; give it to createGateway`);
  if (gateway.traffic.hasHostnames)
    problems.push("gateway: it has a domain, and a service's hostname would lead past the hooks that go by the URL");
  if (problems.length > 0) throw new ConfigError(problems);
  return gateway;
}

async function gatewayFor(app: FastifyInstance, given: SlashgatePluginOptions): Promise<GatewayInApp> {
  const { prefix = '', gateway: own, ...options } = given;
  if (own !== undefined) return checkedGateway(own, Object.keys(options));
  const stray = ['mountPath', 'domain'].find((name) => name in options);
  if (stray) throw new ConfigError(`${stray}: the plugin serves under its prefix, and under no hostname of its own`);
  const path = `${app.prefix}/${prefix}`.replace(/\/+/g, '/').replace(/\/$/, '');
  const gateway = await createGateway({ logger: app.log, ...options, mountPath: VALID_BASE.test(path) ? path : '' });
  // Closing must begin before the server waits for its tunnels. Awaiting it in `preClose` would hit Fastify's `pluginTimeout`.
  app.addHook('preClose', async () => void gateway.close().catch(ignoreError));
  app.addHook('onClose', () => gateway.close());
  return gateway as GatewayInApp;
}

/**
 * Mounts a gateway in a Fastify app, behind the app's own hooks, upgrades included.
 *
 * @example
 * await app.register(slashgate, { prefix: '/gateway', services: { web: 3000 } });
 */
const slashgate: FastifyPluginAsync<SlashgatePluginOptions> = async (app, options) => {
  const gateway = await gatewayFor(app, options);
  if (!app.hasDecorator('slashgate')) app.decorate('slashgate', gateway);
  await app.register(async (scope) => addRoutes(scope, gateway), { prefix: options.prefix });
};

// So that the app sees the decorator: https://fastify.dev/docs/latest/Reference/Plugins/#handle-the-scope
Object.assign(slashgate, { [Symbol.for('skip-override')]: true });

export { slashgate as default, slashgate };
