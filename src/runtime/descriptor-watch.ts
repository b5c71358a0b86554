import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { isOutOfDescriptors } from '../base/errors.js';
import { notice, type Report, THE_GATEWAY, warning } from '../model/event.js';

const CHECK_MS = 250;

/**
 * Reports when the process runs out of file descriptors, and when it has some again. It has to poll, because
 * Node then drops new connections with no event. Returns the function that stops it.
 */
export function watchDescriptors(report: Report): () => void {
  let exhausted = false;
  const timer = setInterval(() => {
    try {
      closeSync(openSync(devNull, 'r'));
      if (exhausted) report(notice(THE_GATEWAY, 'FileDescriptorsFree', 'File descriptors are available again'));
      exhausted = false;
    } catch (error) {
      if (exhausted || !isOutOfDescriptors(error)) return;
      exhausted = true;
      const message =
        'Out of file descriptors (EMFILE), so new connections fail; raise the limit (ulimit -n) or lower --max-connections';
      report(warning(THE_GATEWAY, 'OutOfFileDescriptors', message));
    }
  }, CHECK_MS).unref();
  return () => clearInterval(timer);
}
