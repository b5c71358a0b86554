import type { Socket } from 'node:net';
import { codeOf, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import type { Client, ClientListener, ReplyWriter } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import { type Report, warning } from '../model/event.js';
import { observe } from '../model/traffic.js';
import { type Call, type Fault, isRepeatable, type Network, type ReplySink } from '../model/transport.js';
import { wasOffered } from '../server/upgrade-client.js';
import { noteConnected, noteConnectFailure } from '../table/balancer.js';
import type { Owner } from '../table/destination.js';
import type { Endpoint, Work } from '../table/endpoint.js';
import { isOutOfDescriptors } from '../transport/dialer.js';
import { headerValue, type RawHeaders, removeHeader } from '../wire/headers.js';
import { endToEnd } from '../wire/hop-by-hop.js';
import type { AccessLog } from './access-log.js';
import { describeFailure, unreachable } from './backend-failure.js';
import type { Plan } from './plan.js';
import { rewriteHeaders, rewriteReply } from './rewrite/rewrite-reply.js';
import { Tunnel, type TunnelLimits } from './tunnel.js';

/** Counted for a client that left before the reply's head, as nginx does. */
const CLIENT_LEFT = 499;
/** Failover starts no new attempt after this many connect timeouts. */
const FAILOVER_TIMEOUTS = 4;

export interface ExchangeContext extends TunnelLimits {
  network: Network;
  connectTimeoutMs: number;
  report: Report;
  accessLog: AccessLog | undefined;
  answerWithError(client: Client, error: GatewayError): void;
}

function flushHead(exchange: Exchange): void {
  exchange.flushHead();
}

/** One request on its way to a backend and its reply on the way back. Every outcome leaves through `#exit`. */
export class Exchange implements ReplySink, ClientListener, Work {
  slot = 0;
  readonly #context: ExchangeContext;
  readonly #client: Client;
  readonly #plan: Plan;
  readonly #owner: Owner;
  readonly #startedAt = performance.now();
  #writer: ReplyWriter;
  #endpoint: Endpoint | undefined;
  #call: Call | undefined;
  #tried: Endpoint[] | undefined;
  #repeated = false;
  #attempts = 0;
  #sentBytes = 0;
  #firstByteMs: number | undefined;
  /** The status of the reply, once its head has come. */
  #status = 0;
  /** The head waits for the rest of this tick, so that a small reply goes out in one write. */
  #headHeld = false;

  constructor(context: ExchangeContext, client: Client, plan: Plan) {
    this.#context = context;
    this.#client = client;
    this.#writer = client;
    this.#plan = plan;
    this.#owner = plan.destination.owner;
  }

  start(endpoint: Endpoint): void {
    const { tally, gauge } = this.#owner;
    tally.inFlight++;
    if (gauge !== tally) gauge.inFlight++;
    this.#client.attach(this);
    this.#send(endpoint, false);
  }

  onSent(): void {
    noteConnected(this.#endpoint as Endpoint);
    if (this.#client.body !== undefined) this.#client.inviteBody();
  }

  onUploaded(bytes: number): void {
    this.#owner.tally.receivedBytes += bytes;
  }

  onInterim(status: number, reason: string, raw: RawHeaders): void {
    this.#client.sendInterim(status, reason, this.#forClient(raw));
  }

  onHead(status: number, reason: string, raw: RawHeaders): void {
    const headers = endToEnd(raw);
    if (status === 204) removeHeader(headers, 'content-length');
    try {
      this.#writer = rewriteReply(this.#client, status, headers, this.#plan, this.#endpoint as Endpoint);
      this.#writer.sendHead(status, reason, headers);
    } catch (error) {
      this.evict(`its reply cannot be passed on: ${messageOf(error)}`);
      return;
    }
    this.#status = status;
    if (this.#context.accessLog) this.#firstByteMs = performance.now() - this.#startedAt;
    this.#headHeld = true;
    process.nextTick(flushHead, this);
  }

  flushHead(): void {
    if (this.#headHeld && this.#endpoint) this.#writer.flush();
  }

  onData(chunk: Buffer): boolean {
    this.#headHeld = false;
    this.#countSent(chunk);
    return this.#writer.write(chunk);
  }

  onEnd(chunk: Buffer | undefined, trailers: RawHeaders | undefined): void {
    if (chunk) this.#countSent(chunk);
    this.#exit(this.#status, true);
    this.#writer.end(chunk, trailers && endToEnd(trailers));
  }

  onUpgrade(raw: RawHeaders, backend: Socket): void {
    const client = this.#client;
    const endpoint = this.#endpoint as Endpoint;
    const protocol = headerValue(raw, 'upgrade') ?? '';
    if (!client.switchProtocols || !wasOffered(protocol, client.upgrade ?? '')) {
      backend.destroy();
      this.#fail(
        `${endpoint.address} switched to ${quoted(protocol)}, but the client asked for ${quoted(client.upgrade ?? '')}`,
      );
      return;
    }
    const headers = ['Upgrade', protocol, 'Connection', 'Upgrade', ...this.#forClient(raw)];
    new Tunnel(client.switchProtocols(headers), backend, endpoint, this.#owner.tally, this.#context).open();
    this.#exit(101, true);
  }

  onError(fault: Fault, cause: Error): void {
    const endpoint = this.#endpoint as Endpoint;
    const description = describeFailure(fault, cause, endpoint.address, this.#owner.source);
    if (fault === 'unsent' && !isOutOfDescriptors(cause)) this.#noteConnectFailure(endpoint, description);
    const next = this.#nextAfter(fault, endpoint);
    if (next) {
      this.#owner.tally.retries++;
      this.#leaveEndpoint();
      // Whatever closed that connection may be closing its siblings too.
      this.#send(next, this.#repeated);
      return;
    }
    const now = performance.now();
    if (now - endpoint.reportedAt >= 1000) {
      endpoint.reportedAt = now;
      this.#context.report(warning(this.#owner.subject, 'BackendFailed', description));
    }
    this.#fail(description, fault === 'timeout' || codeOf(cause) === 'ETIMEDOUT');
  }

  onClientDrain(): void {
    this.#call?.resume();
  }

  onClientGone(): void {
    if (!this.#endpoint) return;
    this.#call?.abort();
    this.#exit(this.#status || CLIENT_LEFT, false);
  }

  evict(reason: string): void {
    if (!this.#endpoint) return;
    this.#call?.abort();
    this.#fail(reason);
  }

  /** The headers of a 1xx. */
  #forClient(raw: RawHeaders): RawHeaders {
    const headers = endToEnd(raw);
    removeHeader(headers, 'content-length');
    rewriteHeaders(headers, this.#plan, this.#endpoint as Endpoint);
    return headers;
  }

  #send(endpoint: Endpoint, fresh: boolean): void {
    const { route, destination, request } = this.#plan;
    const { protocol } = destination;
    this.#endpoint = endpoint;
    this.#attempts++;
    endpoint.load++;
    endpoint.enter(this);
    const http2 = protocol.http2 && request.upgrade === undefined;
    const transport = endpoint.transport(
      this.#context.network,
      route.scheme ?? protocol.scheme,
      http2,
      this.#owner.settings,
    );
    this.#call = transport.send(request.host ? request : { ...request, host: endpoint.authority }, this, fresh);
  }

  /** A request that was never sent may go to any other endpoint. One that was sent is repeated once, if it is safe. */
  #nextAfter(fault: Fault, failed: Endpoint): Endpoint | undefined {
    const { destination, origin, request } = this.#plan;
    this.#tried ??= [];
    this.#tried.push(failed);
    if (fault === 'unsent') {
      const inTime = performance.now() - this.#startedAt < FAILOVER_TIMEOUTS * this.#context.connectTimeoutMs;
      return inTime ? destination.pick(origin.address, this.#tried) : undefined;
    }
    if (fault !== 'unanswered' || !isRepeatable(request) || this.#repeated) return undefined;
    this.#repeated = true;
    // The endpoint may only have closed an idle connection, so it stays a candidate, and a sticky client stays on it.
    const next = this.#owner.sticky ? undefined : destination.pick(origin.address, this.#tried);
    this.#tried.pop();
    return next ?? destination.pick(origin.address, this.#tried);
  }

  #noteConnectFailure(endpoint: Endpoint, description: string): void {
    if (noteConnectFailure(endpoint, this.#plan.destination.serving) === 0) return;
    this.#owner.tally.passOvers++;
    const message = `Endpoint ${endpoint.address} is passed over after repeated failures: ${description}`;
    this.#context.report(warning(this.#owner.subject, 'EndpointEjected', message));
  }

  #fail(description: string, timedOut = false): void {
    const error = unreachable(description, timedOut);
    this.#exit(this.#status || error.code, this.#status === 0);
    if (this.#status === 0) {
      this.#context.answerWithError(this.#client, error);
      return;
    }
    if (this.#headHeld) this.#writer.flush();
    this.#writer.cut();
  }

  #leaveEndpoint(): void {
    const endpoint = this.#endpoint as Endpoint;
    this.#endpoint = this.#call = undefined;
    endpoint.load--;
    endpoint.leave(this);
  }

  #countSent({ length }: Buffer): void {
    this.#sentBytes += length;
    this.#owner.tally.sentBytes += length;
  }

  #exit(code: number, complete: boolean): void {
    const { tally, gauge } = this.#owner;
    const durationMs = performance.now() - this.#startedAt;
    this.#context.accessLog?.write(
      this.#client,
      {
        status: code,
        endpoint: this.#endpoint?.address,
        attempts: this.#attempts,
        firstByteMs: this.#firstByteMs,
        durationMs,
        sentBytes: this.#sentBytes,
        incomplete: !complete || undefined,
      },
      this.#plan,
    );
    this.#leaveEndpoint();
    tally.inFlight--;
    if (gauge !== tally) gauge.inFlight--;
    tally.codes[code] = (tally.codes[code] ?? 0) + 1;
    observe(tally.durations, durationMs / 1000);
  }
}
