import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { limitName } from '../model/settings.js';
import type { Owner } from '../table/destination.js';

/** Keeps one stuck service from taking all of the gateway's connections. */
export function checkRequestLimit({ settings, gauge, subject }: Owner, usualMax: number): GatewayError | undefined {
  const own = settings['max-requests'];
  if (gauge.inFlight < (own ?? usualMax)) return undefined;
  const limit = `${own ?? usualMax} requests in flight, which is its limit (${limitName('max-requests', own !== undefined)})`;
  return new GatewayError('TooManyRequests', `${quoted(subject.name)} has ${limit}`);
}
