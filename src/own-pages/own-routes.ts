import type { FastifyInstance } from 'fastify';
import type { Gate } from '../access/gate.js';
import { isOpenRoute } from '../access/hosts.js';
import { createApp, noSuchRoute } from '../api/app.js';
import { callFastify, callOf } from '../api/call-fastify.js';
import { sortedByName } from '../api/links.js';
import type { ProbeEndpoint } from '../api/probe-endpoint.js';
import { sendProbeReport } from '../api/probe-reply.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError, methodNotAllowed } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { SOURCE_RULES } from '../model/source.js';
import type { MayUse } from '../proxy/authorize-step.js';
import { backUnderPrefix } from '../proxy/browsers/redirects.js';
import type { ClientOrigins } from '../proxy/client-origin.js';
import type { RequestContext } from '../proxy/context.js';
import type { StepOptions } from '../proxy/steps.js';
import { isGrpcCall } from '../render/grpc-error.js';
import { wantsHtml } from '../render/html.js';
import { JSON_TYPE, jsonArray, jsonObject } from '../render/json-pieces.js';
import { whoIs } from '../sign-in/pages.js';
import type { Table } from '../table/table.js';
import { forVisitor } from '../url/hostname.js';
import { type IndexOptions, indexHeaders, indexPage } from './index-page.js';
import { answerAtLength } from './long-answer.js';
import { allowedBy, visibleTo } from './visible.js';

/** Fastify's router would decode a probe's path and refuse some, so it is shown only this. */
const PROBE_PATH = '/probe';
/** Like the other own routes, it may have a trailing slash. */
const INDEX_URL = /^\/\/?([?#]|$)/;
const HINT = 'a service is at /namespaces/NAMESPACE/services/NAME:PORT/proxy/, and GET / lists them';

export interface OwnRoutesOptions {
  table: Table;
  origins: ClientOrigins;
  probes: ProbeEndpoint;
  domain: string;
  oneLabelHostnames: boolean;
  holdsCredentials: boolean;
  gate: Gate;
  mayUse: MayUse | undefined;
  logger: Logger;
  indexUrlOf(context: RequestContext): string | undefined;
}

/** The list of services. It does not pass through Fastify, whose replies are held whole. */
async function serveIndex(
  context: RequestContext,
  { table, origins, domain, oneLabelHostnames, holdsCredentials: sandboxes, gate, mayUse }: OwnRoutesOptions,
): Promise<OwnReply | undefined> {
  const { client, admission } = context;
  const origin = origins.of(client, false);
  const isPage = wantsHtml(client);
  const asConfigured = { ...origin, domain, oneLabelHostnames };
  const site = isPage ? forVisitor(asConfigured) : asConfigured;
  const visible = visibleTo(gate, admission?.user, await sortedByName(table.services.all()), site);
  const services = mayUse ? allowedBy((route) => mayUse(context, route), visible) : visible;
  const isProbed: IndexOptions['isProbed'] = ({ namespace, name }, port) => {
    const destination = table.services.get(namespace, name)?.destinations.find((each) => each.name === port.name);
    const pods = destination?.serving.map(({ spec }) => table.podById(spec.podId)) ?? [];
    return pods.every((pod) => pod && (pod.isProbed || SOURCE_RULES[pod.spec.source].probedElsewhere));
  };
  const [headers, pieces] = isPage
    ? [
        indexHeaders(sandboxes),
        indexPage(services, {
          who: whoIs(admission, origin),
          domain: site.domain,
          hostnames: site.domain !== '' || !table.chosenNames.isEmpty,
          sandboxes,
          isProbed,
        }),
      ]
    : [['Content-Type', JSON_TYPE], jsonObject({ services: jsonArray(services) })];
  return answerAtLength(context, [...headers, 'Cache-Control', 'no-store'], pieces);
}

function addRoutes(app: FastifyInstance, { probes, mayUse }: OwnRoutesOptions): void {
  app.route({
    method: ['GET', 'POST'],
    url: PROBE_PATH,
    handler: async (request, reply) => {
      const { context, signal } = callOf(request);
      const { route } = context;
      if (!route) {
        reply.callNotFound();
        return reply;
      }
      const mayAskFor = mayUse && ((rest: string) => mayUse(context, { ...route, rest }));
      const caller = { signal, user: context.admission?.user, mayAskFor };
      const posted = request.method === 'POST';
      const report = await (posted ? probes.post(route, `${request.body ?? ''}`, caller) : probes.get(route, caller));
      return sendProbeReport(reply, report);
    },
  });
}

/** The traffic listener's routes that are not proxied. The pipeline has checked access before they are reached. */
export async function createOwnRoutes(options: OwnRoutesOptions): Promise<StepOptions['serveOwnPage']> {
  const { table, logger, indexUrlOf } = options;
  const app = createApp({
    logger,
    phase: () => table.phase,
    hint: HINT,
    indexUrlOf: (request) => indexUrlOf(callOf(request).context),
  });
  app.decorateRequest('visit', {
    getter() {
      return callOf(this).context.client;
    },
  });
  addRoutes(app, options);
  await app.ready();

  return (context) => {
    const { client, route, url } = context;
    if (!route && isGrpcCall(client)) {
      throw new GatewayError(
        'NotFound',
        'a gRPC call names its service in its authority, such as NAME.NAMESPACE.localhost',
      );
    }
    const isRead = client.method === 'GET' || client.method === 'HEAD';
    const isOwn = route !== undefined || (isRead && (INDEX_URL.test(url) || isOpenRoute({ url }, route)));
    const redirect = isOwn ? undefined : backUnderPrefix(context);
    if (redirect) return Promise.resolve(redirect);
    if (!isRead && client.method !== 'POST') {
      if (!route) throw noSuchRoute(client.method, url, HINT);
      throw methodNotAllowed(`the probe endpoint takes GET and POST, not ${client.method}`, 'GET, HEAD, POST');
    }
    if (!route && isRead && INDEX_URL.test(url)) return serveIndex(context, options);
    return callFastify(app, route ? PROBE_PATH : url, context);
  };
}
