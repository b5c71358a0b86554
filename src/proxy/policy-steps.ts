// Where a service's settings meet a request and its reply.
import { quoted } from '../base/text.js';
import type { ReplyHead } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import { type Report, warning } from '../model/event.js';
import { corsHeaders, preflightReply, withoutCors } from '../policy/cors.js';
import { withEdits, withoutEdited } from '../policy/header-edits.js';
import type { RateLimits } from '../policy/rate-limits.js';
import type { Owner } from '../table/destination.js';
import { settingsAt } from '../table/resolve.js';
import type { Table } from '../table/table.js';
import type { ProxyContext, RequestContext } from './context.js';
import type { Decision, Step } from './pipeline.js';
import type { ReplyFilter } from './reply-filters.js';
import { clientOf, RequestPlaces } from './request-places.js';

/** Clients that have no token for the app would otherwise make an event each. */
const BEARER_HINT_EVERY_MS = 10_000;

export interface PolicyOptions {
  table: Table;
  rateLimits: RateLimits;
  maxRequestsPerService: number;
}

/** CORS comes before access, since a preflight has no credentials, and a script should be able to read its 401. */
export function corsStep({ table }: PolicyOptions): Step {
  return (context: RequestContext): Decision => {
    const { client, route, destination } = context;
    if (!route || (table.usersOf['cors-origins'] === 0 && !destination)) return undefined;
    const allowed = (destination?.owner.settings ?? settingsAt(table, route))['cors-origins'];
    const headers = allowed && corsHeaders(client, allowed);
    if (!headers) return undefined;
    context.addHeaders(headers);
    const preflight = preflightReply(client);
    context.servedOwnPage = preflight !== undefined;
    return preflight;
  };
}

/** Counts a request for a service or pod, or a probe of it, toward its `rate-limit`. */
export function checkRateLimit(context: ProxyContext, owner: Owner, rateLimits: RateLimits): GatewayError | undefined {
  const rate = owner.settings['rate-limit'];
  if (!rate) return undefined;
  const { route } = context;
  return rateLimits.take(`${route.namespace}/${owner.serviceName ?? route.name}`, clientOf(context), rate);
}

export function limitsStep({ rateLimits, maxRequestsPerService }: PolicyOptions): Step {
  const places = new RequestPlaces(maxRequestsPerService);
  return (context) => {
    const { owner } = context.destination;
    const idleMs = owner.settings['idle-timeout'];
    if (idleMs !== undefined) context.limitQuiet(idleMs);
    return places.refusalFor(context) ?? checkRateLimit(context, owner, rateLimits) ?? places.take(context);
  };
}

/** The reply filter for `response-headers` and `cors-origins`. */
export function applyReplySettings(head: ReplyHead, { destination }: ProxyContext): undefined {
  const { 'response-headers': edits, 'cors-origins': cors } = destination.owner.settings;
  const isInterim = head.status < 200 && head.status !== 101;
  if (edits) head.headers = (isInterim ? withoutEdited : withEdits)(head.headers, edits);
  if (cors && !isInterim) head.headers = withoutCors(head.headers);
}

function whyWithheld({ apiPrefix, client, withheldBearer, withheldClaim = '' }: ProxyContext): string {
  if (!withheldBearer)
    return `${quoted(withheldClaim)} was dropped, as only a trusted proxy may send that. If it is part of the app's own login, name it in the setting forward-headers`;
  if (apiPrefix)
    return "Authorization the API server's proxy cannot carry. An app with a login of its own needs port-forward";
  if (client.mounted)
    return "Authorization was withheld, as it may be the login to your own server. If it is the app's, set forward-bearer";
  return "bearer token was withheld, as it may be one for the cluster. If the app has tokens of its own, set forward-bearer=true with --set, or send the gateway's token as Slashgate-Token";
}

/** The reply filter that makes an event of a 401 to a request whose credentials the backend may never have got. */
export function hintAtWithheldBearer(report: Report): ReplyFilter {
  const hintedAt = new WeakMap<object, number>();
  return ({ status }, context) => {
    if (status !== 401 || !(context.withheldBearer || context.withheldClaim)) return undefined;
    const { owner } = context.destination;
    const now = performance.now();
    if (now < (hintedAt.get(owner) ?? -Infinity) + BEARER_HINT_EVERY_MS) return undefined;
    hintedAt.set(owner, now);
    report(
      warning(
        owner.subject,
        context.withheldBearer ? 'BearerWithheld' : 'HeaderWithheld',
        `It answered 401 to a request whose ${whyWithheld(context)}`,
      ),
    );
    return undefined;
  };
}
