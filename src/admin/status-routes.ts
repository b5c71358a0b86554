import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { probeReply } from '../api/common-routes.js';
import { type Explanation, explain, wholeUrlOf } from '../api/explain.js';
import type { Site } from '../api/links.js';
import { type TalliesByKey, talliesIn } from '../api/verdict.js';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { JSON_TYPE } from '../render/json-pieces.js';
import { forVisitor } from '../url/hostname.js';
import { type AdminContext, refuseIfReadOnly, urlOptionsAt } from './admin-context.js';
import { send, sendLongReply } from './app.js';
import { detailsOf } from './details.js';
import { overviewOf } from './overview.js';
import { findPods } from './pod-search.js';
import { STATUS_DOCUMENT } from './status-document.js';
import { STATUS_STYLE } from './status-style.js';
import { tryUrl } from './trial.js';

const SCRIPTS = new URL('../page/', import.meta.url);
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";

type WithQuery = { Querystring: Partial<Record<'url' | 'search' | 'service' | 'pod' | 'all', unknown>> };

export interface PageExplanation extends Explanation {
  /** The whole URL that a browser would open. Empty if that is not known. */
  url: string;
}

function addFiles(app: FastifyInstance): void {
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
  serve('/page/morphdom.js', 'text/javascript', () =>
    readFileSync(createRequire(import.meta.url).resolve('morphdom/dist/morphdom-esm.js')),
  );
  for (const name of readdirSync(SCRIPTS).filter((file) => file.endsWith('.js'))) {
    serve(`/page/${name}`, 'text/javascript', () => readFileSync(new URL(name, SCRIPTS)));
  }
}

/** The status page, and the routes that only it uses. */
export function addStatusRoutes(app: FastifyInstance, context: AdminContext): void {
  const { table, urlOptions } = context;
  const startedAt = new Date().toISOString();
  const siteFor = ({ headers }: FastifyRequest): Site => forVisitor(context.site(headers.host));
  /**
   * The figures of the latest overview. The page asks for details right after it, and the workers need not be asked
   * twice.
   */
  let latest: TalliesByKey = new Map();
  addFiles(app);

  app.get('/page/overview', async (request, reply) => {
    const report = await context.traffic();
    const tallies = await talliesIn(report);
    latest = tallies;
    const poll = { tallies, totals: report.proxied, admission: request.admission, site: siteFor(request), startedAt };
    return sendLongReply(reply, context, JSON_TYPE, overviewOf(context, poll));
  });
  app.get<WithQuery>('/page/details', async (request, reply) => {
    const { service: key, pod, all } = request.query;
    const [namespace = '', name = ''] = `${key}`.split('/');
    const service = table.services.get(namespace, name);
    if (!service) throw new GatewayError('NotFound', `there is no service ${quoted(`${key}`)}`);
    const details = await detailsOf(context, {
      service,
      tallies: latest,
      site: siteFor(request),
      pod: pod ? `${pod}` : undefined,
      all: all === 'true',
    });
    return sendLongReply(reply, context, JSON_TYPE, details);
  });
  app.get<WithQuery>('/page/pods', ({ query }) => findPods(table, `${query.search ?? ''}`));
  app.get<WithQuery>('/page/explain', (request): PageExplanation => {
    const [input, site] = [`${request.query.url}`, siteFor(request)];
    return {
      ...explain(input, urlOptionsAt(context, site), table, site.base),
      url: wholeUrlOf(input, urlOptions, site),
    };
  });
  // It sends a request to a backend with no traffic token, so it counts as a write.
  app.post<WithQuery>('/page/probe', refuseIfReadOnly(context), async (request, reply) => {
    const left = new AbortController();
    reply.raw.once('close', () => left.abort());
    return send(reply, probeReply(await tryUrl(context, `${request.query.url}`, siteFor(request), left.signal)));
  });
}
