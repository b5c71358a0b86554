import { STATUS_CODES } from 'node:http';
import type { Caller } from '../model/caller.js';
import type { OwnReply } from '../model/client.js';
import type { GatewayError } from '../model/errors.js';
import { grpcErrorHeaders, isGrpcCall } from './grpc-error.js';
import { html, type Markup, page, type Rendering, wantsHtml } from './html.js';

/** What a page has beside the error. */
export interface PageExtras {
  /** Says who the user is. */
  who?: Markup;
  indexUrl?: string | undefined;
}

function errorPage({ code, message }: GatewayError, { who, indexUrl }: PageExtras = {}): Rendering {
  const title = `${code} ${STATUS_CODES[code]}`;
  return page(
    title,
    html`${who}<h1>${title}</h1><p>${message}</p>${indexUrl && html`<p><a href="${indexUrl}">All services</a></p>`}<p class="muted">This error comes from the slashgate gateway, not from the service.</p>`,
  );
}

/** The gateway's own errors, on both listeners: a Kubernetes `Status`, a page for a browser, or a gRPC status. */
export function renderError(
  error: GatewayError,
  caller: Pick<Caller, 'method' | 'url' | 'headers'>,
  extras?: () => PageExtras,
): Rendering & OwnReply {
  if (isGrpcCall(caller)) return { status: 200, headers: grpcErrorHeaders(error), body: '' };
  const { headers, body } = wantsHtml(caller)
    ? errorPage(error, extras?.())
    : { headers: ['Content-Type', 'application/json'], body: `${JSON.stringify(error.toStatus())}\n` };
  headers.push('Cache-Control', 'no-store', 'X-Content-Type-Options', 'nosniff');
  if (error.code === 401) headers.push('WWW-Authenticate', 'Bearer realm="slashgate"');
  if (error.code === 405) headers.push('Allow', error.allowedMethods);
  if (error.code === 429) headers.push('Retry-After', `${error.retryAfterSeconds}`);
  if (error.code === 429 && caller.headers.origin) headers.push('Access-Control-Expose-Headers', 'Retry-After');
  return { status: error.code, headers, body };
}
