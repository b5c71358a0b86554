// One request of "Probe". Unlike a kubelet's, it reads the reply to its end, where a client would find it cut off.
import { messageOf } from '../base/errors.js';
import { withDeadline } from '../base/timeouts.js';
import { fetchReply, type Reply } from '../health/fetch-reply.js';
import { type Finding, outcomeOf } from '../health/run-probe.js';
import type { ProbeOutcome } from '../model/probe.js';
import type { BackendRequest, Network, Peer } from '../model/transport.js';
import { headerValue } from '../wire/headers.js';

/** A stream never ends, so its head has to do. */
const BODY_WAIT_MS = 2000;

export interface TrialOptions {
  network: Network;
  signal: AbortSignal;
  firstByteTimeoutMs: number;
}

/** The user, the query and the fragment may each hold a credential. */
function withoutCredentials(location: string): string {
  return location.replace(/[?#].*/s, '').replace(/^([^/]*\/\/)[^/]*@/, '$1');
}

function findingOf({ status, headers }: Reply, remark = ''): Finding {
  const location = status >= 300 && status < 400 ? headerValue(headers, 'location') : undefined;
  const redirect = location === undefined ? '' : `, a redirect to ${withoutCredentials(location)}`;
  const result = status >= 400 ? 'failure' : status >= 300 || remark ? 'warning' : 'success';
  return { result, statusCode: status, message: `${status}${redirect}${remark}` };
}

async function call(
  peer: Peer,
  request: BackendRequest,
  network: Network,
  headDeadline: AbortSignal,
): Promise<Finding> {
  const stop = new AbortController();
  let head: Reply | undefined;
  let bodyTimer: NodeJS.Timeout | undefined;
  headDeadline.addEventListener('abort', () => head || stop.abort(headDeadline.reason));
  const onHead = (reply: Reply): void => {
    head = reply;
    bodyTimer = setTimeout(() => stop.abort(), BODY_WAIT_MS);
  };
  try {
    return findingOf(await fetchReply(peer, request, { network, signal: stop.signal, onHead, dropsBody: true }));
  } catch (error) {
    if (!head) throw error;
    if (stop.signal.aborted) return findingOf(head, ', and its body has not ended');
    return { result: 'failure', message: `${head.status}, but the reply broke off: ${messageOf(error).trim()}` };
  } finally {
    clearTimeout(bodyTimer);
  }
}

export function sendTrial(peer: Peer, request: BackendRequest, options: TrialOptions): Promise<ProbeOutcome> {
  const { network, signal, firstByteTimeoutMs } = options;
  return outcomeOf(() =>
    withDeadline(firstByteTimeoutMs, signal, (deadline) => call(peer, request, network, deadline)),
  );
}
