import type { IncomingMessage } from 'node:http';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Gate } from '../../access/gate.js';
import { isSignIn } from '../../model/caller.js';
import type { Client } from '../../model/client.js';
import { GatewayError } from '../../model/errors.js';
import type { Logger } from '../../model/logger.js';
import type { Route } from '../../model/route.js';
import type { ClientOrigins } from '../../proxy/client-origin.js';
import type { PipelineOptions } from '../../proxy/pipeline.js';
import type { Table } from '../../table/table.js';
import { createApp, send } from '../app.js';
import { wantsHtml } from '../html.js';
import { linksToAll } from '../links.js';
import type { ProbeEndpoint, ProbeReport } from '../probe-endpoint.js';
import { signIn } from '../sign-in.js';
import { indexPage } from './index-page.js';
import { visibleTo } from './visible.js';

/** Fastify's router would decode a probe's path and refuse some, so it is shown only this. */
const PROBE_PATH = '/probe';

export interface OwnRoutesOptions {
  table: Table;
  origins: ClientOrigins;
  probes: ProbeEndpoint;
  domain: string;
  gate: Gate;
  logger: Logger;
}

export async function answerProbe(
  reply: FastifyReply,
  probe: (signal: AbortSignal) => Promise<ProbeReport>,
): Promise<FastifyReply> {
  const left = new AbortController();
  reply.raw.once('close', () => left.abort());
  const report = await probe(left.signal);
  return reply
    .code(report.result === 'failure' ? 503 : 200)
    .header('Cache-Control', 'no-store')
    .send(report);
}

/** The traffic listener's routes that are not proxied. The pipeline has checked access before they are reached. */
export async function createOwnRoutes({
  table,
  origins,
  probes,
  domain,
  gate,
  logger,
}: OwnRoutesOptions): Promise<PipelineOptions['serveOwn']> {
  const visits = new WeakMap<IncomingMessage, { client: Client; route: Route | undefined }>();
  const visitOf = ({ raw }: FastifyRequest): { client: Client; route: Route | undefined } =>
    visits.get(raw) as ReturnType<typeof visitOf>;
  const hint = 'a service is at /namespaces/NAMESPACE/services/NAME:PORT/proxy/, and GET / lists them';
  const app = createApp({ logger, phase: () => table.phase, hint });

  app.decorateRequest('visit', {
    getter() {
      return visitOf(this).client;
    },
  });

  app.get('/', async (request, reply) => {
    const { client } = visitOf(request);
    const services = await visibleTo(
      gate,
      client,
      linksToAll(table.services.all(), { ...origins.of(client, false), domain }),
    );
    reply.header('Cache-Control', 'no-store');
    return wantsHtml(request) ? send(reply, indexPage(services)) : { services };
  });

  app.post('/', (request, reply) => {
    const { client } = visitOf(request);
    return gate.locked && isSignIn(client) ? signIn(gate, client, request.body, reply) : reply.callNotFound();
  });

  app.route({
    method: ['GET', 'POST'],
    url: PROBE_PATH,
    handler: (request, reply) => {
      const { route } = visitOf(request);
      if (!route) return reply.callNotFound();
      return answerProbe(reply, (signal) =>
        request.method === 'POST' ? probes.post(route, `${request.body ?? ''}`, signal) : probes.get(route, signal),
      );
    },
  });

  await app.ready();
  return (client, route, url) => {
    if (route && !['GET', 'HEAD', 'POST'].includes(client.method)) {
      throw new GatewayError('MethodNotAllowed', `the probe endpoint takes GET and POST, not ${client.method}`);
    }
    client.delegate((request, response) => {
      visits.set(request, { client, route });
      request.url = route ? PROBE_PATH : gate.locked && isSignIn(client) ? '/' : url;
      app.routing(request, response);
    });
  };
}
