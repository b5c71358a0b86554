// A worker process: it carries traffic, from a table that the primary's changes build.
import { ignoreError, messageOf } from '../../base/errors.js';
import type { Logger } from '../../model/logger.js';
import { Replica } from '../replica.js';
import { serveTraffic, type Traffic } from '../traffic.js';
import { type FromWorker, HELLO, type ToWorker, type WorkerCalls } from './worker-protocol.js';

function send(message: FromWorker): void {
  process.send?.(message, ignoreError);
}

function forward(level: keyof Logger): Logger['info'] {
  return (fields, message) => {
    // JSON would make an empty object of an error.
    const { err } = fields as { err?: Error };
    send({
      kind: 'log',
      level,
      message,
      fields: err ? { ...fields, err: { message: err.message, stack: err.stack } } : fields,
    });
  };
}

let traffic: Traffic;
const calls: WorkerCalls = {
  async start(config) {
    const logger = { info: forward('info'), warn: forward('warn'), error: forward('error') };
    traffic = await serveTraffic(config, new Replica(config), {
      logger,
      report: (newEvent) => send({ kind: 'event', newEvent }),
      onPassOver: (passOver) => send({ kind: 'passOver', passOver }),
    });
  },
  apply: (changes) => traffic.apply(changes),
  listen: () => traffic.listen(),
  report: () => traffic.report(),
  whenPodIdle: (podId) => traffic.whenPodIdle(podId),
  close: () => traffic.close(),
};

// A terminal signals the whole process group, and the primary alone decides what follows. If it dies, Node ends this too.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, ignoreError);

process.on('message', ({ id, call, argument }: ToWorker) => {
  calls[call](argument as never).then(
    (result) => send({ kind: 'answer', id, result }),
    (error) => send({ kind: 'answer', id, error: messageOf(error) }),
  );
});
send({ kind: 'answer', id: HELLO });
