import type { Gate } from '../access/gate.js';
import { noSuchRoute, OPEN_ROUTES, probeReply } from '../api/common-routes.js';
import { sortedByName } from '../api/links.js';
import type { ProbeEndpoint } from '../api/probe-endpoint.js';
import { readBody } from '../api/request-body.js';
import type { PortStates } from '../api/verdict.js';
import { decodeText } from '../base/decode-text.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError, methodNotAllowed } from '../model/errors.js';
import type { Route } from '../model/route.js';
import type { MayUse } from '../proxy/authorize-step.js';
import { backUnderPrefix } from '../proxy/browsers/redirects.js';
import type { ClientOrigins } from '../proxy/client-origin.js';
import type { RequestContext } from '../proxy/context.js';
import type { Router } from '../proxy/router.js';
import { isGrpcCall } from '../render/grpc-error.js';
import { wantsHtml } from '../render/html.js';
import { JSON_TYPE, jsonArray, jsonObject } from '../render/json-pieces.js';
import { whoIs } from '../sign-in/pages.js';
import type { Table } from '../table/table.js';
import { forVisitor } from '../url/hostname.js';
import { indexHeaders, indexPage } from './index-page.js';
import { answerAtLength } from './long-answer.js';
import { allowedBy, visibleTo } from './visible.js';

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
  portStates(): Promise<PortStates>;
}

/** Finds the index from where a request was. Under a service's own hostname, `/` is the service's. */
export function indexUrlFinder(
  externalUrl: string | undefined,
  origins: ClientOrigins,
  router: Router,
): (context: RequestContext) => string {
  return ({ client }) => {
    const { scheme, base } = origins.of(client, false);
    if (!router.isServiceHost(client.host)) return `${base}/`;
    if (externalUrl) return `${externalUrl.replace(/\/+$/, '')}/`;
    return `${scheme}://${router.ownHostFor(client.host)}${base}/`;
  };
}

/** The list of services. */
async function serveIndex(
  context: RequestContext,
  {
    table,
    origins,
    domain,
    oneLabelHostnames,
    holdsCredentials: sandboxes,
    gate,
    mayUse,
    portStates,
  }: OwnRoutesOptions,
): Promise<OwnReply | undefined> {
  const { client, admission } = context;
  const origin = origins.of(client, false);
  const isPage = wantsHtml(client);
  const asConfigured = { ...origin, domain, oneLabelHostnames };
  const site = isPage ? forVisitor(asConfigured) : asConfigured;
  const visible = visibleTo(gate, admission?.user, await sortedByName(table.services.all()), site);
  const services = mayUse ? allowedBy((route) => mayUse(context, route), visible) : visible;
  const [headers, pieces] = isPage
    ? [
        indexHeaders(sandboxes),
        indexPage(services, {
          who: whoIs(admission, origin),
          domain: site.domain,
          hostnames: site.domain !== '' || !table.chosenNames.isEmpty,
          sandboxes,
          states: await portStates(),
        }),
      ]
    : [['Content-Type', JSON_TYPE], jsonObject({ services: jsonArray(services) })];
  return answerAtLength(context, [...headers, 'Cache-Control', 'no-store'], pieces);
}

async function serveProbe(
  context: RequestContext,
  route: Route,
  { probes, mayUse }: OwnRoutesOptions,
): Promise<OwnReply | undefined> {
  const { method } = context.client;
  if (method !== 'GET' && method !== 'HEAD' && method !== 'POST')
    throw methodNotAllowed(`the probe endpoint takes GET and POST, not ${method}`, 'GET, HEAD, POST');
  const posted = method === 'POST' ? decodeText(await readBody(context)) : undefined;
  if (context.ended) return undefined;
  const task = new AbortController();
  context.task = task;
  const mayAskFor = mayUse && ((rest: string) => mayUse(context, { ...route, rest }));
  const caller = { signal: task.signal, user: context.admission?.user, mayAskFor };
  return probeReply(await (posted === undefined ? probes.get(route, caller) : probes.post(route, posted, caller)));
}

/** Answers what the traffic listener does not proxy. The pipeline has checked access by now. */
export async function serveOwnPage(context: RequestContext, options: OwnRoutesOptions): Promise<OwnReply | undefined> {
  const { client, route, url } = context;
  if (route) return serveProbe(context, route, options);
  if (isGrpcCall(client))
    throw new GatewayError(
      'NotFound',
      'a gRPC call names its service in its authority, such as NAME.NAMESPACE.localhost',
    );
  if (client.method === 'GET' || client.method === 'HEAD') {
    // Each of these routes may have a trailing slash.
    const path = url.replace(/[?#].*/s, '').replace(/(?<=.)\/$/, '');
    if (path === '/') return serveIndex(context, options);
    const answer = OPEN_ROUTES.get(path);
    if (answer) return answer(options.table.phase);
  }
  const redirect = backUnderPrefix(context);
  if (redirect) return redirect;
  throw noSuchRoute(client.method, url, HINT);
}
