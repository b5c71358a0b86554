import { Readable } from 'node:stream';
import Fastify, {
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  type FastifyServerOptions,
} from 'fastify';
import { noSuchRoute, OPEN_ROUTES } from '../api/common-routes.js';
import { bodyTooLarge, MAX_BODY_BYTES } from '../api/request-body.js';
import { chunksInSlices } from '../base/long-lists.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { renderError } from '../render/error.js';
import type { AdminContext } from './admin-context.js';

const HINT = 'this is the admin listener, with /, /metrics and /api/v1/{services,pods,events,requests}';
/** Admin requests are small, so unlike on the traffic listener a whole request can be given a time limit. */
const REQUEST_TIMEOUT_MS = 30_000;
/** A reader that takes nothing for this long loses its connection. */
const STALLED_MS = 30_000;

export function send(reply: FastifyReply, { status, headers, body = '' }: OwnReply): FastifyReply {
  for (let i = 0; i < headers.length; i += 2) reply.header(headers[i] as string, headers[i + 1]);
  // As bytes, because Fastify would add a charset to the type of a string.
  return reply.code(status).send(Buffer.from(body));
}

/**
 * Sends a body that grows with the number of services. It is made in slices, between which traffic goes on, and only
 * as fast as it is read, so a slow reader holds a few chunks and not the whole.
 */
export function sendLongReply(
  reply: FastifyReply,
  { logger }: AdminContext,
  type: string,
  pieces: Iterable<string> | AsyncIterable<string>,
): FastifyReply {
  const body = Readable.from(chunksInSlices(pieces), { objectMode: false });
  // Once the head has gone out, Fastify only cuts the connection.
  body.on('error', (err) => reply.raw.headersSent && logger.error({ err }, 'a request failed inside the gateway'));
  reply.raw.setTimeout(STALLED_MS, () => reply.raw.destroy());
  return reply.type(type).send(body);
}

function asGatewayError(error: FastifyError, request: FastifyRequest, logger: Logger): GatewayError {
  if (error instanceof GatewayError) return error;
  const { statusCode = 500, message } = error;
  if (statusCode === 413) return bodyTooLarge(request.routeOptions.bodyLimit);
  if (statusCode < 500) return new GatewayError('BadRequest', message);
  const hasClientLeft = error.code === 'ERR_STREAM_PREMATURE_CLOSE';
  if (!hasClientLeft) logger.error({ err: error }, 'a request failed inside the gateway');
  return new GatewayError('InternalError', `the gateway failed: ${message}`);
}

/** Fastify, with the health routes and the gateway's own form of errors. Bodies reach routes as text. */
export function createApp({ logger, table, secure }: AdminContext): FastifyInstance {
  const sendError = (reply: FastifyReply, error: GatewayError): FastifyReply =>
    send(reply, renderError(error, reply.request));
  const notFound = ({ method, url }: FastifyRequest, reply: FastifyReply): FastifyReply =>
    sendError(reply, noSuchRoute(method, url, HINT));
  const options: FastifyServerOptions = {
    forceCloseConnections: true,
    requestTimeout: REQUEST_TIMEOUT_MS,
    ...(secure && { https: { handshakeTimeout: REQUEST_TIMEOUT_MS } }),
    bodyLimit: MAX_BODY_BYTES,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 400 },
    frameworkErrors: (_, request, reply) => notFound(request, reply as FastifyReply),
  };
  // No route has a schema. Fastify's own compilers for them would add a hundred modules to every start.
  const noCompiler = (): never => undefined as never;
  const compilersFactory = { buildValidator: noCompiler, buildSerializer: noCompiler };
  const app = Fastify({ ...options, schemaController: { compilersFactory } });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, (_, body, done) => done(null, body));
  app.setErrorHandler((error: FastifyError, request, reply) =>
    sendError(reply, asGatewayError(error, request, logger)),
  );
  app.setNotFoundHandler(notFound);
  for (const [path, answer] of OPEN_ROUTES) app.get(path, (_, reply) => send(reply, answer(table.phase)));
  return app;
}
