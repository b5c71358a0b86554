import type { Server as HttpServer, IncomingMessage } from 'node:http';
import { Server } from 'node:net';
import type { Duplex } from 'node:stream';
import { escapeByte, quoted } from '../base/text.js';
import type { RunningGateway } from '../gateway.js';
import type { Mounted } from '../model/caller.js';
import { GatewayError } from '../model/errors.js';
import type { MountedTraffic } from '../runtime/mounted-traffic.js';
import type { Arrival } from '../server/mount.js';
import type { NodeResponse } from '../server/mounted-client.js';
import { hostOf, isSetByHost, type NodeRequest } from '../server/mounted-request.js';
import { closeIfPipelined, lastResponseOn, prepareUpgrade } from '../server/offered-upgrade.js';
import { VALID_BASE } from '../url/hostname.js';
import { splitQuery } from '../url/normalize.js';
import { Controls } from './controls.js';
import type { MountedGateway } from './types.js';

function notARoute(url: string, mountPath: string): GatewayError {
  const hint = `a service is at ${mountPath}/namespaces/NAMESPACE/services/NAME:PORT/proxy/`;
  return new GatewayError('NotFound', `nothing is at ${quoted(splitQuery(url)[0])}; ${hint}`);
}

function mountedAt(path: string, request: NodeRequest, own: unknown): Mounted {
  return { path, port: request.socket?.localPort, request: own, isSetByHost: (name) => isSetByHost(request, name) };
}

export class GatewayInApp extends Controls implements MountedGateway {
  readonly traffic: MountedTraffic;
  readonly mountPath: string;
  readonly upgrade: MountedGateway['upgrade'];

  constructor(gateway: RunningGateway, mountPath: string) {
    super(gateway);
    this.traffic = gateway.mounted as MountedTraffic;
    this.mountPath = mountPath;
    const upgrade = this.#upgrade.bind(this);
    // Node calls a listener with its server as `this`, which tells that from a call by the app's own listener.
    this.upgrade = function (this: unknown, request, socket, head) {
      return upgrade(this instanceof Server, request, socket, head);
    };
  }

  readonly handle = (request: NodeRequest, response: NodeResponse, next?: () => void): void => {
    const [url, path] = this.#locate(request);
    const arrival = this.arrivalOf(request, url, path, request);
    if (arrival) this.traffic.mount.handle(request, response, arrival);
    else if (next) next();
    else
      this.traffic.mount.handle(request, response, {
        url,
        mounted: mountedAt(path, request, request),
        problem: notARoute(url, path),
      });
  };

  /** Undefined if the request is not the gateway's. `own` is the framework's request object. */
  arrivalOf(request: NodeRequest, url: string, path: string, own: unknown): Arrival | undefined {
    const mounted = mountedAt(path, request, own);
    if (!this.traffic.claims({ url, mounted, host: hostOf(request) })) return undefined;
    // The client chooses part of a mount path that has a parameter, and that path goes into headers and pages.
    const isPlain = VALID_BASE.test(path);
    return {
      // Middleware may have decoded the URL, and an upgrade's request line is written from it.
      url: url.replace(/[^!-~]+/g, (text) => [...Buffer.from(text)].map(escapeByte).join('')),
      mounted,
      problem: isPlain ? undefined : new GatewayError('BadRequest', `${quoted(path)} cannot be a mount path`),
    };
  }

  /** The whole URL, and its mount path. Express moves the path of `app.use` from `url` to `baseUrl`. */
  #locate({ url = '', baseUrl = '' }: NodeRequest & { baseUrl?: string }): [string, string] {
    return [baseUrl + url, this.mountPath.startsWith(baseUrl) ? this.mountPath : baseUrl];
  }

  #upgrade(isListener: boolean, request: IncomingMessage, socket: Duplex, rest: Buffer): boolean {
    const arrival = this.arrivalOf(request, ...this.#locate(request), request);
    // A listener of the app's own goes on to serve the others.
    if (!arrival && !isListener) return false;
    const { server } = request.socket as { server?: HttpServer };
    if (server?.listenerCount('request')) {
      if (prepareUpgrade(server, request, { socket, rest }, arrival !== undefined))
        server.emit('request', request, lastResponseOn(socket, request));
    } else if (arrival && !closeIfPipelined(request, socket)) {
      this.traffic.mount.upgrade(request, socket, rest, arrival);
    }
    return arrival !== undefined;
  }
}
