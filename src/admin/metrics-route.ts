import type { FastifyInstance } from 'fastify';
import { ProcessMeter } from '../base/process-usage.js';
import { DURATION_BUCKETS } from '../model/traffic.js';
import type { AdminContext } from './admin-context.js';
import { sendLongReply } from './app.js';
import { FAMILIES, type Labels, type Sample, type Scrape } from './metrics.js';

/** https://prometheus.io/docs/instrumenting/exposition_formats/#text-based-format */
const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';
const BOUNDS = [...DURATION_BUCKETS, '+Inf'].map((bound) => `le="${bound}"`);

function escaped(value: string): string {
  return value.replace(/[\\"\n]/g, (mark) => (mark === '\n' ? '\\n' : `\\${mark}`));
}

function labelText(labels: Labels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}="${escaped(value)}"`)
    .join(',');
}

/** One line, or a histogram's cumulative buckets, sum and count. Those are read together, so they agree. */
function linesOf(name: string, [labels, value]: Sample): string {
  const text = labelText(labels);
  const braced = text && `{${text}}`;
  if (typeof value === 'number') return `${name}${braced} ${value}\n`;
  const bucket = `${name}_bucket{${text && `${text},`}`;
  let [lines, count] = ['', 0];
  for (const [i, inBucket] of value.buckets.entries()) {
    count += inBucket;
    lines += `${bucket}${BOUNDS[i]}} ${count}\n`;
  }
  return `${lines}${name}_sum${braced} ${value.sum}\n${name}_count${braced} ${count}\n`;
}

function* textOf(context: AdminContext, scrape: Scrape): Generator<string> {
  for (const [i, { name, type, help, samples }] of FAMILIES.entries()) {
    yield `${i > 0 ? '\n' : ''}# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for (const sample of samples(context, scrape)) yield linesOf(name, sample);
  }
}

/** `/metrics`. The format is written here, since the libraries for it build the whole text in one go. */
export function addMetricsRoute(app: FastifyInstance, context: AdminContext): void {
  const meter = new ProcessMeter();
  app.addHook('onClose', async () => meter.close());
  app.get('/metrics', async (_, reply) => {
    const report = await context.traffic();
    const [services, own, workers = []] = await Promise.all([
      report.readTallies(),
      meter.read(),
      report.readWorkerUsage?.(),
    ]);
    const scrape = { ...report, services, processes: [own, ...workers] };
    return sendLongReply(reply, context, CONTENT_TYPE, textOf(context, scrape));
  });
}
