import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codeOf, ignoreError } from '../base/errors.js';
import { CUT_SHORT } from '../model/cluster-link.js';
import { afterWriting } from '../wire/read-buffers.js';

/** Nothing says that a pod has accepted, short of its first byte. Until then, this much of the client's is kept. */
const MAX_KEPT_BYTES = 1024 * 1024;

/** Ends the connection so that the client cannot take what it has for the whole. */
export function resetClient(client: Socket): void {
  if (client.destroyed || client.writableEnded) client.destroy();
  else client.resetAndDestroy();
}

/** Carries a client's connection over a tunnel, and over the next if the pod refuses it. */
export class Relay {
  /** All that the client has sent. Undefined once that is too much, or the pod has answered. */
  #kept: Buffer[] | undefined = [];
  #keptBytes = 0;

  constructor(readonly client: Socket) {
    client.on('error', ignoreError).pause().on('data', this.#keep);
  }

  /**
   * Resolves when the connection is over. If the pod refused it and it can go over another tunnel, it resolves to that
   * refusal. It rejects if the tunnel broke, and leaves the client open.
   */
  over(tunnel: Duplex, onAnswer: () => void): Promise<Error | undefined> {
    const { client } = this;
    return new Promise((resolve, reject) => {
      const onClientClose = (): void => {
        resolve(undefined);
        tunnel.destroy();
      };
      const onDrain = (): void => void tunnel.resume();
      const onBreak = (error: Error): void => {
        client.off('close', onClientClose).off('drain', onDrain).unpipe(tunnel).pause();
        if (codeOf(error) === 'ECONNREFUSED' && this.#kept) resolve(error);
        // Most such clients have closed altogether, so this is nothing to report.
        else if (codeOf(error) === CUT_SHORT) client.write('', () => resolve(void resetClient(client)));
        else reject(error);
      };
      tunnel.on('error', onBreak);
      if (client.destroyed) return onClientClose();
      client.on('close', onClientClose);
      tunnel.once('data', () => {
        this.#stopKeeping();
        onAnswer();
      });
      tunnel.on('end', () => {
        // The runtime has closed both directions, so the pod would get nothing more from the client.
        tunnel.off('error', onBreak).on('error', ignoreError);
        client.destroySoon();
      });
      tunnel.on('data', (chunk: Buffer) => client.write(chunk, afterWriting(chunk)) || tunnel.pause());
      client.on('drain', onDrain);
      for (const chunk of this.#kept ?? []) tunnel.write(chunk);
      client.pipe(tunnel);
    });
  }

  readonly #keep = (chunk: Buffer): void => {
    this.#keptBytes += chunk.length;
    if (this.#keptBytes > MAX_KEPT_BYTES) this.#stopKeeping();
    else this.#kept?.push(chunk);
  };

  #stopKeeping(): void {
    this.#kept = undefined;
    this.client.off('data', this.#keep);
  }
}
