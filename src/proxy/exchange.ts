import { performance } from 'node:perf_hooks';
import type { Duplex } from 'node:stream';
import { codeOf, isOutOfDescriptors, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import type { ReplyHead } from '../model/client.js';
import { type Report, warning } from '../model/event.js';
import type { PassOver } from '../model/traffic.js';
import type { Call, Fault, Network, ReplySink } from '../model/transport.js';
import { noteConnected, noteConnectFailure } from '../table/balancer.js';
import type { Owner } from '../table/destination.js';
import type { Work } from '../table/endpoint.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';
import { endToEndTrailers } from '../wire/hop-by-hop.js';
import { wasOffered } from '../wire/upgrade.js';
import { describeFailure, unreachable } from './backend-failure.js';
import type { ProxyContext } from './context.js';
import { Failover, type NextAttempt } from './failover.js';
import { needsPrivatePool, privatePool } from './private-pools.js';
import { applyFilters, type ReplyFilter } from './reply-filters.js';
import { Tunnel, type TunnelLimits } from './tunnel.js';

/** An endpoint's failures make one event in this time at most. */
const REPORT_EVERY_MS = 1000;

export interface ExchangeOptions extends TunnelLimits {
  network: Network;
  connectTimeoutMs: number;
  replyFilters: readonly ReplyFilter[];
  report: Report;
  onPassOver?: ((passOver: PassOver) => void) | undefined;
}

/** One request on its way to a backend, and its reply on the way back to the request's context. */
export class Exchange implements ReplySink, Work {
  slot = 0;
  readonly #context: ProxyContext;
  readonly #options: ExchangeOptions;
  readonly #owner: Owner;
  /** From `start` until the backend's part is over. Filters may go on writing after that. */
  #active = false;
  #call: Call | undefined;
  #failover: Failover | undefined;
  #replyHeaders: RawHeaders | undefined;
  #resume: (() => void) | undefined;

  constructor(context: ProxyContext, options: ExchangeOptions) {
    this.#context = context;
    this.#options = options;
    this.#owner = context.destination.owner;
  }

  start(): void {
    const context = this.#context;
    this.#active = true;
    this.#addInFlight(1);
    context.task = this;
    context.sentAt = performance.now();
    context.client.markProxied();
    context.endpoint.enter(this, 1);
    this.#send(false);
  }

  /** Lets go of the backend. It does nothing once the backend's part is over. */
  abort(): void {
    if (!this.#active) return;
    this.#active = false;
    this.#call?.abort();
    this.#addInFlight(-1);
    this.#context.endpoint.leave(this, 1);
  }

  evict(reason: string): void {
    this.#context.answer(unreachable(reason));
  }

  onSent(): void {
    const { client, endpoint } = this.#context;
    if (noteConnected(endpoint)) this.#announcePassOver(0);
    if (client.body !== undefined) client.inviteBody();
  }

  onUploaded(bytes: number): void {
    this.#owner.tally.receivedBytes += bytes;
    this.#context.touch();
  }

  onInterim(status: number, reason: string, headers: RawHeaders): void {
    this.#context.touch();
    this.#context.client.sendInterim(this.#filtered({ status, reason, headers }));
  }

  onHead(status: number, reason: string, headers: RawHeaders): void {
    const context = this.#context;
    const head = { status, reason, headers };
    this.#replyHeaders = headers;
    // Only the access log shows this time, and it is what gives a request its id.
    if (context.requestId) context.headAt = performance.now();
    context.touch();
    try {
      const body = applyFilters(this.#options.replyFilters, head, context);
      context.sendHead(head);
      context.replyBody = body;
    } catch (error) {
      this.evict(`its reply cannot be passed on: ${messageOf(error)}`);
    }
  }

  onData(chunk: Buffer): boolean {
    const { replyBody } = this.#context;
    this.#countSent(chunk);
    if (replyBody.write(chunk)) return true;
    this.#resume ??= () => {
      this.#context.touch();
      this.#call?.resume();
    };
    replyBody.whenDrained(this.#resume);
    return false;
  }

  onEnd(chunk: Buffer | undefined, trailers: RawHeaders | undefined): void {
    if (chunk) this.#countSent(chunk);
    this.abort();
    this.#context.replyBody.end(chunk, trailers && endToEndTrailers(trailers, this.#replyHeaders ?? []));
  }

  onUpgrade(raw: RawHeaders, backend: Duplex): void {
    const { client, endpoint } = this.#context;
    const [protocol, offered] = [headerValue(raw, 'upgrade') ?? '', client.upgrade ?? ''];
    if (!client.switchProtocols || !wasOffered(protocol, offered)) {
      backend.destroy();
      this.evict(`${endpoint.address} switched to ${quoted(protocol)}, but the client asked for ${quoted(offered)}`);
      return;
    }
    const { headers } = this.#filtered({ status: 101, reason: '', headers: raw });
    const stream = client.switchProtocols(['Upgrade', protocol, 'Connection', 'Upgrade', ...headers]);
    // The tunnel enters the endpoint before the exchange leaves it, so that a drain never sees it idle in between.
    new Tunnel(stream, backend, endpoint, this.#owner.tally, this.#options).open();
    this.#context.switched();
  }

  onError(fault: Fault, cause: Error): void {
    const context = this.#context;
    const { endpoint } = context;
    const description = describeFailure(fault, cause, endpoint.address, this.#owner.source);
    if (fault === 'unsent' && !isOutOfDescriptors(cause)) this.#noteConnectFailure(description);
    this.#failover ??= new Failover(context, this.#options.connectTimeoutMs);
    const next = this.#failover.next(fault);
    if (next) {
      this.#retry(next);
      return;
    }
    const now = performance.now();
    if (now - endpoint.reportedAt >= REPORT_EVERY_MS) {
      endpoint.reportedAt = now;
      this.#options.report(warning(this.#owner.subject, 'BackendFailed', description));
    }
    context.answer(unreachable(description, fault === 'timeout' || codeOf(cause) === 'ETIMEDOUT'));
  }

  #filtered(interim: ReplyHead): ReplyHead {
    applyFilters(this.#options.replyFilters, interim, this.#context);
    return interim;
  }

  #retry({ endpoint, fresh }: NextAttempt): void {
    const context = this.#context;
    this.#owner.tally.retries++;
    if (endpoint !== context.endpoint) {
      context.endpoint.leave(this, 1);
      context.endpoint = endpoint;
      endpoint.enter(this, 1);
    }
    this.#send(fresh);
  }

  #send(fresh: boolean): void {
    const { route, destination, endpoint, request } = this.#context;
    const { network } = this.#options;
    const { settings } = this.#owner;
    const scheme = route.scheme ?? destination.protocol.scheme;
    const http2 = destination.protocol.http2 && request.upgrade === undefined;
    const transport = needsPrivatePool(this.#context)
      ? privatePool(this.#context, network, endpoint.peer(scheme, http2, settings))
      : endpoint.transport(network, scheme, http2, settings);
    this.#context.attempts++;
    this.#call = transport.send(request.host ? request : { ...request, host: endpoint.authority }, this, fresh);
  }

  #noteConnectFailure(description: string): void {
    const { endpoint, destination } = this.#context;
    const forMs = noteConnectFailure(endpoint, destination.serving);
    if (forMs === 0) return;
    this.#owner.tally.passOvers++;
    this.#announcePassOver(forMs);
    const message = `Endpoint ${endpoint.address} is passed over after repeated failures: ${description}`;
    this.#options.report(warning(this.#owner.subject, 'EndpointEjected', message));
  }

  #announcePassOver(forMs: number): void {
    const { route, endpoint } = this.#context;
    this.#options.onPassOver?.({ namespace: route.namespace, name: route.name, address: endpoint.address, forMs });
  }

  #addInFlight(change: number): void {
    const { tally, gauge } = this.#owner;
    tally.inFlight += change;
    if (gauge !== tally) gauge.inFlight += change;
  }

  #countSent({ length }: Buffer): void {
    this.#context.sentBytes += length;
    this.#owner.tally.sentBytes += length;
  }
}
