import { pino } from 'pino';
import { printable } from '../base/text.js';
import type { GatewayEvent } from '../model/event-log.js';
import type { BoundedLogger, Logger } from '../model/logger.js';
import { LINES_DROPPED, LogBacklog } from './log-backlog.js';
import { LogWriter } from './log-writer.js';

const COLOURS: Record<string, number> = { info: 36, warn: 33, error: 31 };

export const SILENT: Logger = { info() {}, warn() {}, error() {} };

/** Leaves out the lines below `level`. */
export function atLevel(logger: Logger, level: keyof Logger): Logger {
  if (level === 'info') return logger;
  return {
    info: SILENT.info,
    warn: level === 'warn' ? (fields, message) => logger.warn(fields, message) : SILENT.warn,
    error: (fields, message) => logger.error(fields, message),
  };
}

/** https://no-color.org */
function wantsColour(stream: { isTTY?: boolean }): boolean {
  return Boolean(stream.isTTY) && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
}

function readable(line: string, colour: boolean): string {
  const { time, level, msg, err, reason, object, ...fields } = JSON.parse(line);
  const label = level.toUpperCase().padEnd(5);
  const details = Object.entries(fields).map(
    ([name, value]) => `${name}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
  );
  const text = printable([reason, object && `${object}:`, msg, ...details].filter(Boolean).join(' '));
  const stack = err?.stack ? `${err.stack.split('\n').map(printable).join('\n')}\n` : '';
  return `${new Date(time).toTimeString().slice(0, 8)} ${colour ? `\x1b[${COLOURS[level]}m${label}\x1b[0m` : label} ${text}\n${stack}`;
}

export interface StderrLogger extends BoundedLogger {
  /** Resolves when every line is written, or the reader has stopped. */
  flush(): Promise<void>;
}

function createStderrLogger(): StderrLogger {
  const { stderr } = process;
  const backlog = new LogBacklog((dropped) => lines.warn({ dropped }, LINES_DROPPED));
  const writer = new LogWriter(backlog);
  const lines = pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => writer.write(stderr.isTTY ? readable(line, wantsColour(stderr)) : line) },
  );
  return {
    info: (fields, message) => lines.info(fields, message),
    warn: (fields, message) => lines.warn(fields, message),
    error: (fields, message) => lines.error(fields, message),
    droppedLines: () => backlog.dropped,
    flush: () => writer.flush(),
  };
}

let shared: StderrLogger | undefined;

/** JSON lines on stderr, or readable text if that is a terminal. All gateways in a process share it. */
export function stderrLogger(): StderrLogger {
  shared ??= createStderrLogger();
  return shared;
}

/** An event that keeps repeating is logged its first ten times, and then each time its count doubles. */
export function logEvent(logger: Logger, { type, reason, message, involvedObject, count }: GatewayEvent): void {
  if (count > 10 && (count & (count - 1)) !== 0) return;
  const { kind, namespace, name } = involvedObject;
  const object = kind === 'Gateway' ? undefined : `${kind.toLowerCase()}/${namespace}/${name}`;
  logger[type === 'Warning' ? 'warn' : 'info']({ reason, object, ...(count > 1 && { count }) }, message);
}
