import { messageOf } from '../base/errors.js';
import type { Pacer } from '../base/pacer.js';
import { type Report, type Subject, subjectOf, warning } from '../model/event.js';
import type { Container, Pod } from '../model/pod.js';
import type { Network } from '../model/transport.js';
import { runHook } from './run-hook.js';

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
