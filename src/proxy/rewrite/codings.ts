import type { Transform } from 'node:stream';
import zlib from 'node:zlib';
import { rememberLast } from '../../base/remember-last.js';

export interface Coding {
  /** `firstByte` tells zlib's wrapper from the bare stream that some servers send as `deflate`. */
  decoder(firstByte: number): Transform;
  encoder(): Transform;
}

/** Node 20's default. Later versions would hold four times as much. */
const SMALL_BUFFER = { readableHighWaterMark: 16 * 1024 };
// Each write is flushed, so that a page that the backend streams is not held back. The levels are the quick ones.
const QUICK = { ...SMALL_BUFFER, level: 4, flush: zlib.constants.Z_SYNC_FLUSH };
const QUICK_BROTLI = {
  ...SMALL_BUFFER,
  flush: zlib.constants.BROTLI_OPERATION_FLUSH,
  params: { [zlib.constants.BROTLI_PARAM_QUALITY]: 4, [zlib.constants.BROTLI_PARAM_LGWIN]: 18 },
};
const GZIP: Coding = { decoder: () => zlib.createGunzip(), encoder: () => zlib.createGzip(QUICK) };

/** The content codings that a page can be rewritten in. */
export const CODINGS = new Map<string, Coding>([
  ['gzip', GZIP],
  ['x-gzip', GZIP],
  [
    'deflate',
    {
      decoder: (first) => ((first & 0x0f) === 8 ? zlib.createInflate() : zlib.createInflateRaw()),
      encoder: () => zlib.createDeflate(QUICK),
    },
  ],
  ['br', { decoder: () => zlib.createBrotliDecompress(), encoder: () => zlib.createBrotliCompress(QUICK_BROTLI) }],
]);

const ALL_READABLE = /^(?:(?:gzip|deflate|br|identity)(?:, ?|$))*$/;

/** An `Accept-Encoding` without the codings that cannot be read here, such as zstd. Browsers all send much the same. */
export const readableCodings = rememberLast((offered) => {
  if (ALL_READABLE.test(offered)) return offered;
  const readable = offered.split(',').filter((offer) => {
    const name = offer.split(';', 1)[0]?.trim().toLowerCase() ?? '';
    return CODINGS.has(name) || name === 'identity';
  });
  return readable.join(',').trim() || 'identity';
});
