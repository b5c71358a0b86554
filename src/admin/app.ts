import Fastify, {
  type FastifyError,
  type FastifyInstance,
  type FastifyReply,
  type FastifyRequest,
  type FastifyServerOptions,
} from 'fastify';
import { quoted } from '../base/text.js';
import { formatBytes } from '../base/units.js';
import type { Caller } from '../model/caller.js';
import type { Phase } from '../model/change.js';
import { GatewayError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import { type PageExtras, renderError } from '../render/error.js';
import type { Rendering } from '../render/html.js';
import { splitQuery } from '../url/normalize.js';
import { VERSION } from './version.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** The request as it came, where Fastify was shown another URL. */
    readonly visit?: Caller;
  }
}

export const MAX_BODY_BYTES = 64 * 1024;

export function bodyTooLarge(): GatewayError {
  return new GatewayError('RequestEntityTooLarge', `the body is larger than ${formatBytes(MAX_BODY_BYTES)}`);
}

const NOT_READY: Record<Exclude<Phase, 'ready'>, string> = {
  syncing: 'the gateway is still reading its sources',
  probing: 'the first round of probes is under way',
  restarting: 'no worker is alive, and new ones are being started',
  stopping: 'the gateway is stopping',
};

export interface AppOptions {
  logger: Logger;
  phase(): Phase;
  /** What a 404 tells the caller to try. */
  hint: string;
  /** What error pages link to. */
  indexUrlOf?(request: FastifyRequest): string | undefined;
}

export function send(reply: FastifyReply, { headers, body }: Rendering): FastifyReply {
  for (let i = 0; i < headers.length; i += 2) reply.header(headers[i] as string, headers[i + 1]);
  // As bytes, because Fastify would add a charset to the type of a string.
  return reply.send(Buffer.from(body));
}

export function noSuchRoute(method: string, url: string, hint: string): GatewayError {
  const request = `${method} ${quoted(splitQuery(url)[0])}`;
  return new GatewayError('NotFound', `the server could not find the requested resource: ${request}; ${hint}`);
}

function asGatewayError(error: FastifyError, logger: Logger): GatewayError {
  if (error instanceof GatewayError) return error;
  const { statusCode = 500, message } = error;
  if (statusCode === 413) return bodyTooLarge();
  if (statusCode < 500) return new GatewayError('BadRequest', message);
  const hasClientLeft = error.code === 'ERR_STREAM_PREMATURE_CLOSE';
  if (!hasClientLeft) logger.error({ err: error }, 'a request failed inside the gateway');
  return new GatewayError('InternalError', `the gateway failed: ${message}`);
}

/** What both listeners have: the health routes, `/version`, and `Status` errors. Bodies reach routes as text. */
export function createApp(
  { logger, phase, hint, indexUrlOf }: AppOptions,
  server: FastifyServerOptions = {},
): FastifyInstance {
  const sendError = (reply: FastifyReply, error: GatewayError): FastifyReply => {
    const { request } = reply;
    const extras = (): PageExtras => ({ indexUrl: indexUrlOf?.(request) });
    return send(reply.code(error.code), renderError(error, request.visit ?? request, extras));
  };
  const app = Fastify({
    ...server,
    bodyLimit: MAX_BODY_BYTES,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 400 },
    frameworkErrors: (_, request, reply) =>
      sendError(reply as FastifyReply, noSuchRoute(request.method, request.url, hint)),
  });
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'string' }, (_, body, done) => done(null, body));
  app.setErrorHandler((error: FastifyError, _, reply) => sendError(reply, asGatewayError(error, logger)));
  app.setNotFoundHandler((request, reply) => sendError(reply, noSuchRoute(request.method, request.url, hint)));

  for (const path of ['/healthz', '/livez']) app.get(path, () => 'ok');
  app.get('/readyz', () => {
    const now = phase();
    if (now !== 'ready') throw new GatewayError('ServiceUnavailable', `not ready: ${NOT_READY[now]}`);
    return 'ok';
  });
  const [major, minor] = VERSION.split('.');
  const platform = `${process.platform}/${process.arch}`;
  app.get('/version', () => ({
    name: 'slashgate',
    version: VERSION,
    major,
    minor,
    gitVersion: `v${VERSION}`,
    nodeVersion: process.version,
    // Kubernetes' official clients refuse a version without these.
    gitCommit: '',
    gitTreeState: '',
    buildDate: '',
    goVersion: '',
    compiler: 'tsc',
    platform,
  }));
  return app;
}
