import { addressOf } from '../../base/address.js';
import { THE_GATEWAY } from '../../model/event.js';
import type { Protocol } from '../../model/protocol.js';
import type { Settings } from '../../model/settings.js';
import type { Tally } from '../../model/traffic.js';
import { Destination, type Owner } from '../../table/destination.js';
import { Endpoint } from '../../table/endpoint.js';

/** Plain HTTP, because connections to the API server come from `ClusterLink` with any TLS already on them. */
const PROTOCOL: Protocol = { name: 'http', scheme: 'http', http2: false };

/** A cluster's API server, as somewhere that requests can go. */
export class ApiServer {
  readonly endpoint: Endpoint;
  /** Its `Host`. */
  readonly authority: string;
  /** The path of its URL, without a final slash. */
  readonly path: string;

  constructor(server: string) {
    const url = new URL(server);
    this.endpoint = new Endpoint({ ...addressOf(url), via: 'apiserver', condition: 'ready' });
    this.authority = url.host;
    this.path = url.pathname.replace(/\/$/, '');
  }

  /** Requests to it are counted for `owner`, and follow that one's settings. */
  destinationFor(owner: Owner): Destination {
    const destination = new Destination(owner, '', this.endpoint.spec.port, PROTOCOL);
    destination.endpoints = destination.serving = [this.endpoint];
    return destination;
  }

  /** For requests that belong to no service or pod in the table. */
  ownDestination(tally: Tally, settings: Settings): Destination {
    return this.destinationFor({
      subject: THE_GATEWAY,
      source: 'cluster',
      settings,
      sticky: false,
      tally,
      gauge: tally,
    });
  }
}
