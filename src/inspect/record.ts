// Turns a request as it is kept into what the API shows.
import { unescape as unescapePercent } from 'node:querystring';
import { counted } from '../base/text.js';
import type { Capture, RequestRecord } from '../model/request-record.js';
import type { TunnelLog } from '../proxy/tunnel.js';
import { headerValue } from '../wire/headers.js';
import { showBody } from './bodies.js';
import type { StoredCapture, StoredHeads } from './capture.js';
import type { StoredRequest } from './inspector.js';
import { draftOf, type Original, pairsOf } from './replay.js';

/** By their number: https://grpc.io/docs/guides/status-codes/ */
const GRPC_CODES = `OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED
RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED`.split(
  /\s/,
);

export function originalOf({ summary: { id, method }, capture }: StoredRequest): Original | undefined {
  return capture && { id, method, heads: JSON.parse(capture.heads), body: capture.requestBody };
}

function tunnelOutcome({ openedAt, closedAt, ending, receivedBytes, sentBytes }: TunnelLog): string {
  const seconds = (((closedAt || Date.now()) - openedAt) / 1000).toFixed(1);
  const state = closedAt ? `After ${seconds} s, ${ending}` : `The tunnel has been open for ${seconds} s`;
  return `${state}. The client sent ${counted(receivedBytes, 'byte')}, and the backend ${sentBytes}.`;
}

function grpcOutcome({ headers, reply }: StoredHeads): string | undefined {
  if (!/^application\/grpc(?:$|[+;])/i.test(headerValue(headers, 'content-type') ?? '')) return undefined;
  const fields = reply?.trailers ?? reply?.headers ?? [];
  const code = headerValue(fields, 'grpc-status');
  if (code === undefined) return 'The gRPC call ended without a status.';
  const message = unescapePercent(headerValue(fields, 'grpc-message') ?? '');
  return `The gRPC call ended with ${GRPC_CODES[Number(code)] ?? 'the status'} (${code})${message ? `: ${message}` : '.'}`;
}

async function captureOf(heads: StoredHeads, { requestBody, replyBody, tunnel }: StoredCapture): Promise<Capture> {
  const { url, http2, headers, backendRequest, backendReply, reply } = heads;
  return {
    request: {
      url,
      httpVersion: http2 ? 'HTTP/2' : 'HTTP/1.1',
      headers: pairsOf(headers),
      body: requestBody && (await showBody(requestBody, headers, false)),
    },
    backendRequest: backendRequest && { ...backendRequest, headers: pairsOf(backendRequest.headers) },
    backendReply: backendReply && { ...backendReply, headers: pairsOf(backendReply.headers) },
    reply: reply && {
      status: reply.status,
      headers: pairsOf(reply.headers),
      trailers: reply.trailers && pairsOf(reply.trailers),
      body: replyBody && (await showBody(replyBody, reply.headers, true)),
    },
    outcome: tunnel ? tunnelOutcome(tunnel) : grpcOutcome(heads),
  };
}

export async function recordOf(stored: StoredRequest): Promise<RequestRecord> {
  const original = originalOf(stored);
  return {
    kind: 'Request',
    ...stored.summary,
    capture: original && stored.capture && (await captureOf(original.heads, stored.capture)),
    replay: original && draftOf(original),
  };
}
