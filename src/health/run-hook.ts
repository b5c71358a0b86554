import { joinHostPort } from '../base/address.js';
import { codeOf } from '../base/errors.js';
import { pause, withDeadline } from '../base/timeouts.js';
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

export interface HookOptions {
  network: Network;
  signal: AbortSignal;
  graceMs: number;
  /** The pod may not be listening yet. */
  waitForPort: boolean;
  onFallback(address: string): void;
}

async function getWithFallback(
  action: HttpGetAction,
  host: string,
  options: GetOptions & HookOptions,
): Promise<number> {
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
export async function runHook(hook: Hook, podHost: string, options: HookOptions): Promise<number | undefined> {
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
