import type { FastifyReply } from 'fastify';
import type { ProbeReport } from './probe-endpoint.js';

export function sendProbeReport(reply: FastifyReply, report: ProbeReport): FastifyReply {
  return reply
    .code(report.result === 'failure' ? 503 : 200)
    .header('Cache-Control', 'no-store')
    .send(report);
}
