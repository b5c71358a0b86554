import { messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import { Checker, dig, showPath } from '../discovery/manifests/fields.js';
import { readProbe } from '../discovery/manifests/read-probe.js';
import { GatewayError } from '../model/errors.js';
import type { Action } from '../model/probe.js';

const MAX_TIMEOUT_SECONDS = 10;

export interface PostedProbe {
  /** Its `port` is a placeholder: each endpoint is probed on its own. */
  action: Exclude<Action, { kind: 'exec' }>;
  /** The port as the caller gave it. */
  port: number | string | undefined;
  namesScheme: boolean;
  timeoutSeconds: number;
}

function parseJson(body: string): unknown {
  try {
    return JSON.parse(body);
  } catch (error) {
    throw new GatewayError(
      'BadRequest',
      `the body must be a Kubernetes Probe in JSON, such as {"tcpSocket":{}}: ${messageOf(error)}`,
    );
  }
}

/** Reads the body of `POST …/probe`. Callers are less trusted than manifests, so they get no `exec` and no free choice of host. */
export function readPostedProbe(body: string, allowedHosts: readonly string[]): PostedProbe {
  const raw = parseJson(body);
  if (dig(raw, 'exec') !== undefined)
    throw new GatewayError('Forbidden', "exec probes are refused: they would run on the gateway's host");
  const checker = new Checker();
  let port: PostedProbe['port'];
  const probe = readProbe(raw, 'Readiness', checker, [], (reference) => {
    port = reference;
    return 1;
  });
  if (!probe || probe.action.kind === 'exec' || checker.errors.length > 0) {
    const problems = checker.errors.map(({ path, message }) => [showPath(path), message].filter(Boolean).join(': '));
    throw new GatewayError('Invalid', `Probe is invalid: ${problems.join('; ')}`);
  }
  const { action } = probe;
  if ('host' in action && action.host !== undefined && !allowedHosts.includes(action.host)) {
    throw new GatewayError(
      'Forbidden',
      `${action.kind}.host ${quoted(action.host)} is forbidden; leave it out, or list it in --allow-probe-host`,
    );
  }
  const timeoutSeconds = Math.min(probe.timeoutSeconds, MAX_TIMEOUT_SECONDS);
  return { action, port, namesScheme: dig(raw, 'httpGet', 'scheme') !== undefined, timeoutSeconds };
}
