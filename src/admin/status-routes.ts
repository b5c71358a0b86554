import { readdirSync, readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { probeReply } from '../api/common-routes.js';
import { type Explanation, explain, wholeUrlOf } from '../api/explain.js';
import type { Site } from '../api/links.js';
import { type TalliesByKey, talliesIn } from '../api/verdict.js';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import type { GatewayEvent } from '../model/event-log.js';
import { JSON_TYPE } from '../render/json-pieces.js';
import { forVisitor } from '../url/hostname.js';
import { type AdminContext, refuseIfReadOnly, urlOptionsAt } from './admin-context.js';
import { send, sendLongReply } from './app.js';
import { detailsOf } from './details.js';
import { listingOf, overviewOf } from './overview.js';
import { findPods } from './pod-search.js';
import { isShown } from './proxy-view.js';
import { statusDocument } from './status-document.js';
import { STATUS_STYLE } from './status-style.js';
import { passFilters, tryUrl } from './trial.js';

const SCRIPTS = new URL('../page/', import.meta.url);
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; worker-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'";

const SHOWN_EVENTS = 100;

type WithQuery = { Querystring: Partial<Record<'url' | 'search' | 'service' | 'pod' | 'all', unknown>> };

export interface PageExplanation extends Explanation {
  /** The whole URL that a browser would open. Empty if that is not known. */
  url: string;
}

/** Aborts when the page no longer waits for the reply. */
function signalOf(reply: FastifyReply): AbortSignal {
  const left = new AbortController();
  reply.raw.once('close', () => left.abort());
  return left.signal;
}

/** The newest that have every word, newest first. */
function findEvents(events: GatewayEvent[], search: string): GatewayEvent[] {
  const words = search.toLowerCase().split(/\s+/);
  const found = events.filter(({ involvedObject: { kind, namespace, name }, reason, message }) => {
    const text = `${kind} ${namespace}/${name} ${reason} ${message}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
  return found.slice(-SHOWN_EVENTS).reverse();
}

function addFiles(app: FastifyInstance, root: string): void {
  const serve = (path: string, type: string, read: () => string | Buffer): void => {
    const headers = {
      'Content-Type': `${type}; charset=utf-8`,
      'Content-Security-Policy': POLICY,
      'Cache-Control': 'no-cache',
    };
    app.get(path, (_, reply): FastifyReply => reply.headers(headers).send(read()));
  };
  serve('/', 'text/html', () => statusDocument(root));
  serve('/page/style.css', 'text/css', () => STATUS_STYLE);
  serve('/page/morphdom.js', 'text/javascript', () =>
    readFileSync(createRequire(import.meta.url).resolve('morphdom/dist/morphdom-esm.js')),
  );
  for (const name of readdirSync(SCRIPTS).filter((file) => file.endsWith('.js'))) {
    serve(`/page/${name}`, 'text/javascript', () => readFileSync(new URL(name, SCRIPTS)));
  }
}

/** The status page, and the routes that only it uses. `root` is where a browser finds those, seen from the page. */
export function addStatusRoutes(app: FastifyInstance, context: AdminContext, root = ''): void {
  const { table, urlOptions, proxy, events, startedAt } = context;
  const siteFor = ({ headers }: FastifyRequest): Site =>
    forVisitor({
      ...context.site(headers.host),
      ...(proxy && { base: proxy.basePath, contextLabel: urlOptions.contextLabel }),
    });
  /**
   * The figures of the latest overview. The page asks for details right after it, and the workers need not be asked
   * twice.
   */
  let latest: TalliesByKey = new Map();
  addFiles(app, root);

  app.get('/page/overview', async (request, reply) => {
    const report = await context.traffic();
    const tallies = await talliesIn(report);
    latest = tallies;
    const poll = { tallies, totals: report.proxied, admission: request.admission, site: siteFor(request), startedAt };
    return sendLongReply(reply, context, JSON_TYPE, overviewOf(context, poll));
  });
  if (proxy)
    app.get('/page/listing', async (request, reply) =>
      sendLongReply(reply, context, JSON_TYPE, await listingOf(proxy, siteFor(request), signalOf(reply))),
    );
  app.get<WithQuery>('/page/events', ({ query }) => findEvents(events.list(), `${query.search ?? ''}`));
  app.get<WithQuery>('/page/details', async (request, reply) => {
    const { service: key, pod, all } = request.query;
    const [namespace = '', name = ''] = `${key}`.split('/');
    const failure = await proxy?.follow(namespace);
    if (failure) throw new GatewayError('ServiceUnavailable', `its endpoints cannot be listed: ${failure.message}`);
    const service = table.services.get(namespace, name);
    if (!service || !isShown(service.spec, proxy))
      throw new GatewayError('NotFound', `there is no service ${quoted(`${key}`)}`);
    const details = await detailsOf(context, {
      service,
      tallies: latest,
      site: siteFor(request),
      pod: pod ? `${pod}` : undefined,
      all: all === 'true',
    });
    return sendLongReply(reply, context, JSON_TYPE, details);
  });
  app.get<WithQuery>('/page/pods', ({ query }) => findPods(context, `${query.search ?? ''}`));
  app.get<WithQuery>('/page/explain', async (request): Promise<PageExplanation> => {
    const [input, site] = [`${request.query.url}`, siteFor(request)];
    const explanation = await passFilters(context, input, site).then(
      () => explain(input, urlOptionsAt(context, site), table, site.base),
      ({ code, message }: GatewayError) => ({ facts: [], refusal: `${code} ${message}` }),
    );
    return { ...explanation, url: wholeUrlOf(input, urlOptions, site) };
  });
  // It sends a request to a backend with no traffic token, so it counts as a write.
  app.post<WithQuery>('/page/probe', refuseIfReadOnly(context), async (request, reply) => {
    return send(reply, probeReply(await tryUrl(context, `${request.query.url}`, siteFor(request), signalOf(reply))));
  });
}
