import type { Socket } from 'node:net';
import { codeOf } from '../base/errors.js';

/** Stands in for an unasked 100 on its way through undici. Nobody uses this code. */
export const DISGUISED_CONTINUE = 199;

type Written = (error?: Error | null) => void;

function unlessPeerLeft(written: Written): Written {
  return (error) => {
    const code = error ? codeOf(error) : '';
    if (code !== 'EPIPE' && code !== 'ECONNRESET') written(error);
  };
}

/**
 * A backend that refuses an upload answers and closes, and the next write fails. Node would then destroy the
 * socket with the answer unread. This lets such a write hang instead: reading goes on, and meets the answer
 * and then the end of the connection. Returns the function that undoes it.
 */
export function readPastWriteErrors(socket: Socket): () => void {
  const { _write: write, _writev: writev } = socket;
  socket._write = (chunk, encoding, written) => write.call(socket, chunk, encoding, unlessPeerLeft(written));
  socket._writev = (chunks, written) => writev?.call(socket, chunks, unlessPeerLeft(written));
  return () => {
    socket._write = write;
    socket._writev = writev;
  };
}

interface Parser {
  onHeadersComplete(status: number, upgrade: boolean, keepAlive: boolean): number;
}

/**
 * undici ends the connection on a 100 that it did not ask for, which RFC 9110 §15.2 obliges a client to accept.
 * It has no option for this, so the status is changed on its way into this one socket's parser.
 */
export function tolerateContinue(socket: Socket): void {
  const key = Object.getOwnPropertySymbols(socket).find((symbol) => symbol.description === 'parser');
  const parser = key && (socket as unknown as Record<symbol, Parser | undefined>)[key];
  const original = parser?.onHeadersComplete;
  if (!parser || !original) return;
  parser.onHeadersComplete = (status, upgrade, keepAlive) =>
    original.call(parser, status === 100 ? DISGUISED_CONTINUE : status, upgrade, keepAlive);
}
