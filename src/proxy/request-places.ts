// `--max-requests-per-service`, which keeps one stuck service from taking all of the gateway's connections.
import { clientNetwork } from '../base/address.js';
import { isCrowded, Shares } from '../base/shares.js';
import { quoted } from '../base/text.js';
import { GatewayError } from '../model/errors.js';
import { limitName } from '../model/settings.js';
import { isRepeatable } from '../model/transport.js';
import type { Owner } from '../table/destination.js';
import type { ProxyContext, RequestContext, Writes } from './context.js';

/** A service may exceed its limit by this fraction before a request is ended to make room. */
const OVERDRAFT = 1 / 8;

/** The client that every limit charges a request to: its user, or else its address. */
export function clientOf({ admission, origin }: ProxyContext): string {
  return admission ? `user ${admission.user.name}` : clientNetwork(origin.address);
}

function changesNothing({ status, request }: RequestContext): boolean {
  return status === 0 && (request === undefined || isRepeatable(request));
}

/** No reply has begun, and the backend has no whole request that it may have acted on. */
function isUploading({ status, client: { body, length } }: RequestContext): boolean {
  return status === 0 && length !== undefined && body !== undefined && !Buffer.isBuffer(body) && !body.readableEnded;
}

/** The request that loses least by being ended: the newest that can simply be sent again, the longest silent upload, or else the newest. */
function cheapestToEnd(oldestFirst: RequestContext[]): RequestContext | undefined {
  const quietSince = ({ progress }: RequestContext): number =>
    progress ? Math.max(progress.movedAt, progress.sentAt) : 0;
  const uploads = (): RequestContext[] => oldestFirst.filter(isUploading).sort((a, b) => quietSince(a) - quietSince(b));
  return oldestFirst.findLast(changesNothing) ?? uploads()[0] ?? oldestFirst.at(-1);
}

/** The places for requests in flight at each service and pod. When they are all taken, they are shared out. */
export class RequestPlaces {
  readonly #usualLimit: number;
  /** Who holds the places, for each service or pod that has been crowded. The key is its gauge. */
  readonly #shares = new WeakMap<object, Shares<RequestContext>>();

  constructor(usualLimit: number) {
    this.#usualLimit = usualLimit;
  }

  /** Says why the request can have no place. It changes nothing, so that other limits can be asked before `take`. */
  refusalFor(context: ProxyContext): GatewayError | undefined {
    const { owner } = context.destination;
    if (owner.gauge.inFlight < this.#limitOf(owner) || this.#sharesOf(owner).mustYieldTo(clientOf(context)))
      return undefined;
    return new GatewayError('TooManyRequests', this.#describeLimit(owner));
  }

  take(context: Writes<'limits'>): undefined {
    const { owner } = context.destination;
    const limit = this.#limitOf(owner);
    if (!isCrowded(owner.gauge.inFlight, limit)) return;
    const [shares, client] = [this.#sharesOf(owner), clientOf(context)];
    if (owner.gauge.inFlight >= limit + Math.floor(limit * OVERDRAFT))
      this.#makeRoom(owner, shares.mustYieldTo(client) ?? []);
    shares.add(context, client);
    context.shares = shares;
  }

  #makeRoom(owner: Owner, candidates: RequestContext[]): void {
    const loser = cheapestToEnd(candidates);
    const message = `${this.#describeLimit(owner)}. You had the most of them, so this one gave way to another client's`;
    // Clients take a 429 to mean that nothing was done.
    loser?.answer(new GatewayError(changesNothing(loser) ? 'TooManyRequests' : 'ServiceUnavailable', message));
  }

  #limitOf({ settings }: Owner): number {
    return settings['max-requests'] ?? this.#usualLimit;
  }

  #sharesOf(owner: Owner): Shares<RequestContext> {
    const shares = this.#shares.get(owner.gauge) ?? new Shares(0);
    this.#shares.set(owner.gauge, shares);
    // A reload may have changed it.
    shares.limit = this.#limitOf(owner);
    return shares;
  }

  #describeLimit(owner: Owner): string {
    const name = limitName('max-requests', owner.settings['max-requests'] !== undefined);
    return `${quoted(owner.subject.name)} has ${this.#limitOf(owner)} requests in flight, which is its limit (${name})`;
  }
}
