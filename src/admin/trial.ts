// "Probe" on the status page. Unlike a kubelet's probe, it is to show what a client would get.

import { resolveTyped, routeOf } from '../api/explain.js';
import type { Site } from '../api/links.js';
import { type ProbeReport, worstResult } from '../api/probe-endpoint.js';
import { GatewayError } from '../model/errors.js';
import { trialRequestFor } from '../proxy/backend-request.js';
import { noEndpoints } from '../table/resolve.js';
import { normalizeTarget } from '../url/normalize.js';
import { type AdminContext, urlOptionsAt } from './admin-context.js';
import { sendTrial } from './trial-request.js';

/** Where traffic has no first-byte timeout. */
const LONGEST_WAIT_MS = 300_000;

type Outcome = ProbeReport['endpoints'][number];

export interface Trial extends ProbeReport {
  /** What the gateway itself would answer a client first, or in the place of an endpoint. */
  notes: string[];
  endpoints: (Outcome & { unready?: string })[];
}

/**
 * Under `slashgate proxy`, does for a typed URL what its steps do for a request.
 * @throws {GatewayError} the filters' refusal.
 */
export async function passFilters(context: AdminContext, url: string, visited: Site): Promise<void> {
  const { proxy } = context;
  const { route } = proxy ? routeOf(url, urlOptionsAt(context, visited), visited.base) : {};
  if (!proxy || !route) return;
  // The filters need the table, to know a port's other spellings.
  const failure = await proxy.follow(route.namespace);
  const refusal = proxy.refusalOf(route);
  if (refusal) throw refusal;
  if (failure) throw new GatewayError('ServiceUnavailable', `its endpoints cannot be listed: ${failure.message}`);
}

/** Sends each endpoint the GET that a client's would become, waits as long as traffic does, and follows no redirect. */
export async function tryUrl(context: AdminContext, url: string, visited: Site, signal: AbortSignal): Promise<Trial> {
  const { table, probes, proxy, firstByteTimeoutMs } = context;
  await passFilters(context, url, visited);
  const { route, host, scheme, isHostname, elsewhere } = routeOf(url, urlOptionsAt(context, visited), visited.base);
  if (!route) throw new GatewayError('BadRequest', 'the URL names no service or pod');
  const destination = resolveTyped(table, route);
  const mayAskFor = proxy && (async (rest: string) => !proxy.refusalOf({ ...route, rest }));
  if (route.action === 'probe')
    return { ...(await probes.get(route, { signal, mayAskFor })), notes: elsewhere ? [elsewhere] : [] };

  const origin = {
    address: '',
    host: host || visited.host,
    scheme: scheme || visited.scheme,
    base: isHostname ? '' : visited.base,
    trusted: false,
  };
  const { protocol, owner } = destination;
  const { settings } = owner;
  const request = trialRequestFor({ route, origin, destination });
  const timeoutMs = (settings['first-byte-timeout'] ?? firstByteTimeoutMs) || LONGEST_WAIT_MS;
  const reasons = new Map(destination.readiness().endpoints.map(({ endpoint, reason }) => [endpoint, reason]));
  const notes = [
    elsewhere,
    !route.rest.startsWith('/') && `301, a redirect to ${origin.base}${route.prefix}${normalizeTarget(route.rest)}`,
    destination.serving.length === 0 && `503, ${noEndpoints(table, route, destination).message}`,
  ].filter((note) => typeof note === 'string');

  const endpoints = await probes.toEach(destination.endpoints, signal, async (endpoint) => {
    const peer = endpoint.peer(route.scheme ?? protocol.scheme, protocol.http2, settings);
    const sent = { ...request, host: request.host || endpoint.authority };
    const network = probes.networkFor(endpoint);
    const outcome = await sendTrial(peer, sent, { network, signal, firstByteTimeoutMs: timeoutMs });
    return { address: endpoint.address, ...outcome, unready: reasons.get(endpoint) ?? '' };
  });
  return {
    result: endpoints.length > 0 ? worstResult(endpoints) : 'failure',
    target: request.target,
    notes,
    endpoints,
  };
}
