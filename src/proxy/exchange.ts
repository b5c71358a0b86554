import { performance } from 'node:perf_hooks';
import type { Duplex } from 'node:stream';
import { codeOf, isOutOfDescriptors, messageOf } from '../base/errors.js';
import { quoted } from '../base/text.js';
import type { ReplyHead } from '../model/client.js';
import { ApiServerError } from '../model/cluster-link.js';
import type { Protocol } from '../model/protocol.js';
import type { BackendRequest, Call, Fault, Network, ReplySink } from '../model/transport.js';
import { withoutEdited } from '../policy/header-edits.js';
import type { Owner } from '../table/destination.js';
import type { Work } from '../table/endpoint.js';
import { headerValue, type RawHeaders } from '../wire/headers.js';
import { endToEndTrailers, wasOffered } from '../wire/hop-by-hop.js';
import { describeFailure, unreachable } from './backend-failure.js';
import { protocolFor } from './backend-url.js';
import type { PodAccess } from './cluster/pod-access.js';
import type { ProxyContext, Writes } from './context.js';
import { Failover, type NextAttempt } from './failover.js';
import {
  backendOf,
  countWaitInVain,
  errorInGrpcStatus,
  errorInStatus,
  INCONCLUSIVE,
  type Outcome,
  type Outcomes,
  resultsOf,
  SUCCEEDED,
  showFailure,
  showProgress,
} from './outcomes.js';
import { needsPrivatePool, privatePool } from './private-pools.js';
import { Progress } from './progress.js';
import { applyFilters, type ReplyFilter } from './reply-filters.js';
import { answersRange, RangeCheck } from './rewrite/page-ranges.js';
import { Tunnel, type TunnelLimits } from './tunnel.js';

const AFTER_SENDING: Fault[] = ['unanswered', 'timeout', 'reply'];
const TLS_CONNECTION_BYTES = 64 * 1024;

export interface ExchangeOptions extends TunnelLimits {
  network: Network;
  connectTimeoutMs: number;
  replyFilters: readonly ReplyFilter[];
  outcomes: Outcomes;
  /** Only if a cluster's pods are reached through its API server. */
  podAccess?: PodAccess | undefined;
}

/** One request on its way to a backend, and its reply on the way back to the request's context. */
export class Exchange extends Progress implements ReplySink, Work {
  slot = 0;
  readonly #context: Writes<'backend' | 'exchange'>;
  readonly #options: ExchangeOptions;
  readonly #owner: Owner;
  /** From `start` until the backend's part is over. Filters may go on writing after that. */
  #active = false;
  /** `goingWell` is from a good reply's head, and `recorded` from when the attempt has had its outcome. */
  #attempt: 'waiting' | 'goingWell' | 'recorded' = 'waiting';
  #protocol: Protocol | undefined;
  #call: Call | undefined;
  #failover: Failover | undefined;
  #rangeCheck: RangeCheck | undefined;
  #resume: (() => void) | undefined;

  constructor(context: ProxyContext, options: ExchangeOptions) {
    super();
    this.#context = context;
    this.#options = options;
    this.#owner = context.destination.owner;
  }

  get context(): ProxyContext {
    return this.#context;
  }

  start(): void {
    const context = this.#context;
    this.#active = true;
    this.#addInFlight(1);
    context.task = this;
    context.progress = this;
    context.client.markProxied(context.origin.trusted ? context.origin.address : undefined);
    context.endpoint.enter(this, 1);
    this.#send(false);
  }

  /** Lets go of the backend. It does nothing once the backend's part is over. */
  abort(): void {
    if (!this.#active) return;
    const context = this.#context;
    const owedSince = context.ended && !this.failed ? this.owedSince(context.client) : undefined;
    const hang = owedSince === undefined ? undefined : countWaitInVain(context, owedSince);
    if (hang) this.#fail(hang);
    this.#active = false;
    this.#call?.abort();
    this.#addInFlight(-1);
    this.#record(this.#attempt === 'goingWell' ? SUCCEEDED : INCONCLUSIVE);
    context.endpoint.leave(this, 1);
  }

  review(): void {
    showProgress(this.#context, this.owedSince(this.#context.client), this.#attempt === 'goingWell');
  }

  evict(reason: string): void {
    this.#context.answer(unreachable(reason));
  }

  onSent(): void {
    const { client, endpoint } = this.#context;
    // A port-forward may still be refused, and shows that it was not only by a reply.
    if (!endpoint.spec.via) this.#options.outcomes.connected(this.#context);
    if (client.body !== undefined) client.inviteBody();
  }

  onUploaded(bytes: number): void {
    this.#owner.tally.receivedBytes += bytes;
    this.uploadMoved(this.#context.client);
    this.#context.touch();
  }

  onInterim(status: number, reason: string, headers: RawHeaders): void {
    this.#context.touch();
    this.#context.client.sendInterim(this.#filtered({ status, reason, headers }));
  }

  onHead(status: number, reason: string, headers: RawHeaders): void {
    const context = this.#context;
    const head = { status, reason, headers };
    this.#judgeHead(status, headers);
    // Only a capture and the access log, which is what gives a request its id, need this time exactly.
    if (context.requestId || context.capture) this.headAt = performance.now();
    context.touch();
    try {
      const body = applyFilters(this.#options.replyFilters, head, context);
      if (answersRange(status)) this.#rangeCheck ??= new RangeCheck(context);
      const next = this.#rangeCheck?.nextRequest(head);
      if (next) {
        this.#askAgain(next);
        return;
      }
      context.sendHead(head);
      context.replyBody = body;
    } catch (error) {
      this.#reject(`its reply cannot be passed on: ${messageOf(error)}`);
    }
  }

  onData(chunk: Buffer): boolean {
    const { replyBody } = this.#context;
    this.#countSent(chunk);
    this.replyMoved();
    if (replyBody.write(chunk)) return true;
    this.replyPaused();
    this.#resume ??= () => {
      this.replyMoved();
      this.#context.touch();
      this.#call?.resume();
    };
    replyBody.whenDrained(this.#resume);
    return false;
  }

  onEnd(chunk: Buffer | undefined, trailers: RawHeaders | undefined): void {
    if (chunk) this.#countSent(chunk);
    if (trailers) this.#context.trace?.onTrailers(trailers);
    const error = trailers && this.#attempt === 'goingWell' && this.#grpcError(trailers);
    if (error) this.#record(error);
    this.abort();
    this.#context.replyBody.end(chunk, trailers && this.#passedOn(trailers));
  }

  onUpgrade(raw: RawHeaders, backend: Duplex): void {
    const { client, endpoint, addedHeaders, admission, publicAccess, capture } = this.#context;
    const [protocol, offered] = [headerValue(raw, 'upgrade') ?? '', client.upgrade ?? ''];
    if (!client.switchProtocols || !wasOffered(protocol, offered)) {
      backend.destroy();
      this.#reject(`${endpoint.address} switched to ${quoted(protocol)}, but the client asked for ${quoted(offered)}`);
      return;
    }
    this.#judgeHead(101, raw);
    const { headers } = this.#filtered({ status: 101, reason: '', headers: raw });
    const head = ['Upgrade', protocol, 'Connection', 'Upgrade', ...headers, ...(addedHeaders ?? [])];
    const stream = client.switchProtocols(head);
    const idleTimeoutMs = this.#owner.settings['idle-timeout'];
    const { halfCloseTimeoutMs } = this.#options;
    const limits = idleTimeoutMs === undefined ? this.#options : { halfCloseTimeoutMs, idleTimeoutMs };
    // The tunnel enters the endpoint before the exchange leaves it, so that a drain never sees it idle in between.
    new Tunnel(stream, backend, endpoint, this.#owner.tally, limits).open(
      admission ?? publicAccess,
      capture?.onTunnel(101, head),
    );
    this.#context.switched();
  }

  onError(fault: Fault, cause: Error): void {
    const context = this.#context;
    const { endpoint } = context;
    const description = describeFailure(fault, cause, endpoint, this.#owner.source);
    const { outcomes, podAccess } = this.#options;
    context.trace?.onAttemptFailed(codeOf(cause) || fault);
    // No other endpoint would fare better.
    const isGeneral = cause instanceof ApiServerError && cause.concernsAllPods;
    const isBlameless = isGeneral || isOutOfDescriptors(cause) || podAccess?.expects(context, cause);
    if (fault === 'unsent' && !isBlameless) this.#record({ kind: 'unreachable', description });
    else this.#record(AFTER_SENDING.includes(fault) ? { kind: 'broken', description } : INCONCLUSIVE);
    this.#failover ??= new Failover(context, this.#owner.settings['connect-timeout'] ?? this.#options.connectTimeoutMs);
    const retry = isBlameless && podAccess ? undefined : this.#failover.next(fault);
    // A repeat on the same endpoint may only have met an idle connection as it closed, which is no failure to show.
    if (retry && retry.endpoint !== endpoint && (fault === 'unsent' || fault === 'unanswered'))
      showFailure(resultsOf(context), description);
    const next = retry ?? this.#fallBack(fault, cause);
    if (typeof next === 'object') {
      this.endAttempt(endpoint, description);
      this.#retry(next);
      return;
    }
    outcomes.gaveUp(context, description);
    this.#fail(description);
    context.answer(
      unreachable(next ? `${description}; ${next}` : description, fault === 'timeout' || codeOf(cause) === 'ETIMEDOUT'),
    );
  }

  #record(outcome: Outcome): void {
    if (this.#attempt === 'recorded') return;
    this.#attempt = 'recorded';
    if (outcome.kind === 'errorReply') this.#fail(`${backendOf(this.#context)} answered ${outcome.answer}`);
    this.#options.outcomes.record(this.#context, outcome);
  }

  /** The request has failed, whether or not that counts against the endpoint. */
  #fail(description: string): void {
    this.failure = description;
    showFailure(resultsOf(this.#context), description);
  }

  #reject(description: string): void {
    this.#fail(description);
    this.evict(description);
  }

  #passedOn(trailers: RawHeaders): RawHeaders {
    return withoutEdited(endToEndTrailers(trailers, this.replyHeaders ?? []), this.#owner.settings['response-headers']);
  }

  /** Tries the API server's proxy after port-forward has failed. A string says why that cannot be done. */
  #fallBack(fault: Fault, cause: Error): NextAttempt | string | undefined {
    const endpoint = this.#options.podAccess?.fallBack(this.#context, fault, cause);
    if (typeof endpoint !== 'object') return endpoint;
    this.#protocol = this.#failover = undefined;
    return { endpoint, fresh: false };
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

  /** Drops the reply that has begun, of which the client has seen nothing. */
  #askAgain(request: BackendRequest): void {
    this.#call?.abort();
    this.#record(INCONCLUSIVE);
    this.endAttempt(this.#context.endpoint, undefined);
    this.#context.request = request;
    this.#send(false);
  }

  #send(fresh: boolean): void {
    const { route, endpoint, trace } = this.#context;
    const { network } = this.#options;
    const { settings } = this.#owner;
    // A reload may change the protocol, but a body that is kept for another attempt was prepared for the first.
    this.#protocol ??= protocolFor(this.#context);
    const scheme = route.scheme ?? this.#protocol.scheme;
    const http2 = this.#protocol.http2 && this.#context.request.upgrade === undefined;
    const request = trace ? trace.forAttempt(this.#context.request, scheme, http2) : this.#context.request;
    const transport = needsPrivatePool(this.#context)
      ? privatePool(this.#context, network, endpoint.peer(scheme, http2, settings))
      : endpoint.transport(network, scheme, http2, settings);
    this.#attempt = 'waiting';
    this.attempts++;
    this.connectionBytes = scheme === 'https' || endpoint.spec.via ? TLS_CONNECTION_BYTES : 0;
    const sent = request.host ? request : { ...request, host: endpoint.authority };
    this.#context.capture?.onAttempt(sent);
    this.#call = transport.send(sent, this, fresh);
  }

  #judgeHead(status: number, headers: RawHeaders): void {
    const context = this.#context;
    this.replyStatus = status;
    this.replyHeaders = headers;
    if (context.endpoint.spec.via) this.#options.outcomes.connected(context);
    const error = errorInStatus(status) ?? this.#grpcError(headers);
    if (error) {
      this.#record(error);
      return;
    }
    if (status >= 500) this.#fail(`${backendOf(context)} answered ${status}`);
    this.#attempt = 'goingWell';
    context.endpoint.health.answered();
  }

  #grpcError(fields: RawHeaders): Outcome | undefined {
    const code = this.#protocol?.http2 ? headerValue(fields, 'grpc-status') : undefined;
    if (code === undefined || !/^[1-9]\d?$/.test(code)) return undefined;
    this.grpcError = code;
    return errorInGrpcStatus(code);
  }

  #addInFlight(change: number): void {
    const { tally, gauge } = this.#owner;
    tally.inFlight += change;
    if (gauge !== tally) gauge.inFlight += change;
  }

  #countSent({ length }: Buffer): void {
    this.sentBytes += length;
    this.#owner.tally.sentBytes += length;
  }
}
