// The public types. They import only Node's types, so that a user's compiler needs no other package.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2';
import type { Duplex } from 'node:stream';
import type { ServiceLinks } from '../api/links.js';
import type { Forward } from '../config/forward-options.js';
import type { FlagOptions, ListenerOptionName } from '../config/options.js';
import type { Authorize } from '../model/authorize.js';
import type { GatewayEvent } from '../model/event-log.js';
import type { Addresses } from '../model/inputs.js';
import type { Logger } from '../model/logger.js';
import type { RequestSummary } from '../model/request-record.js';

export interface CommonOptions<Request> extends Omit<FlagOptions, ListenerOptionName> {
  /**
   * Services without a manifest, by `[NS/]NAME[:PORTNAME]`.
   * @example { web: 3000, 'shop/api:rpc': ['grpc://10.0.0.1:50051', 'grpc://10.0.0.2:50051'] }
   */
  services?: Readonly<Record<string, Addresses>> | undefined;
  /**
   * Ports on loopback that lead to pods, of any namespace and context. A `Forwarding` event names each address.
   * @example [{ target: 'svc/redis', context: 'staging', ports: ['16379:6379'] }]
   */
  forwards?: readonly Forward[] | undefined;
  /** Decides about each request and upgrade for a service or pod, after any sign-in and RBAC of the gateway's own. */
  authorize?: Authorize<Request> | undefined;
  /** Takes the place of the log on stderr. `false` logs nothing. */
  logger?: Logger | false | undefined;
  /** Takes the place of the system's resolver. It rejects with the code `ENOTFOUND` if there is no such name. */
  lookup?: ((name: string) => Promise<string[]>) | undefined;
}

/** The options of `startGateway`. */
export interface GatewayOptions extends CommonOptions<undefined>, Pick<FlagOptions, ListenerOptionName> {}

/** The options of `createGateway`. */
export interface MountOptions<Request = IncomingMessage> extends CommonOptions<Request> {
  /** What comes before `/namespaces/…` in the server's URLs, such as `'/gateway'`. */
  mountPath?: string | undefined;
}

/** A Kubernetes object as plain data, a `List` of them, or an array. */
export type KubernetesObjects = object | readonly object[];

/** What both kinds of gateway can do. */
export interface GatewayControls {
  /** Undefined if the admin listener is off. */
  readonly adminUrl: string | undefined;
  /** Resolves when its sources have been read and the first probes have run, or when it is closed before that. */
  readonly ready: Promise<void>;
  /** The services of this moment, with the URLs that reach them. */
  services(): ServiceLinks[];
  /** The stored events, oldest first. */
  events(): GatewayEvent[];
  /** Hears each event from now on, and each repeat of one. */
  on(name: 'event', listener: (event: GatewayEvent) => void): this;
  /** Hears each request when it has ended, as the inspector lists it: without its query, headers and bodies. */
  on(name: 'request', listener: (request: RequestSummary) => void): this;
  off(name: 'event', listener: (event: GatewayEvent) => void): this;
  off(name: 'request', listener: (request: RequestSummary) => void): this;
  /**
   * Adds objects, or replaces earlier ones of the same kind and name. They are trusted as files are.
   * It resolves once new requests see them.
   * @throws {ConfigError} with every problem, and then nothing has changed.
   */
  apply(objects: KubernetesObjects): Promise<void>;
  /** Takes back what `apply` has added, by kind, namespace and name. Its pods are drained. */
  remove(objects: KubernetesObjects): Promise<void>;
  /**
   * Takes the pod `[NS/]NAME` out of its services, and runs its `preStop`. Unless `wait` is false, it resolves when
   * that has ended and the pod has no work, or its grace period is over.
   * @throws {GatewayError} a 404 if there is no such pod.
   */
  drain(pod: string, options?: { wait?: boolean }): Promise<void>;
  /** Lets a drained pod start over, from `postStart`. */
  resume(pod: string): Promise<void>;
  /**
   * Reads the files again. Rejects if a manifest, token file or certificate is wrong. The last good state is then kept,
   * but for the tokens, keys and rights that were removed.
   */
  reload(): Promise<void>;
  /** Waits out `shutdownDelay`, and lets requests and tunnels finish within `shutdownTimeout`. It may be called again. */
  close(): Promise<void>;
}

/** A gateway with a port of its own. */
export interface Gateway extends GatewayControls {
  /** The traffic listener, such as `http://127.0.0.1:8080`. */
  readonly url: string;
}

/** A gateway inside another server. Both functions may be passed on without their object. */
export interface MountedGateway extends GatewayControls {
  /** Answers a request for a service or pod. Any other goes to `next`, or without that gets a 404. */
  readonly handle: (
    request: IncomingMessage | Http2ServerRequest,
    response: ServerResponse | Http2ServerResponse,
    next?: () => void,
  ) => void;
  /**
   * Returns whether an upgrade is for a service or pod, and leads those through the server's middleware to `handle`.
   * As the server's only `upgrade` listener, it gives the request handler all others too.
   */
  readonly upgrade: (request: IncomingMessage, socket: Duplex, head: Buffer) => boolean;
}
