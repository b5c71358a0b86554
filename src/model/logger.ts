/** What the gateway logs to. A pino logger fits, and so does `console`. */
export interface Logger {
  info(fields: object, message: string): void;
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}

/** The gateway's own loggers, which drop lines and do not wait for a reader. */
export interface BoundedLogger extends Logger {
  /** Since the process started. */
  droppedLines(): number;
}

/** 0 for the logger of an embedding program, which sees to its own backlog. */
export function droppedLinesOf(logger: Logger | BoundedLogger): number {
  return 'droppedLines' in logger ? logger.droppedLines() : 0;
}
