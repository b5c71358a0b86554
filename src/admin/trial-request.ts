// One request of "Probe". Unlike a kubelet's, it reads the reply to its end, where a client would find it cut off.
import { messageOf } from '../base/errors.js';
import { withDeadline } from '../base/timeouts.js';
import type { ProbeOutcome } from '../model/probe.js';
import type { BackendRequest, Call, Network, Peer } from '../model/transport.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';

/** A stream never ends, so its head has to do. */
const BODY_WAIT_MS = 2000;

type Finding = Omit<ProbeOutcome, 'durationMs'>;

interface Head {
  status: number;
  headers: RawHeaders;
}

export interface TrialOptions {
  network: Network;
  signal: AbortSignal;
  firstByteTimeoutMs: number;
}

/** The user, the query and the fragment may each hold a credential. */
function withoutCredentials(location: string): string {
  return location.replace(/[?#].*/s, '').replace(/^([^/]*\/\/)[^/]*@/, '$1');
}

function findingOf({ status, headers }: Head, remark = ''): Finding {
  const location = status >= 300 && status < 400 ? headerValue(headers, 'location') : undefined;
  const redirect = location === undefined ? '' : `, a redirect to ${withoutCredentials(location)}`;
  const result = status >= 400 ? 'failure' : status >= 300 || remark ? 'warning' : 'success';
  return { result, statusCode: status, message: `${status}${redirect}${remark}` };
}

function failure(cause: unknown, head?: Head): Finding {
  const begun = head ? `${head.status}, but the reply broke off: ` : '';
  return { result: 'failure', message: begun + messageOf(cause).trim() };
}

function call(peer: Peer, request: BackendRequest, network: Network, headDeadline: AbortSignal): Promise<Finding> {
  const transport = network.open(peer, 'once');
  let sent: Call | undefined;
  let head: Head | undefined;
  let bodyTimer: NodeJS.Timeout | undefined;
  return new Promise<Finding>((done) => {
    headDeadline.addEventListener('abort', () => head || done(failure(headDeadline.reason)));
    sent = transport.send(
      request,
      {
        onSent() {},
        onUploaded() {},
        onInterim() {},
        onUpgrade(_, socket) {
          socket.destroy();
          done(failure('it switched protocols without being asked to'));
        },
        onHead(status, _, headers) {
          head = { status, headers };
          bodyTimer = setTimeout(done, BODY_WAIT_MS, findingOf(head, ', and its body has not ended'));
        },
        onData: () => true,
        onEnd: () => done(findingOf(head as Head)),
        onError: (_, cause) => done(failure(cause, head)),
      },
      true,
    );
  }).finally(() => {
    clearTimeout(bodyTimer);
    sent?.abort();
    transport.close();
  });
}

export async function sendTrial(
  peer: Peer,
  request: BackendRequest,
  { network, signal, firstByteTimeoutMs }: TrialOptions,
): Promise<ProbeOutcome> {
  const startedAt = performance.now();
  const finding = await withDeadline(firstByteTimeoutMs, signal, (deadline) =>
    call(peer, request, network, deadline),
  ).catch(failure);
  return { ...finding, durationMs: Math.round((performance.now() - startedAt) * 100) / 100 };
}
