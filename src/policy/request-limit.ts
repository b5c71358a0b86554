import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import type { Destination } from '../table/destination.js';

/** The step that keeps one stuck service from taking all of the gateway's connections. */
export function limitRequests(max: number): (request: { destination: Destination }) => GatewayError | undefined {
  return ({ destination: { owner } }) => {
    if (owner.gauge.inFlight < max) return undefined;
    const limit = `${max} requests in flight, which is its limit (--max-requests-per-service)`;
    return new GatewayError('TooManyRequests', `${quoted(owner.subject.name)} has ${limit}`);
  };
}
