// The SPDY frame reader, against frames that are written apart from it, and split anywhere.
import { deepEqual, ok, throws } from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { FrameReader } from '../../dist/kube/tunnels/frames.js';
import { controlFrame, dataFrame, FIN, TYPE, words } from '../support/spdy.js';

const RUNS = { seed: 1, numRuns: 1000 };
const id = fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 0, max: 2 ** 31 - 1 }));
const flags = fc.integer({ min: 0, max: 255 });
const bytes = fc.oneof(
  { weight: 30, arbitrary: fc.uint8Array({ maxLength: 40 }).map(Buffer.from) },
  // Its length needs all three bytes.
  { weight: 1, arbitrary: fc.nat(255).map((byte) => Buffer.alloc(0x10203, byte)) },
);
const cuts = fc.array(fc.oneof(fc.nat(12), fc.nat(70_000)), { maxLength: 60 });
const ending = (stream, given) => (given & FIN ? [['onEnd', stream]] : []);
const withId = (type, first, rest, given) => controlFrame(type, Buffer.concat([words(first), rest]), given);

/** A frame's bytes, and what a reader must tell of it. */
const frame = fc.oneof(
  fc.tuple(id, bytes, flags).map(([stream, data, given]) => ({
    wire: dataFrame(stream, data, given),
    told: [...(data.length > 0 ? [['onData', stream, data.toString('latin1')]] : []), ...ending(stream, given)],
  })),
  fc.tuple(id, bytes, flags).map(([stream, block, given]) => ({
    wire: withId(TYPE.SYN_REPLY, stream, block, given),
    told: [['onAccepted', stream], ...ending(stream, given)],
  })),
  id.map((stream) => ({ wire: withId(TYPE.RST_STREAM, stream, words(5)), told: [['onReset', stream]] })),
  fc.nat(2 ** 32 - 1).map((ping) => ({ wire: controlFrame(TYPE.PING, words(ping)), told: [['onPing', ping]] })),
  id.map((last) => ({ wire: withId(TYPE.GOAWAY, last, words(0)), told: [['onGoAway']] })),
  fc
    .tuple(fc.constantFrom(TYPE.SYN_STREAM, TYPE.SETTINGS, 8, 9, 0x106, 0xffff), bytes, flags)
    .map(([type, payload, given]) => ({ wire: controlFrame(type, payload, given), told: [] })),
);

/** What a reader tells of `wire` when it gets pieces of these sizes, and then the rest. An error comes last. */
function read(wire, sizes) {
  const told = [];
  const listener = new Proxy(
    {},
    {
      get:
        (_, name) =>
        (...args) =>
          told.push([name, ...args.map(asText)]),
    },
  );
  const reader = new FrameReader(listener);
  let at = 0;
  try {
    for (const size of [...sizes, wire.length]) {
      reader.read(wire.subarray(at, at + size));
      at += size;
    }
  } catch (error) {
    told.push(['error', error.message]);
  }
  ok(told.every(([name, , data]) => name !== 'onData' || data.length > 0));
  return joined(told);
}

const asText = (value) => (Buffer.isBuffer(value) ? value.toString('latin1') : value);

/** Makes one of a stream's pieces that follow each other. */
function joined(told) {
  const result = [];
  for (const [name, ...args] of told) {
    const last = result.at(-1);
    if (name === 'onData' && last?.[0] === name && last[1] === args[0]) last[2] += args[1];
    else result.push([name, ...args]);
  }
  return result;
}

const wireOf = (frames) => Buffer.concat(frames.map(({ wire }) => wire));
const toldOf = (frames) => joined(frames.flatMap(({ told }) => told));

test('frames are read as they were written, however they are split', () => {
  fc.assert(
    fc.property(fc.array(frame), cuts, (frames, sizes) => deepEqual(read(wireOf(frames), sizes), toldOf(frames))),
    RUNS,
  );
});

test('a frame that is cut off tells of nothing but the data that has come', () => {
  fc.assert(
    fc.property(fc.array(frame), frame, fc.nat(), cuts, (frames, last, length, sizes) => {
      const part = last.wire.subarray(0, length % last.wire.length);
      const hasData = part.length > 8 && last.told[0]?.[0] === 'onData';
      const told = hasData ? [['onData', last.told[0][1], part.toString('latin1', 8)]] : [];
      const all = [...frames, { wire: part, told }];
      deepEqual(read(wireOf(all), sizes), toldOf(all));
    }),
    RUNS,
  );
});

test('damaged frames give the same result however they are split, and no error but those of the protocol', () => {
  const damage = fc.array(fc.tuple(fc.nat(200), fc.nat(255)), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(fc.array(frame, { minLength: 1 }), damage, cuts, (frames, changes, sizes) => {
      const wire = wireOf(frames);
      for (const [at, byte] of changes) wire[at % wire.length] = byte;
      const told = read(wire, sizes);
      deepEqual(told, read(wire, []));
      ok(told.every(([name, message]) => name !== 'error' || message.includes('SPDY')));
    }),
    RUNS,
  );
});

test('another version, and a frame without its id, are errors', () => {
  throws(() => new FrameReader({}).read(words(0x80020006, 4, 1)), /not SPDY\/3/);
  throws(() => new FrameReader({}).read(controlFrame(TYPE.PING, Buffer.alloc(3))), /too short/);
});
