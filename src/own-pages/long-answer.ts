import { chunksInSlices } from '../base/long-lists.js';
import type { OwnReply } from '../model/client.js';
import type { RequestContext } from '../proxy/context.js';
import type { RawHeaders } from '../wire/headers.js';

function drainedOrEnded(context: RequestContext): Promise<void> {
  return new Promise((resolve) => {
    context.task = { abort: resolve };
    context.whenDrained(resolve);
  });
}

/**
 * Answers with a body that grows with the number of services. It is made in slices, and only as fast as it is read.
 * One that fits a single chunk is returned for the pipeline to send, with its length. Otherwise the request has ended.
 */
export async function answerAtLength(
  context: RequestContext,
  headers: RawHeaders,
  pieces: AsyncIterable<string>,
): Promise<OwnReply | undefined> {
  const isHead = context.client.method === 'HEAD';
  let latest: Buffer | undefined;
  let begun = false;
  for await (const chunk of chunksInSlices(pieces)) {
    if (context.ended) return undefined;
    if (latest) {
      if (!begun) context.sendHead({ status: 200, reason: '', headers });
      begun = true;
      if (isHead) break;
      if (!context.write(latest) && !context.ended) await drainedOrEnded(context);
    }
    latest = chunk;
  }
  if (!begun) return { status: 200, headers, body: latest };
  context.end(isHead ? undefined : latest);
  return undefined;
}
