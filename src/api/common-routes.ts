// The replies that the traffic listener and the admin listener have in common.
import { quoted } from '../base/text.js';
import type { Phase } from '../model/change.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { JSON_TYPE } from '../render/json-pieces.js';
import { splitQuery } from '../url/normalize.js';
import type { ProbeReport } from './probe-endpoint.js';
import { VERSION } from './version.js';

const NOT_READY: Record<Exclude<Phase, 'ready'>, string> = {
  syncing: 'the gateway is still reading its sources',
  probing: 'the first round of probes is under way',
  restarting: 'no worker is alive, and new ones are being started',
  stopping: 'the gateway is stopping',
};

const [major, minor] = VERSION.split('.');
const VERSION_JSON = JSON.stringify({
  name: 'slashgate',
  version: VERSION,
  major,
  minor,
  gitVersion: `v${VERSION}`,
  nodeVersion: process.version,
  // Kubernetes' official clients refuse a version without these.
  gitCommit: '',
  gitTreeState: '',
  buildDate: '',
  goVersion: '',
  compiler: 'tsc',
  platform: `${process.platform}/${process.arch}`,
});

const ok = (): OwnReply => ({ status: 200, headers: ['Content-Type', 'text/plain; charset=utf-8'], body: 'ok' });

function readiness(phase: Phase): OwnReply {
  if (phase !== 'ready') throw new GatewayError('ServiceUnavailable', `not ready: ${NOT_READY[phase]}`);
  return ok();
}

/** The GET routes that need no credential, by path. */
export const OPEN_ROUTES = new Map<string, (phase: Phase) => OwnReply>([
  ['/healthz', ok],
  ['/livez', ok],
  ['/readyz', readiness],
  ['/version', () => ({ status: 200, headers: ['Content-Type', JSON_TYPE], body: VERSION_JSON })],
]);

export function probeReply(report: ProbeReport): OwnReply {
  const headers = ['Content-Type', JSON_TYPE, 'Cache-Control', 'no-store'];
  return { status: report.result === 'failure' ? 503 : 200, headers, body: JSON.stringify(report) };
}

export function noSuchRoute(method: string, url: string, hint: string): GatewayError {
  const request = `${method} ${quoted(splitQuery(url)[0])}`;
  return new GatewayError('NotFound', `the server could not find the requested resource: ${request}; ${hint}`);
}
