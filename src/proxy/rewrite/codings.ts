import type { Transform } from 'node:stream';
import zlib from 'node:zlib';
import { rememberLast } from '../../base/caches.js';

export interface Coding {
  /** `firstByte` tells zlib's wrapper from the bare stream that some servers send as `deflate`. */
  decoder(firstByte: number): Transform;
  encoder(): Transform;
  /** What the decoder and encoder take of the pages' budget, once so much of a page has been decoded. zlib is too small to need any. */
  leasedBytes(firstByte: number, decodedBytes: number): number;
}

const KiB = 1024;
/** Measured, with the streams around them. zlib's window is small, and part of this. */
export const ZLIB_BYTES = 384 * KiB;
const BROTLI_BYTES = 1536 * KiB;
export const LARGEST_PAGE_BYTES = BROTLI_BYTES + 2 ** 24;

/** The size of a Brotli stream's window, which its sender chose: https://www.rfc-editor.org/rfc/rfc7932#section-9.1 */
function brotliWindowBytes(firstByte: number): number {
  return 2 ** ((firstByte & 1) === 0 ? 16 : 17 + ((firstByte >> 1) & 7));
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
const GZIP: Coding = {
  decoder: () => zlib.createGunzip(),
  encoder: () => zlib.createGzip(QUICK),
  leasedBytes: () => 0,
};

/** The content codings that a page can be rewritten in. */
export const CODINGS = new Map<string, Coding>([
  ['gzip', GZIP],
  ['x-gzip', GZIP],
  [
    'deflate',
    {
      decoder: (first) => ((first & 0x0f) === 8 ? zlib.createInflate() : zlib.createInflateRaw()),
      encoder: () => zlib.createDeflate(QUICK),
      leasedBytes: () => 0,
    },
  ],
  [
    'br',
    {
      decoder: () => zlib.createBrotliDecompress(),
      encoder: () => zlib.createBrotliCompress(QUICK_BROTLI),
      // The decoder's buffer doubles as the page needs it, up to the window.
      leasedBytes: (first, decodedBytes) => BROTLI_BYTES + Math.min(brotliWindowBytes(first), 2 * decodedBytes),
    },
  ],
]);

export function withoutBrotli(offered: string): string {
  const others = offered.split(',').filter((offer) => !/^\s*(?:br|\*)\s*(?:;|$)/i.test(offer));
  return others.join(',').trim() || 'identity';
}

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
