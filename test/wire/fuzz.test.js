import { deepEqual, ok } from 'node:assert/strict';
import { test } from 'node:test';
import { RequestReader } from '../../dist/server/http1-request.js';
import { ChunkedReader } from '../../dist/wire/body-reader.js';
import { HeadReader } from '../../dist/wire/head-reader.js';
import { REPLY_HEAD } from '../../dist/wire/llhttp.js';
import { Fuzzer } from '../fuzz/differential.js';

test('the gateway and node:http read mutated requests and replies alike, but for the listed differences', async (t) => {
  const fuzzer = await Fuzzer.start(t);
  await fuzzer.run(1, 0, 1200);
  await fuzzer.checkAtRest();
  for (const kind of ['request', 'reply']) {
    ok(fuzzer.outcomes[`both read the same ${kind}`] > 150);
    ok(fuzzer.outcomes[`both refuse a ${kind}`] > 60);
  }
});

/** Each returns a function that takes the next read, and returns what was read once that is whole. */
const READERS = [
  [
    '\r\nLIST /caf\xc3\xa9 HTTP/1.1\r\nHost: a\r\nX-Empty:\r\nX-Two:  a b \t\r\n\r\n',
    { url: '/caf%C3%A9', headers: ['Host', 'a', 'X-Empty', '', 'X-Two', 'a b'] },
    (reader = new RequestReader(1000)) =>
      (bytes) => {
        const head = reader.read(bytes, 0);
        return head && { url: head.url, headers: head.headers };
      },
  ],
  [
    'HTTP/1.1 200 OK\r\nA:\r\nB: 1 \nC: 2\r\n\r\n',
    { headers: ['A', '', 'B', '1', 'C', '2'], sloppy: true },
    (reader = new HeadReader(REPLY_HEAD)) =>
      (bytes) =>
        reader.read(bytes, 0, 1000) >= 0 && { headers: reader.headers, sloppy: reader.sloppy },
  ],
  [
    '\r\nHTTP/1.1 200 OK\r\nA: 1\r\n\t2\n  3\r\nB \t: 4\r\nC:\r\n 5\r\nD: 6\r\n \r\n\r\n',
    { headers: ['A', '1 2 3', 'B', '4', 'C', '5', 'D', '6'], sloppy: true },
    (reader = new HeadReader(REPLY_HEAD)) =>
      (bytes) =>
        reader.read(bytes, 0, 1000) >= 0 && { headers: reader.headers, sloppy: reader.sloppy },
  ],
  [
    '3;a=b\r\none\r\n3 \n\nwo\n0\nX: 1 \r\nY:\r\n\r\n',
    { body: 'one\nwo', trailers: ['X', '1', 'Y', ''], sloppy: true },
    (reader = new ChunkedReader(true, 1000), chunks = []) =>
      (bytes) => {
        reader.read(bytes, 0);
        chunks.push(reader.chunk ?? '');
        return reader.done && { body: chunks.join(''), trailers: reader.trailers, sloppy: reader.sloppy };
      },
  ],
];

test('a message is read alike wherever two cuts split it', () => {
  for (const [text, expected, start] of READERS) {
    for (let first = 0; first < text.length; first++) {
      for (let second = first; second < text.length; second++) {
        const pieces = [text.slice(0, first), text.slice(first, second), text.slice(second)].filter(Boolean);
        const results = pieces.map((piece) => Buffer.from(piece, 'latin1')).map(start());
        deepEqual(results.filter(Boolean), [expected], JSON.stringify(pieces));
      }
    }
  }
});

test("twenty thousand heads may be under way at once, though that grows llhttp's memory", () => {
  const readers = Array.from({ length: 20_000 }, () => new RequestReader(1000));
  for (const [i, reader] of readers.entries()) reader.read(Buffer.from(`GET / HTTP/1.0\r\nN: ${i}`), 0);
  deepEqual(
    readers.map((reader) => Number(reader.read(Buffer.from('\r\n\r\n'), 0).headers[1])),
    [...readers.keys()],
  );
});
