import type { Caller } from '../model/caller.js';
import type { GatewayError } from '../model/errors.js';
import type { RawHeaders } from '../wire/headers.js';

const UNKNOWN = 2;
const PERMISSION_DENIED = 7;
const RESOURCE_EXHAUSTED = 8;
const UNIMPLEMENTED = 12;
const INTERNAL = 13;
const UNAVAILABLE = 14;
const UNAUTHENTICATED = 16;

/** For 400, 401, 403, 404, 429, 503 and 504 these are what gRPC clients themselves make of the HTTP status. */
const CODE_BY_STATUS: Record<number, number> = {
  400: INTERNAL,
  401: UNAUTHENTICATED,
  403: PERMISSION_DENIED,
  404: UNIMPLEMENTED,
  405: UNIMPLEMENTED,
  408: UNAVAILABLE,
  413: RESOURCE_EXHAUSTED,
  429: UNAVAILABLE,
  431: RESOURCE_EXHAUSTED,
  500: INTERNAL,
  501: UNIMPLEMENTED,
  503: UNAVAILABLE,
  504: UNAVAILABLE,
};

/** Even with every character escaped, it stays below the 8 KiB of metadata that clients accept. */
const MAX_MESSAGE_LENGTH = 800;

/** Only HTTP/2 has `:method`. gRPC-Web is left out: its callers can read an ordinary error. */
export function isGrpcCall({ headers }: Pick<Caller, 'headers'>): boolean {
  return headers[':method'] === 'POST' && /^application\/grpc($|[+;])/i.test(headers['content-type'] ?? '');
}

/** gRPC's own form: UTF-8, with all but printable ASCII escaped. */
function percentEncoded(text: string): string {
  return text.replace(/[^ -$&-~]+/g, (run) => Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&'));
}

/** The head of a reply with status 200 and no body, which is how a gRPC call fails. */
export function grpcErrorHeaders({ code, message }: GatewayError): RawHeaders {
  const status = `${CODE_BY_STATUS[code] ?? UNKNOWN}`;
  const text = percentEncoded(message.slice(0, MAX_MESSAGE_LENGTH));
  return ['Content-Type', 'application/grpc', 'grpc-status', status, 'grpc-message', text];
}
