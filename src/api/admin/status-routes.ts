import { readdirSync, readFileSync } from 'node:fs';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { GatewayError } from '../../model/errors.js';
import { explain, routeOf } from '../explain.js';
import { JSON_TYPE } from '../json-pieces.js';
import { sendProbeReport } from '../probe-reply.js';
import { type AdminContext, refuseIfReadOnly } from './admin-context.js';
import { sendLongReply } from './long-reply.js';
import { overviewOf } from './overview.js';
import { STATUS_DOCUMENT, STATUS_STYLE } from './status-document.js';

const SCRIPTS = new URL('../../page/', import.meta.url);
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";

type WithUrl = { Querystring: { url?: unknown } };

/** The status page, and the routes that only it uses. */
export function addStatusRoutes(app: FastifyInstance, context: AdminContext): void {
  const serve = (path: string, type: string, read: () => string | Buffer): void => {
    const headers = {
      'Content-Type': `${type}; charset=utf-8`,
      'Content-Security-Policy': POLICY,
      'Cache-Control': 'no-cache',
    };
    app.get(path, (_, reply): FastifyReply => reply.headers(headers).send(read()));
  };
  serve('/', 'text/html', () => STATUS_DOCUMENT);
  serve('/page/style.css', 'text/css', () => STATUS_STYLE);
  for (const name of readdirSync(SCRIPTS).filter((file) => file.endsWith('.js'))) {
    serve(`/page/${name}`, 'text/javascript', () => readFileSync(new URL(name, SCRIPTS)));
  }

  app.get('/page/overview', async ({ admission }, reply) =>
    sendLongReply(reply, context, JSON_TYPE, await overviewOf(context, admission)),
  );
  app.get<WithUrl>('/page/explain', ({ query }) => explain(`${query.url}`, context.urlOptions, context.table));
  // It sends a request to a backend with no traffic token, so it counts as a write.
  app.post<WithUrl>('/page/probe', refuseIfReadOnly(context), async ({ query }, reply) => {
    const { route } = routeOf(`${query.url}`, context.urlOptions);
    if (!route) throw new GatewayError('BadRequest', 'the URL names no service or pod');
    const left = new AbortController();
    reply.raw.once('close', () => left.abort());
    return sendProbeReport(reply, await context.probes.get(route, left.signal));
  });
}
