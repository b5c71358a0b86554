import { readdir } from 'node:fs/promises';
import { STATUS_CODES } from 'node:http';
import { join } from 'node:path';
import { unescape as percentDecoded } from 'node:querystring';
import type { Readable } from 'node:stream';
import send from '@fastify/send';
import { quoted } from '../base/text.js';
import type { OwnReply } from '../model/client.js';
import { GatewayError } from '../model/errors.js';
import type { RequestContext } from '../proxy/context.js';
import { html, page } from '../render/html.js';
import { normalizeTarget, splitQuery } from '../url/normalize.js';

async function listing(folder: string, shown: string): Promise<OwnReply | undefined> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => undefined);
  const links = entries?.map((entry) => {
    const slash = entry.isDirectory() ? '/' : '';
    return html`<li><a href="${encodeURIComponent(entry.name)}${slash}">${entry.name}${slash}</a></li>`;
  });
  return links && { status: 200, ...page(shown, html`<h1>${shown}</h1><ul>${links}</ul>`) };
}

/** Resolves when the request has ended. */
function relay(stream: Readable, context: RequestContext): Promise<void> {
  context.task = { abort: () => stream.destroy() };
  stream.on('data', (chunk: Buffer | string) => {
    if (context.write(Buffer.from(chunk))) return;
    stream.pause();
    context.whenDrained(() => stream.resume());
  });
  stream.on('end', () => context.end(undefined)).on('error', () => context.cut());
  return new Promise((resolve) => stream.on('close', resolve));
}

/** Answers from `root`, as `kubectl proxy --www` does. `path` is what follows the prefix, from its last slash. */
export async function serveFile(context: RequestContext, root: string, path: string): Promise<OwnReply | undefined> {
  const { client } = context;
  const [shown, query] = splitQuery(normalizeTarget(client.url));
  const [target] = splitQuery(normalizeTarget(path));
  // The library reads only a request's method and headers.
  const result = await send(client as unknown as Readable, target, { root, dotfiles: 'allow', cacheControl: false });
  const { statusCode: status, type, stream } = result;
  if (type === 'file' && !context.ended) {
    const headers = Object.entries(result.headers).flatMap(([name, value]) => [name, `${value}`]);
    context.sendHead({ status, reason: '', headers });
    await relay(stream, context);
    return undefined;
  }
  stream.destroy();
  if (type === 'directory') return { status: 301, headers: ['Location', `${shown}/${query}`] };
  if (status !== 404) {
    const range = result.headers['Content-Range'];
    return { status, headers: range ? ['Content-Range', range] : [], body: `${STATUS_CODES[status]}\n` };
  }
  const folder = target.endsWith('/')
    ? await listing(join(root, join('/', percentDecoded(target))), percentDecoded(shown))
    : undefined;
  if (!folder) throw new GatewayError('NotFound', `there is no file ${quoted(percentDecoded(target))} in --www`);
  return folder;
}
