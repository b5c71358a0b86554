import type { IncomingMessage } from 'node:http';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { inject } from 'light-my-request';
import type { OwnReply } from '../model/client.js';
import type { RequestContext } from '../proxy/context.js';
import { endToEnd } from '../wire/hop-by-hop.js';
import { bodyTooLarge, MAX_BODY_BYTES } from './app.js';

/** What a route knows of the request that it answers. */
export interface FastifyCall {
  context: RequestContext;
  /** Aborts when the request ends. */
  signal: AbortSignal;
}

const calls = new WeakMap<IncomingMessage, FastifyCall>();

export function callOf({ raw }: FastifyRequest): FastifyCall {
  return calls.get(raw) as FastifyCall;
}

/** Resolves to undefined if the request ends first. The stream is left open, so that the client can still be answered. */
export function readBody({ context, signal }: FastifyCall): Promise<Buffer | undefined> {
  const { client } = context;
  const { body } = client;
  return new Promise((resolve, reject) => {
    if (Number(client.length) > MAX_BODY_BYTES) throw bodyTooLarge();
    if (body === undefined || Buffer.isBuffer(body)) return resolve(body);
    const chunks: Buffer[] = [];
    let bytes = 0;
    const onData = (chunk: Buffer): void => {
      bytes += chunk.length;
      context.touch();
      if (bytes > MAX_BODY_BYTES) reject(bodyTooLarge());
      else chunks.push(chunk);
    };
    body.on('data', onData).on('end', () => resolve(Buffer.concat(chunks)));
    body.resume();
    signal.addEventListener('abort', () => resolve(undefined));
    client.inviteBody();
  });
}

/**
 * Has `app` answer a request as if it were for `url`. Fastify is called in memory and not given the connection, so it
 * works behind every protocol, and its reply leaves through the request's context like any other.
 */
export async function callFastify(
  app: FastifyInstance,
  url: string,
  context: RequestContext,
): Promise<OwnReply | undefined> {
  const task = new AbortController();
  const visit = { context, signal: task.signal };
  const method = context.client.method;
  context.task = task;
  // Only the routes for POST look at a body, and they take it as text whatever its type.
  const payload = method === 'POST' ? await readBody(visit) : undefined;
  if (context.ended) return undefined;
  const headers = payload ? { 'content-type': 'application/octet-stream' } : {};
  const reply = await inject(
    (request, response) => {
      calls.set(request, visit);
      // Set here, since `inject` would put the method in capitals, resolve dots and read a leading `//` as a host.
      Object.assign(request, { method, url });
      app.routing(request, response);
    },
    { url: '/', headers, payload, validate: false },
  );
  const fields = Object.entries(reply.headers).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => [name, `${value}`]),
  );
  return { status: reply.statusCode, headers: endToEnd(fields), body: reply.rawPayload };
}
