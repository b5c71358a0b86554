import type { Socket } from 'node:net';
import type { LocalUsers } from '../access/local-users.js';
import { type HostPort, isLoopback } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import type { RequestHandler } from '../model/client.js';
import type { Report } from '../model/event.js';
import { Listener, type ListenerOptions } from '../server/listener.js';

/** Other users' connections have a limit of their own, so that they cannot use up the owner's. */
const MAX_REFUSED = 64;

/** A traffic listener that serves only the users whom `users` admits. */
export class OwnerListener extends Listener {
  readonly #users: LocalUsers;
  /** Answers every request with the refusal, over TLS and HTTP/2 too. It has no port of its own. */
  readonly #refusing: Listener;
  #screens = true;
  #closing = false;

  constructor(options: ListenerOptions, handler: RequestHandler, report: Report, users: LocalUsers) {
    super(options, handler, report);
    this.#users = users;
    const refuse: RequestHandler['handle'] = (client) => handler.refuse(client, users.refusal);
    this.#refusing = new Listener(
      { ...options, maxConnections: MAX_REFUSED },
      { handle: refuse, refuse, recordRefusal: (address, status) => handler.recordRefusal(address, status) },
      ignoreError,
    );
  }

  /** The name in `proxy --address` may lead beyond loopback, where clients are on other machines. */
  override async listen(address: Parameters<Listener['listen']>[0]): Promise<HostPort> {
    const bound = await super.listen(address);
    this.#screens = isLoopback(bound.host);
    return bound;
  }

  override useCertificate(cert: string, key: string): void {
    super.useCertificate(cert, key);
    this.#refusing.useCertificate(cert, key);
  }

  override accept(socket: Socket): void {
    if (this.#screens) void this.#screen(socket);
    else super.accept(socket);
  }

  override async close(timeoutMs: number): Promise<void> {
    this.#closing = true;
    await Promise.all([super.close(timeoutMs), this.#refusing.close(0)]);
  }

  async #screen(socket: Socket): Promise<void> {
    const isAdmitted = await this.#users.admits(socket.on('error', ignoreError));
    // A server that got it now would wait for events that have already been emitted.
    if (this.#closing || !socket.readable) socket.destroy();
    else if (isAdmitted) super.accept(socket);
    else this.#refusing.accept(socket);
  }
}
