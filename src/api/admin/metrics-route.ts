import type { FastifyInstance } from 'fastify';
import type { Metric } from 'prom-client';
import { lazy } from '../../base/lazy.js';
import type { AdminContext } from './admin-context.js';
import { FAMILIES, linesOf } from './metrics.js';

const promClient = lazy<typeof import('prom-client')>('prom-client');

/** `/metrics`. prom-client writes the format and escapes the labels; the numbers are the gateway's own. */
export function addMetricsRoute(app: FastifyInstance, context: AdminContext): void {
  app.get('/metrics', async (_, reply) => {
    const traffic = await context.traffic();
    const registry = new (promClient().Registry)();
    for (const { name, type, help, samples } of FAMILIES) {
      const values = samples(context, traffic).flatMap((sample) => linesOf(name, sample));
      registry.registerMetric({ name, get: async () => ({ name, type, help, values }) } as unknown as Metric);
    }
    return reply.type(registry.contentType).send(await registry.metrics());
  });
}
