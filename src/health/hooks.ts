import { joinHostPort } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import type { Pacer } from '../base/pacer.js';
import { pause, withDeadline } from '../base/timeouts.js';
import { type Report, type Subject, subjectOf, warning } from '../model/event.js';
import type { Container, Pod } from '../model/pod.js';
import type { Hook, HttpGetAction } from '../model/probe.js';
import type { Network } from '../model/transport.js';
import { removeHeader } from '../wire/headers.js';
import { execute } from './exec.js';
import { buildRequest, type GetOptions, HOOK_AGENT, httpGet } from './http-get.js';

/** A grace period of 0 would leave a hook no time at all. The kubelet allows the same. */
const MIN_DEADLINE_MS = 2000;
const REDIAL_MS = 200;
/** A Unix socket that nothing listens on yet gives `ENOENT`. */
const NOT_LISTENING = ['ECONNREFUSED', 'ENOENT'];
/** What OpenSSL makes of a plain HTTP reply to its greeting. */
const NOT_TLS = /wrong.version.number|packet.length.too.long/i;

export type Moment = 'postStart' | 'preStop';

export interface HookContext {
  network: Network;
  report: Report;
  /** Hooks have a pacer of their own, so that a hook does not spend its grace period waiting behind them. */
  hookPacer: Pacer;
  onFallback(): void;
}

export function containerSubject(pod: Pod, { name }: Container): Subject {
  return { ...subjectOf('Pod', pod), fieldPath: `spec.containers{${name}}` };
}

interface HookOptions extends GetOptions {
  graceMs: number;
  /** The pod may not be listening yet. */
  waitForPort: boolean;
  onFallback(address: string): void;
}

async function getWithFallback(action: HttpGetAction, host: string, options: HookOptions): Promise<number> {
  const hop = buildRequest(action, host, HOOK_AGENT);
  let sent = false;
  const onSent = (): void => {
    sent = true;
  };
  try {
    return (await httpGet(hop, { ...options, onSent })).status;
  } catch (error) {
    if (sent || !hop.peer.tls || !NOT_TLS.test(`${error}`)) throw error;
  }
  options.onFallback(joinHostPort(hop.peer.host, hop.peer.port));
  const plain = buildRequest({ ...action, scheme: 'http' }, host, HOOK_AGENT);
  removeHeader(plain.request.headers, 'authorization');
  return (await httpGet(plain, options)).status;
}

/** Runs a hook within the grace period. Resolves to the HTTP status, if there is one: any status completes a hook. */
async function runHook(hook: Hook, podHost: string, options: HookOptions): Promise<number | undefined> {
  if (hook.kind === 'sleep' && hook.seconds * 1000 <= options.graceMs) {
    await pause(hook.seconds * 1000, options.signal);
    return undefined;
  }
  return withDeadline(options.graceMs || MIN_DEADLINE_MS, options.signal, async (signal) => {
    if (hook.kind !== 'httpGet') {
      await (hook.kind === 'exec' ? execute(hook.command, signal) : pause(hook.seconds * 1000, signal));
      return undefined;
    }
    for (;;) {
      try {
        return await getWithFallback(hook, podHost, { ...options, signal });
      } catch (error) {
        if (!options.waitForPort || !NOT_LISTENING.includes(codeOf(error))) throw error;
        // At the deadline, the refusal says more than the timeout does.
        await pause(REDIAL_MS, signal).catch(() => Promise.reject(error));
      }
    }
  });
}

/** Runs a container's hook, if it has one, and makes its events. Resolves to the failure, if there was one. */
export async function runPodHook(
  pod: Pod,
  container: Container,
  moment: Moment,
  signal: AbortSignal,
  { network, report, hookPacer, onFallback }: HookContext,
): Promise<string | undefined> {
  const { host = '', graceMs } = pod;
  const hook = container[moment];
  if (!hook) return undefined;
  const warn = (reason: string, message: string): void =>
    report(warning(containerSubject(pod, container), reason, message));
  const [title, reason] =
    moment === 'postStart' ? ['PostStart', 'FailedPostStartHook'] : ['PreStop', 'FailedPreStopHook'];
  const fellBack = (address: string): void => {
    onFallback();
    const fix = 'set the scheme to HTTP';
    warn(
      'LifecycleHTTPFallback',
      `${title} hook to ${address} met plain HTTP, and is sent again without TLS or Authorization; ${fix}`,
    );
  };
  try {
    const options = { network, signal, graceMs, waitForPort: moment === 'postStart', onFallback: fellBack };
    const status = await hookPacer.run(() => runHook(hook, host, options));
    if (status && status >= 400)
      warn(reason, `${title} hook was answered with statuscode ${status}, and counts as completed`);
    return undefined;
  } catch (error) {
    const message = `${title} hook failed: ${messageOf(error).trim()}`;
    if (!signal.aborted) warn(reason, message);
    return message;
  }
}
