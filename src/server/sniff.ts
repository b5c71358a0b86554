import type { Socket } from 'node:net';

/** How a client with prior knowledge of HTTP/2 begins: RFC 9113 §3.4. */
const PREFACE = Buffer.from('PRI * HTTP/2.0');

/** Reads just enough of a plain connection to tell its protocol, and puts it back. */
export function sniff(socket: Socket, timeoutMs: number, done: (found: 'http1' | 'http2' | 'silence') => void): void {
  let start: Buffer | undefined;
  const finish = (): void => {
    clearTimeout(timer);
    socket.off('data', onData).off('end', onEnd).off('close', finish);
  };
  const onEnd = (): void => void socket.destroy();
  const onData = (chunk: Buffer): void => {
    start = start ? Buffer.concat([start, chunk]) : chunk;
    const compared = Math.min(start.length, PREFACE.length);
    const matches = start.compare(PREFACE, 0, compared, 0, compared) === 0;
    if (matches && compared < PREFACE.length) return;
    finish();
    socket.pause().unshift(start);
    done(matches ? 'http2' : 'http1');
  };
  const timer = setTimeout(() => {
    finish();
    done('silence');
  }, timeoutMs);
  socket.on('data', onData).on('end', onEnd).on('close', finish);
}
