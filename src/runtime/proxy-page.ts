// Serves the status page on the port of `slashgate proxy`, whose origin holds the user's cluster credentials.
import { buffer } from 'node:stream/consumers';
import type { FastifyInstance, InjectOptions, LightMyRequestResponse } from 'fastify';
import { isSameOrigin } from '../access/other-origins.js';
import type { AdminContext } from '../admin/admin-context.js';
import { MAX_EDITS_BYTES, readBody } from '../api/request-body.js';
import { hostnameOf, isLoopback } from '../base/address.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import { answerAtLength } from '../own-pages/long-answer.js';
import type { ProxyContext, RequestContext } from '../proxy/context.js';
import { wantsHtml } from '../render/html.js';

/** No API server has a path that begins with a dot. */
const PREFIX = '/.slashgate';
const OWN_ROUTE = /^\/\.slashgate\/(?:page|api)\//;
const PASSED_HEADERS = ['content-type', 'content-security-policy', 'content-disposition'];

export interface ProxyPageOptions {
  admin(): AdminContext;
  /** Whether only this machine can connect. */
  isLocal(): boolean;
}

/** A HAR file may be far larger than what the inspector keeps, so it is made only as fast as it is read. */
async function passOn(reply: LightMyRequestResponse, context: RequestContext): Promise<OwnReply | undefined> {
  const passed = PASSED_HEADERS.flatMap((name) => (reply.headers[name] ? [name, `${reply.headers[name]}`] : []));
  const headers = [...passed, 'Cache-Control', 'no-store', 'X-Content-Type-Options', 'nosniff', 'Vary', 'Accept'];
  return reply.statusCode === 200
    ? answerAtLength(context, headers, reply.stream().setEncoding('utf8'))
    : { status: reply.statusCode, headers, body: await buffer(reply.stream()) };
}

/** Returns the function that answers a browser's `/` and the page's own routes, and gives undefined for all else. */
export function proxyPage({
  admin,
  isLocal,
}: ProxyPageOptions): (context: RequestContext) => Promise<OwnReply | undefined> | undefined {
  /** By `isGuest`. They are made on first use, so that the start does not wait for Fastify. */
  const apps = new Map<boolean, FastifyInstance>();

  async function answer(context: RequestContext, url: string): Promise<OwnReply | undefined> {
    const { client, origin } = context as ProxyContext;
    // The filters check this too, but can be turned off. The document holds no data, so any link may lead to it.
    if (url !== '/' && !isSameOrigin(client, origin))
      throw new GatewayError('Forbidden', "a page of another origin may not use the status page's routes");
    context.isStatusPageRead = url !== '/' && client.method === 'GET';
    // Any other name may be a site's own, pointed at this machine.
    const isGuest = !isLocal() || !isLoopback(hostnameOf(client.host)) || admin().gate.locked;
    const payload = await readBody(context, MAX_EDITS_BYTES);
    const { proxyPageApp } = await import('../admin/proxy-app.js');
    if (context.ended) return undefined;
    const app = apps.get(isGuest) ?? proxyPageApp(admin(), isGuest);
    apps.set(isGuest, app);
    const task = new AbortController();
    context.task = task;
    const request = {
      method: client.method,
      url,
      headers: { host: client.host, ...(payload.length > 0 && { 'content-type': 'application/json' }) },
      remoteAddress: client.address,
      payload,
      payloadAsStream: true,
      signal: task.signal,
      validate: false,
    };
    try {
      return await passOn(await app.inject(request as InjectOptions), context);
    } catch (error) {
      if (context.ended) return undefined;
      throw error;
    }
  }

  return (context) => {
    const { client, url } = context;
    if (OWN_ROUTE.test(url)) return answer(context, url.slice(PREFIX.length));
    return client.method === 'GET' && /^\/(?:\?|$)/.test(url) && wantsHtml(client) ? answer(context, '/') : undefined;
  };
}
