import { codeOf, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { withDeadline } from '../base/timeouts.js';
import type { Action, HttpGetAction, ProbeOutcome } from '../model/probe.js';
import type { Network, Peer } from '../model/transport.js';
import { execute } from './exec.js';
import { checkGrpcHealth } from './grpc.js';
import { buildRequest, type GetOptions, httpGet, PROBE_AGENT } from './http-get.js';

export type Finding = Omit<ProbeOutcome, 'durationMs'>;

/** Times a probe. It never rejects: whatever goes wrong is the probe's failure. */
export async function outcomeOf(probe: () => Promise<Finding>): Promise<ProbeOutcome> {
  const startedAt = performance.now();
  const finding = await probe().catch((error): Finding => ({ result: 'failure', message: messageOf(error).trim() }));
  return { ...finding, durationMs: Math.round((performance.now() - startedAt) * 100) / 100 };
}

async function probeHttp(action: HttpGetAction, host: string, options: GetOptions): Promise<Finding> {
  const { status: statusCode, elsewhere } = await httpGet(buildRequest(action, host, PROBE_AGENT), options);
  if (statusCode >= 400)
    return { result: 'failure', statusCode, message: `HTTP probe failed with statuscode: ${statusCode}` };
  if (statusCode < 300) return { result: 'success', statusCode, message: '' };
  const what =
    elsewhere === undefined ? `statuscode ${statusCode}` : `a redirect to ${quoted(elsewhere)}, which is not followed`;
  return { result: 'warning', statusCode, message: `Probe terminated redirects: ${what}` };
}

function connectAndClose(network: Network, peer: Peer, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const giveUp = network.dial(peer, (result) => {
      if (result instanceof Error) return reject(result);
      result.destroy();
      resolve();
    });
    signal.addEventListener('abort', () => {
      giveUp();
      reject(signal.reason);
    });
  });
}

async function perform(action: Action, host: string, options: GetOptions): Promise<Finding> {
  if (action.kind === 'httpGet') return probeHttp(action, host, options);
  if (action.kind === 'exec') await execute(action.command, options.signal);
  else {
    const peer = { host: action.host ?? host, otherHosts: action.otherHosts, port: action.port };
    if (action.kind === 'grpc') await checkGrpcHealth({ ...peer, tls: action.tls }, action.service, options);
    else await connectAndClose(options.network, peer, options.signal);
  }
  return { result: 'success', message: '' };
}

export function runProbe(
  action: Action,
  podHost: string,
  timeoutSeconds: number,
  options: Omit<GetOptions, 'signal'> & { signal?: AbortSignal },
): Promise<ProbeOutcome> {
  return outcomeOf(() =>
    withDeadline(timeoutSeconds * 1000, options.signal, (signal, hasStalled) => {
      const attempt = (): Promise<Finding> => perform(action, podHost, { ...options, signal });
      // After a stall, the timer of --connect-timeout fires before the connection that has long been made is noticed.
      return attempt().catch((error) =>
        codeOf(error) === 'ETIMEDOUT' && hasStalled() ? attempt() : Promise.reject(error),
      );
    }),
  );
}
