import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { MAX_EDITS_BYTES } from '../api/request-body.js';
import { unmapped } from '../base/address.js';
import { GatewayError } from '../model/errors.js';
import { JSON_TYPE } from '../render/json-pieces.js';
import { type AdminContext, refuseIfReadOnly } from './admin-context.js';
import { sendLongReply } from './app.js';

interface Route {
  Params: { id: string; namespace: string; name: string };
  Querystring: Record<string, unknown>;
}

/** The inspector's routes, which `model/request-record.ts` lists. */
export function addRequestRoutes(app: FastifyInstance, context: AdminContext): void {
  const { requests } = context;
  const reads = {
    async onRequest(_: FastifyRequest, reply: FastifyReply) {
      // Such a listener is meant to be open to a whole network, for its metrics.
      if (context.readOnly && !context.gate.locked)
        throw new GatewayError('Forbidden', 'a read-only admin listener shows no requests without --admin-token-file');
      reply.headers({ 'Cache-Control': 'no-store', 'X-Content-Type-Options': 'nosniff' });
    },
  };
  const writes = { onRequest: [reads.onRequest, refuseIfReadOnly(context).onRequest] };
  const originFor = ({ headers }: FastifyRequest): string => {
    const { scheme, host } = context.site(headers.host);
    return `${scheme || 'http'}://${host || 'localhost'}`;
  };
  const sendHar = (reply: FastifyReply, pieces: AsyncIterable<string>): FastifyReply =>
    sendLongReply(
      reply.header('Content-Disposition', 'attachment; filename="requests.har"'),
      context,
      JSON_TYPE,
      pieces,
    );

  app.get<Route>('/api/v1/requests', reads, ({ query }) => requests.list(query));
  app.get<Route>('/api/v1/requests/har', reads, async (request, reply) =>
    sendHar(reply, await requests.harOfList(request.query, originFor(request))),
  );
  app.get<Route>('/api/v1/requests/:id', reads, ({ params }) => requests.record(params.id));
  app.get<Route>('/api/v1/requests/:id/curl', reads, (request) => requests.curl(request.params.id, originFor(request)));
  app.get<Route>('/api/v1/requests/:id/har', reads, async (request, reply) =>
    sendHar(reply, await requests.harOfOne(request.params.id, originFor(request))),
  );
  app.post<Route>(
    '/api/v1/requests/:id/replay',
    { ...writes, bodyLimit: MAX_EDITS_BYTES },
    ({ params, body, socket }) => requests.replay(params.id, `${body ?? ''}`, unmapped(socket.remoteAddress ?? '')),
  );

  app.get('/api/v1/captures', reads, async () => requests.captures(!context.readOnly));
  app.put<Route>('/api/v1/captures/:namespace/:name', writes, async ({ params, query }) => {
    await requests.switchOn(params, query.for);
    return requests.captures(true);
  });
  app.delete<Route>('/api/v1/captures/:namespace/:name', writes, async ({ params }) => {
    await requests.switchOff(params);
    return requests.captures(true);
  });
}
