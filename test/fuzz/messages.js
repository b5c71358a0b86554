// Seeded HTTP/1.1 messages, mutated where their framing is, and cut into reads.
import { chunk } from '../support/wire.js';

/** The same `seed` and `index` always give the same choices. */
export class Dice {
  constructor(seed, index) {
    this.state = Math.imul(seed, 0x9e3779b1) ^ Math.imul(index + 1, 0x85ebca6b);
  }

  below(limit) {
    this.state = (this.state + 0x6d2b79f5) | 0;
    let bits = Math.imul(this.state ^ (this.state >>> 15), this.state | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) % limit;
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  some(most, make) {
    return Array.from({ length: this.below(most + 1) }, make);
  }
}

const FIELDS = ['X-A: 1', 'x-b:two words ', 'X-Empty:', 'X-High: caf\xe9', 'X-A:\t2', `X-Long: ${'v'.repeat(2500)}`];
const DATA = [
  'a',
  'hello',
  '\r\n',
  '0\r\n\r\n',
  '\x00\xff',
  'GET /smuggled HTTP/1.1\r\nHost: localhost\r\n\r\n',
  'HTTP/1.1 200 OK\r\n\r\n',
];
const BYTES = [
  '\r',
  '\n',
  '\r\n',
  ' ',
  '\t',
  '\0',
  ':',
  ';',
  ',',
  '0',
  '1',
  'f',
  '-',
  '+',
  '"',
  '\x0b',
  '\x7f',
  '\xa0',
  '\xff',
];
const LINES = [
  ...['0', '5', '05', '5, 5', '0x5', '-0', '', '18446744073709551621'].map((value) => `Content-Length: ${value}`),
  ...['chunked', 'CHUNKED\t', 'gzip, chunked', 'chunked, gzip', 'identity', '', 'xchunked'].map(
    (value) => `Transfer-Encoding: ${value}`,
  ),
  'Transfer-Encoding : chunked',
  'Connection: close',
  'Connection: Content-Length, Transfer-Encoding',
  'Host: localhost',
  ' folded',
  '',
];

function data(dice) {
  return dice.below(40) === 0 ? 'z'.repeat(dice.below(150_000) + 1) : dice.pick(DATA);
}

function message(dice, lines, mayEndWithConnection) {
  const head = (...framing) =>
    `${[...lines, ...dice.some(3, () => dice.pick(FIELDS)), ...framing].join('\r\n')}\r\n\r\n`;
  const pieces = dice.some(3, () => data(dice));
  const kind = dice.below(5);
  if (kind === 0) return head() + (mayEndWithConnection ? pieces.join('') : '');
  if (kind <= 2) return head(`Content-Length: ${pieces.join('').length}`) + pieces.join('');
  const chunks = pieces.map((piece) =>
    chunk(piece).replace('\r\n', dice.pick(['\r\n', '\r\n', ';a=b\r\n', ';q="x y"\r\n'])),
  );
  const trailers = dice.some(2, () => `${dice.pick(FIELDS)}\r\n`);
  return `${head('Transfer-Encoding: chunked')}${chunks.join('')}0\r\n${trailers.join('')}\r\n`;
}

export function requests(dice, prefix) {
  const one = () => {
    const method = dice.pick(['GET', 'POST', 'POST', 'PUT', 'DELETE']);
    return message(dice, [`${method} ${prefix}/${dice.pick(['', 'a/b', 'x?y=1'])} HTTP/1.1`, 'Host: localhost'], false);
  };
  return [one(), ...dice.some(2, one)].join('');
}

export function reply(dice) {
  const interim = dice.some(1, () =>
    dice.pick(['HTTP/1.1 100 Continue\r\n\r\n', 'HTTP/1.1 103 Hints\r\nX-A: 0\r\n\r\n']),
  );
  const status = dice.pick(['200 OK', '200 OK', '200', '404 Not Here', '500 Tr\xe8s mal', '304 Same']);
  return interim.join('') + message(dice, [`HTTP/1.1 ${status}`], true);
}

/** Most edits land on or beside a line's end, a colon or a digit, where they can change the framing. */
function mutateOnce(dice, text) {
  const marks = [...text.matchAll(/[\r\n:; \d]/g)].map(({ index }) => index);
  const at = dice.below(5) > 0 && marks.length > 0 ? dice.pick(marks) + dice.below(2) : dice.below(text.length + 1);
  const [before, after] = [text.slice(0, at), text.slice(at)];
  return dice.pick([
    () => before + dice.pick(BYTES) + after,
    () => before + dice.pick(BYTES) + after.slice(1),
    () => before + String.fromCharCode(dice.below(256)) + after.slice(1),
    () => before + after.slice(1 + dice.below(2)),
    () => before + after.replace('\r\n', dice.pick(['\n', ' \r\n'])),
    () => before + after.replace('\r\n', `\r\n${dice.pick(LINES)}\r\n`),
    () => before + after.replace('\r\n', `\r\n${dice.pick(LINES)}\r\n`),
    () => before + after.replace(/\r\n.*\r\n/, (line) => line + line.slice(2)),
    () => (dice.below(3) === 0 ? before : text.replaceAll('\r\n', '\n')),
  ])();
}

export function mutated(dice, text) {
  return dice.some(3, () => {}).reduce((edited) => mutateOnce(dice, edited), text);
}

/** The text in up to five pieces, and now and then in single bytes. */
export function reads(dice, text) {
  if (text.length < 400 && dice.below(20) === 0) return [...text];
  const cuts = dice.some(4, () => dice.below(text.length + 1)).sort((a, b) => a - b);
  return [0, ...cuts].map((start, i) => text.slice(start, cuts[i])).filter(Boolean);
}
