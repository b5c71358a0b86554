import { authorityOf } from '../base/address.js';
import { quoted } from '../base/text.js';
import type { Peer } from '../model/transport.js';
import { normalizeTarget } from '../url/normalize.js';
import { headerValue } from '../wire/headers.js';
import { fetchReply } from './fetch-reply.js';
import { type GetOptions, PROBE_AGENT } from './http-get.js';

// https://github.com/grpc/grpc/blob/master/doc/health-checking.md. Each of its two messages has one field,
// which is why no protobuf library is loaded for them.
export const GRPC_CHECK = normalizeTarget('/grpc.health.v1.Health/Check');
const SERVING_STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];
const STRING_FIELD_1 = 0x0a;
const VARINT_FIELD_1 = 0x08;
const FRAME_HEADER_BYTES = 5;
const NOT_FOUND = '5';
const UNIMPLEMENTED = '12';

function varint(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...varint(value >>> 7)];
}

function checkRequest(service: string): Buffer {
  const name = Buffer.from(service);
  const message = name.length > 0 ? [STRING_FIELD_1, ...varint(name.length), ...name] : [];
  const frame = Buffer.concat([Buffer.alloc(FRAME_HEADER_BYTES), Buffer.from(message)]);
  frame.writeUInt32BE(message.length, 1);
  return frame;
}

/** Rejects unless the server says `SERVING`. */
export async function checkGrpcHealth(peer: Peer, service: string, options: GetOptions): Promise<void> {
  const headers = ['content-type', 'application/grpc', 'te', 'trailers', 'user-agent', PROBE_AGENT];
  const request = {
    method: 'POST',
    target: GRPC_CHECK,
    host: authorityOf(peer.host, peer.port),
    headers,
    body: checkRequest(service),
  };
  const reply = await fetchReply({ ...peer, http2: true }, request, options);
  const code = headerValue(reply.trailers, 'grpc-status') ?? headerValue(reply.headers, 'grpc-status');
  if (code === undefined) throw new Error(`the reply is not gRPC (HTTP status ${reply.status})`);
  if (code === UNIMPLEMENTED)
    throw new Error('this server does not implement the grpc health protocol (grpc.health.v1.Health)');
  if (code === NOT_FOUND)
    throw new Error(`health rpc failed: the server knows no service ${quoted(service)} (NOT_FOUND)`);
  if (code !== '0') throw new Error(`health rpc failed with gRPC status ${quoted(code)}`);
  const [tag, value = 0] = reply.body.subarray(FRAME_HEADER_BYTES);
  const status = SERVING_STATUSES[tag === VARINT_FIELD_1 ? value : 0] ?? `${value}`;
  if (status !== 'SERVING') throw new Error(`service unhealthy (responded with "${status}")`);
}
