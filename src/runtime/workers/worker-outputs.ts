// What a worker tells the primary.
import { ignoreError } from '../../base/errors.js';
import type { BoundedLogger, Logger } from '../../model/logger.js';
import type { RequestSummary } from '../../model/request-record.js';
import { LINES_DROPPED, LogBacklog } from '../log-backlog.js';
import type { TrafficOutputs } from '../traffic-core.js';
import type { FromWorker, PrimaryCalls } from './worker-protocol.js';

/** An estimate of a log line's names and numbers, whose exact length only writing it as JSON would tell. */
const CHARS_BESIDE_TEXT = 250;

const backlog = new LogBacklog((dropped) => logger.warn({ dropped, worker: process.pid }, LINES_DROPPED));

export function send(message: FromWorker): void {
  process.send?.(message, ignoreError);
}

/** Node would queue messages without end for a primary that does not read them. */
function sendUnlessBehind(message: FromWorker, values: unknown[]): void {
  let chars = CHARS_BESIDE_TEXT;
  for (const value of values) if (typeof value === 'string') chars += value.length;
  if (backlog.admit(chars)) process.send?.(message, (error: Error | null) => backlog.settle(chars, error ? 1 : 0));
}

/** A program's listener that is too slow must not cost the log its lines. */
const requestBacklog = new LogBacklog((dropped) =>
  logger.warn({ dropped, worker: process.pid }, '"request" events were dropped, because the program did not take them'),
);

export function sendRequest(request: RequestSummary): void {
  const chars = CHARS_BESIDE_TEXT * (1 + request.attempts.length) + request.path.length + (request.error?.length ?? 0);
  const message: FromWorker = { kind: 'request', request };
  if (requestBacklog.admit(chars))
    process.send?.(message, (error: Error | null) => requestBacklog.settle(chars, error ? 1 : 0));
}

function forward(level: keyof Logger): Logger['info'] {
  return (given, message) => {
    // JSON would make an empty object of an error.
    const { err } = given as { err?: Error };
    const fields = err ? { ...given, err: { message: err.message, stack: err.stack } } : given;
    sendUnlessBehind({ kind: 'log', level, message, fields }, [message, err?.stack, ...Object.values(given)]);
  };
}

const logger: BoundedLogger = {
  info: forward('info'),
  warn: forward('warn'),
  error: forward('error'),
  droppedLines: () => backlog.dropped,
};

/** `callPrimary` needs no timeout, since a worker ends with the primary. */
export function workerOutputs(
  callPrimary: (name: keyof PrimaryCalls, argument: never) => Promise<unknown>,
): TrafficOutputs {
  const remote = (name: keyof PrimaryCalls) => (argument?: unknown) =>
    callPrimary(name, argument as never) as Promise<never>;
  return {
    signIn: {
      verify: remote('verify'),
      begin: remote('begin'),
      finish: remote('finish'),
      providerSignOutUrl: remote('providerSignOutUrl'),
      start: remote('start'),
      open: remote('open'),
      end: remote('end'),
      giveTicket: remote('giveTicket'),
      redeemTicket: remote('redeemTicket'),
      keepLink: remote('keepLink'),
      findLink: remote('findLink'),
    },
    portStates: remote('portStates'),
    logger,
    report: (newEvent) => sendUnlessBehind({ kind: 'event', newEvent }, [newEvent.message]),
    onPassOver: (passOver) => send({ kind: 'passOver', passOver }),
    shareSpending: (spending) => send({ kind: 'spending', spending }),
  };
}
