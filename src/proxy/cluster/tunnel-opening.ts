import type { Duplex } from 'node:stream';
import { codeOf } from '../../base/errors.js';
import type { ClientTunnel } from '../../model/client.js';
import { ApiServerError, FORBIDDEN, statusOf } from '../../model/cluster-link.js';
import { GatewayError } from '../../model/errors.js';
import { speaksHttp } from '../../model/protocol.js';
import { findPort } from '../../model/service.js';
import type { Tally } from '../../model/traffic.js';
import { MAX_KEPT_BYTES } from '../../model/transport.js';
import type { Endpoint, Work } from '../../table/endpoint.js';
import type { Table } from '../../table/table.js';
import { startReading, stopReading } from '../../wire/read-buffers.js';
import { breakOff, endedInReset, resetError } from '../../wire/reset.js';
import { describeFailure, unreachable } from '../backend-failure.js';
import type { ProxyContext, Writes } from '../context.js';
import type { ExchangeOptions } from '../exchange.js';
import { Failover } from '../failover.js';
import { pinTunnel } from '../private-pools.js';
import { Progress } from '../progress.js';
import { Tunnel, type TunnelLog } from '../tunnel.js';
import { carriedBy, isHttp2Settings } from './first-bytes.js';
import type { TunnelRefusals } from './tunnel-refusals.js';

/** Port-forward never confirms a connection; it only reports a refusal. An endpoint's first connection waits this long for one. */
const REFUSAL_MS = 250;
const ONLY_HTTP = 'the tunnel may carry only plain HTTP, since ';
/** The endpoints whose last connection was not refused, so that the next need not wait. */
const accepting = new WeakSet<Endpoint>();

export interface OpeningOptions extends Omit<ExchangeOptions, 'replyFilters'> {
  table: Table;
  headerTimeoutMs: number;
  guardsOrigins?: boolean;
  refusals: TunnelRefusals;
}

/**
 * A `CONNECT`, from its dial until it is known what the tunnel carries and which endpoint has it. The server's bytes pass at
 * once, since it may speak first. The client's wait until they show what they are, so timing decides nothing: HTTP goes back
 * to the listener and through the pipeline, and the rest on to a `Tunnel`.
 */
export class TunnelOpening extends Progress implements Work {
  slot = 0;
  readonly #context: Writes<'backend' | 'exchange'>;
  readonly #options: OpeningOptions;
  /** Set once the client has been told to go on. */
  #client: ClientTunnel | undefined;
  #backend: Duplex | undefined;
  /** Set while an endpoint is dialled or in use. */
  #leaveEndpoint: (() => void) | undefined;
  #failover: Failover | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** All that the client has sent. If a pod refuses, the next one gets it. */
  #kept: Buffer = Buffer.alloc(0);
  #carriesBytes = false;
  /** The backend has sent bytes or closed, so no other may take its place. */
  #hasAnswer = false;
  /** Why nothing but HTTP may pass. Empty if anything may. */
  #whyOnlyHttp = '';
  #log: TunnelLog | undefined;
  /** Set while it is counted as an open tunnel. */
  #tally: Tally | undefined;

  constructor(context: ProxyContext, options: OpeningOptions) {
    super();
    this.#context = context;
    this.#options = options;
  }

  start(): void {
    const context = this.#context;
    context.task = this;
    context.progress = this;
    context.client.markProxied(undefined);
    this.#dial();
  }

  /** Opens it without a backend, since each request inside will find its own. A client of a port like Redis's is told at once. */
  startForHttpOnly(reason: string): void {
    const { route } = this.#context;
    const ports =
      route.kind === 'services' && this.#options.table.services.get(route.namespace, route.name)?.destinations;
    this.#whyOnlyHttp = reason;
    if (speaksHttp(findPort(ports || [], route.port) ?? { name: '', port: Number(route.port) }, undefined))
      this.#open();
    else this.#context.answer(new GatewayError('Forbidden', ONLY_HTTP + reason));
  }

  abort(): void {
    if (!this.#client) this.#stop();
  }

  evict(reason: string): void {
    this.#fail(unreachable(reason));
  }

  #dial(): void {
    const { endpoint, destination } = this.#context;
    this.attempts++;
    endpoint.enter(this, 0);
    const peer = endpoint.peer('http', false, destination.owner.settings);
    const giveUp = this.#options.network.dial(peer, (result) =>
      result instanceof Error ? this.#onFailure(result, true) : this.#onConnected(result),
    );
    this.#leaveEndpoint = () => {
      if (!this.#backend) giveUp();
      endpoint.leave(this, 0);
    };
  }

  #onConnected(backend: Duplex): void {
    const { endpoint } = this.#context;
    this.#backend = backend;
    backend.allowHalfOpen = true;
    startReading(backend.on('end', this.#onBackendEnd).on('close', this.#onBackendClose), this.#onBackendData);
    if (this.#carriesBytes) this.#send(this.#kept);
    if (this.#client) this.#handOverIfSettled();
    else if (!endpoint.spec.via || accepting.has(endpoint)) this.#onAccepted();
    else this.#timer = setTimeout(() => this.#onAccepted(), REFUSAL_MS);
  }

  #onAccepted(): ClientTunnel {
    accepting.add(this.#context.endpoint);
    if (!this.#context.endpoint.spec.via || this.#hasAnswer) this.#options.outcomes.connected(this.#context);
    if (this.#client) return this.#client;
    this.#tally = this.#context.destination.owner.tally;
    this.#tally.tunnels++;
    this.#tally.openTunnels++;
    return this.#open();
  }

  #open(): ClientTunnel {
    const context = this.#context;
    const client = context.client.openTunnel?.() as ClientTunnel;
    const { socket } = client;
    this.#client = client;
    context.limitQuiet(0);
    this.#log = context.capture?.onTunnel(200, []);
    context.switched(200);
    this.#limitQuiet();
    socket.on('end', this.#onClientEnd).on('close', this.#stop).on('drain', this.#onDrain);
    startReading(socket, this.#onClientData);
    if (socket.readableEnded) process.nextTick(this.#onClientEnd);
    return client;
  }

  #limitQuiet(): void {
    const { headerTimeoutMs, halfCloseTimeoutMs } = this.#options;
    const isHalfClosed = this.#client?.socket.readableEnded;
    const ms = this.#whyOnlyHttp ? headerTimeoutMs : isHalfClosed ? halfCloseTimeoutMs : this.#idleTimeoutMs;
    clearTimeout(this.#timer);
    this.#timer = ms > 0 ? setTimeout(() => this.#refuse(this.#whyOnlyHttp), ms) : undefined;
  }

  get #idleTimeoutMs(): number {
    return this.#context.destination.owner.settings['idle-timeout'] ?? this.#options.idleTimeoutMs;
  }

  readonly #onClientData = (chunk: Buffer): void => {
    const { socket } = this.#client as ClientTunnel;
    this.#kept = Buffer.concat([this.#kept, chunk]);
    if (this.#log) this.#log.receivedBytes += chunk.length;
    const carried = this.#carriesBytes ? 'bytes' : carriedBy(this.#kept);
    if (carried === 'http') {
      this.#serveHttp();
    } else if (carried === "a browser's TLS" && this.#options.guardsOrigins) {
      this.#refuse('it came from a browser, and TLS would hide which page is asking');
    } else if (carried) {
      if (this.#kept.length > MAX_KEPT_BYTES) socket.pause();
      this.#passOn(chunk);
    }
  };

  #serveHttp(): void {
    const { socket, serveHttp } = this.#client as ClientTunnel;
    // The client has been told that the pod closed, and may send the request again elsewhere.
    if (socket.writableEnded) {
      this.#refuse('');
      return;
    }
    this.#log?.close('the tunnel turned out to carry HTTP, whose requests are listed by themselves');
    this.#stop();
    pinTunnel(this.#context);
    socket.unshift(this.#kept);
    serveHttp();
  }

  readonly #onClientEnd = (): void => {
    this.#limitQuiet();
    if (this.#leaveEndpoint) this.#passOn(Buffer.alloc(0));
    else this.#refuse('');
  };

  #passOn(chunk: Buffer): void {
    if (this.#whyOnlyHttp) {
      this.#refuse(this.#whyOnlyHttp);
      return;
    }
    this.#send(this.#carriesBytes ? chunk : this.#kept);
    this.#carriesBytes = true;
    this.#timer?.refresh();
    this.#handOverIfSettled();
  }

  #send(bytes: Buffer): void {
    if (bytes.length > 0) this.#backend?.write(bytes);
    if (this.#client?.socket.readableEnded) this.#backend?.end();
  }

  readonly #onBackendData = (chunk: Buffer): void => {
    const backend = this.#backend as Duplex;
    // HTTP/2 goes to the listener, which sends a SETTINGS frame of its own. The pod's is held back, or the client would get both.
    const isWithheld = !this.#hasAnswer && !this.#carriesBytes && isHttp2Settings(chunk);
    this.#hasAnswer = true;
    const { socket } = this.#onAccepted();
    if (isWithheld) {
      backend.pause().unshift(chunk);
      return;
    }
    this.#context.destination.owner.tally.sentBytes += chunk.length;
    if (this.#log) this.#log.sentBytes += chunk.length;
    if (!socket.write(chunk)) backend.pause();
    this.#timer?.refresh();
    this.#handOverIfSettled();
  };

  readonly #onDrain = (): void => void this.#backend?.resume();

  readonly #onBackendEnd = (): void => {
    this.#hasAnswer = true;
    if (endedInReset(this.#backend as Duplex)) {
      this.#onFailure(resetError(), false);
      return;
    }
    this.#onAccepted().socket.end();
    this.#handOverIfSettled();
  };

  readonly #onBackendClose = (): void => {
    const { errored, readableEnded } = this.#backend as Duplex;
    if (readableEnded) {
      this.#stop();
      this.#client?.socket.destroySoon();
      return;
    }
    const cause = errored ?? new Error('the connection was closed');
    const hasSeenNothing = !this.#hasAnswer && (!this.#carriesBytes || codeOf(cause) === 'ECONNREFUSED');
    this.#onFailure(cause, hasSeenNothing);
  };

  #onFailure(cause: Error, mayRetry: boolean): void {
    const context = this.#context;
    const { endpoint, destination } = context;
    const { outcomes, podAccess, connectTimeoutMs } = this.#options;
    const description = describeFailure(mayRetry ? 'unsent' : 'unanswered', cause, endpoint, destination.owner.source);
    const isEndpointsFault = mayRetry && !(cause instanceof ApiServerError && cause.concernsAllPods);
    this.#dropBackend();
    if (!this.#client) clearTimeout(this.#timer);
    accepting.delete(endpoint);
    if (isEndpointsFault) outcomes.record(context, { kind: 'unreachable', description });
    this.#failover ??= new Failover(context, destination.owner.settings['connect-timeout'] ?? connectTimeoutMs);
    const next = isEndpointsFault && this.#failover.next('unsent');
    if (next) {
      this.endAttempt(endpoint, description);
      context.endpoint = next.endpoint;
      destination.owner.tally.retries++;
      this.#dial();
      return;
    }
    this.#whyOnlyHttp = (mayRetry && !this.#carriesBytes && podAccess?.whyOnlyHttp(context, cause)) || '';
    if (this.#whyOnlyHttp && this.#client) this.#limitQuiet();
    else if (this.#whyOnlyHttp) this.startForHttpOnly(this.#whyOnlyHttp);
    else if (statusOf(cause) === FORBIDDEN) this.#fail(new GatewayError('Forbidden', description));
    else this.#fail(unreachable(description, codeOf(cause) === 'ETIMEDOUT'));
  }

  #fail(error: GatewayError): void {
    if (!this.#client) {
      this.#context.answer(error);
      return;
    }
    this.#log?.close(`the tunnel failed: ${error.message}`);
    if (!this.#hasAnswer) this.#options.refusals.tell(this.#context, error.message);
    this.#refuse('');
  }

  #refuse(whyOnlyHttp: string): void {
    if (whyOnlyHttp) this.#options.refusals.tell(this.#context, ONLY_HTTP + whyOnlyHttp);
    this.#stop();
    breakOff((this.#client as ClientTunnel).socket);
  }

  /** Gives a byte stream to a `Tunnel` once it can no longer fail over. */
  #handOverIfSettled(): void {
    const [socket, backend] = [this.#client?.socket, this.#backend];
    if (!this.#carriesBytes || !socket || !backend) return;
    if (!this.#hasAnswer && this.#kept.length <= MAX_KEPT_BYTES) return;
    const { endpoint, destination } = this.#context;
    const limits = { halfCloseTimeoutMs: this.#options.halfCloseTimeoutMs, idleTimeoutMs: this.#idleTimeoutMs };
    destination.owner.tally.receivedBytes += this.#kept.length;
    // The `Tunnel` counts itself.
    if (this.#tally) this.#tally.tunnels--;
    this.#letGoOfClient();
    this.#letGoOfBackend();
    new Tunnel(socket, backend, endpoint, destination.owner.tally, limits).open(undefined, this.#log);
  }

  #letGoOfClient(): void {
    const socket = this.#client?.socket;
    clearTimeout(this.#timer);
    if (this.#tally) this.#tally.openTunnels--;
    this.#tally = undefined;
    socket?.off('end', this.#onClientEnd).off('close', this.#stop).off('drain', this.#onDrain);
    if (socket) stopReading(socket, this.#onClientData);
  }

  #letGoOfBackend(): Duplex | undefined {
    const backend = this.#backend;
    this.#leaveEndpoint?.();
    this.#backend = this.#leaveEndpoint = undefined;
    if (backend) stopReading(backend, this.#onBackendData);
    return backend?.off('end', this.#onBackendEnd).off('close', this.#onBackendClose);
  }

  #dropBackend(): void {
    this.#letGoOfBackend()?.destroy();
  }

  readonly #stop = (): void => {
    this.#log?.close('the tunnel ended before both sides had spoken');
    this.#letGoOfClient();
    this.#dropBackend();
  };
}
