import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { WebSocketServer } from 'ws';
import { ignoreError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import type { EventLog } from '../model/event-log.js';

const ws = lazy<typeof import('ws')>('ws');

/** A watcher that lets this much pile up is dropped. It can connect again and list what it missed. */
const MAX_BUFFERED_BYTES = 1 << 20;

/** Sends each new or repeated event to every watcher, as one JSON message. */
export class EventStream {
  #server: WebSocketServer | undefined;

  constructor(events: EventLog) {
    events.subscribe((event) => {
      for (const watcher of this.#server?.clients ?? []) {
        if (watcher.bufferedAmount > MAX_BUFFERED_BYTES) watcher.terminate();
        else watcher.send(JSON.stringify(event));
      }
    });
  }

  accept(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    this.#server ??= new (ws().WebSocketServer)({ noServer: true, maxPayload: 1024 });
    this.#server.handleUpgrade(request, socket, head, (watcher) => watcher.on('error', ignoreError));
  }

  close(): void {
    for (const watcher of this.#server?.clients ?? []) watcher.terminate();
  }
}
