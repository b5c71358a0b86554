// Gives the same bytes to node:http and to the gateway. Both must see the same messages, or differ in a listed way.
import { deepEqual, equal, fail } from 'node:assert/strict';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import tls from 'node:tls';
import { Parser } from '../../dist/wire/llhttp.js';
import { authority } from '../support/certificates.js';
import { NS, P, rig, secureRig } from '../support/rig.js';
import { listen, until } from '../support/wire.js';
import { Dice, mutated, reads, reply, requests } from './messages.js';

const UNTIDY_HEADER = /\n[ \t]|\n[^\s:]+[ \t]+:/;
const hasDelInExtension = (error, text) => error === 'HPE_STRICT' && /\n[\da-f]+;.*="[^"\n]*\x7f/i.test(text);

/** The intended differences. Each is a test of the gateway's refusal, or Node's error. */
export const DIFFERENCES = {
  requestRefused: {
    'the request line is not METHOD SP TARGET SP HTTP/1.x CRLF':
      /begin with a (method|slash)|must end in|holds a space/,
    'Host is missing, repeated or malformed': /exactly one Host|not a valid Host/,
    'the transfer coding is not just chunked, or stands beside a length': /Transfer-Encoding/,
    'the length is beyond 2^53': /Content-Length is too large/,
    'the request names no service': /not find the requested|not found|no endpoints|invalid (service|URL)|not accepted/,
  },
  requestTaken: {
    'any token is a method': /HPE_INVALID_METHOD/,
    'a later minor version is read as 1.1, as RFC 9110 §2.5 asks': (error, text) =>
      error === 'HPE_INVALID_VERSION' && / HTTP\/1\.[2-9]\r\n/.test(text),
    "a chunk's quoted extension, which is dropped, holds a DEL": hasDelInExtension,
    'a target may hold any byte but spaces and controls': /HPE_INVALID_URL/,
    'a Connection among the trailers means nothing': (error, text) =>
      error === 'HPE_CLOSED_CONNECTION' && /\n0+(;.*)?\r\n(.+\r\n)*connection:/i.test(text),
    'a tab may follow a length or "chunked"': (error, text) =>
      /HPE_INVALID_(CONTENT_LENGTH|TRANSFER_ENCODING)/.test(error) && /(chunked|length:\s*\d+) *\t/i.test(text),
  },
  replyRefused: {
    'the transfer coding is not just chunked': /transfer coding/,
    'the status line is not HTTP with a status of 100 or more':
      /status line is not valid|does not begin with|status is 101/,
    'the trailers hold a Transfer-Encoding, which RFC 9110 §6.5.1 forbids': (error, text) =>
      /cut off/.test(error) && /\n0+(;.*)?\r?\n(.+\r?\n)*transfer-encoding:/i.test(text),
    'the length is beyond 2^53': /Content-Length is too large/,
  },
  replyTaken: {
    'a header is folded, or has white space before its colon': (error, text) =>
      error === 'HPE_INVALID_HEADER_TOKEN' && UNTIDY_HEADER.test(text),
    'a line ends in LF alone': (error, text) => error === 'HPE_CR_EXPECTED' || /(?<!\r)\n/.test(text),
    "spaces or tabs follow a chunk's size": (error, text) => /CHUNK_SIZE/.test(error) && /\n[\da-f]+[ \t]/i.test(text),
    "a chunk's quoted extension, which is dropped, holds a DEL": hasDelInExtension,
    'a 1xx says "Connection: close"': (error, text) =>
      error === 'HPE_CLOSED_CONNECTION' && /^\s*HTTP\/1.\d 1/.test(text),
    'a length stands beside chunks': /HPE_(UNEXPECTED_CONTENT_LENGTH|INVALID_(CONTENT_LENGTH|TRANSFER_ENCODING))/,
  },
};

const NOT_COMPARED = /^(host|connection|keep-alive|content-length|transfer-encoding|date|x-forwarded-.*)$/i;
/** Node's lenient parser takes these two LFs for one CRLF. To the gateway, as to curl, the first one ends the line. */
const SIZE_AND_TWO_LFS = /\n[\da-f]+[ \t]*\n\n/i;
const LIMITS = { maxHeaderSize: 65_536 };
const ignore = () => {};
/**
 * Cases run side by side, in lanes. A mutated reply may go on after its end, and no proxy can tell such late bytes from
 * the answer to the next request. So each lane has a service of its own, whose connections close between cases.
 */
const LANES = Array.from({ length: 12 }, (_, i) => `raw${i}`);

function fieldsOf(raw) {
  return raw.flatMap((name, i) =>
    i % 2 || NOT_COMPARED.test(name) ? [] : [`${name}: ${raw[i + 1].replace(/[ \t]+$/, '')}`],
  );
}

/** RFC 9110 §5.5 makes such a tab no part of the value. Node would read to the close, so it gets the reply without. */
function withoutTabAfterChunked(text) {
  const heads = /^(\s*HTTP\/\S+ 1\d\d.*?\n\r?\n)*\s*.*?\n\r?\n/s;
  return text.replace(heads, (found) => found.replace(/^(transfer-encoding:[ \t]*chunked) *\t[ \t]*$/gim, '$1'));
}

/** Calls back with what a message holds, if it arrives whole. */
function whenWhole(message, done) {
  let body = '';
  message
    .setEncoding('latin1')
    .on('error', ignore)
    .on('data', (data) => (body += data));
  message.on('end', () =>
    done({ headers: fieldsOf(message.rawHeaders), body, trailers: fieldsOf(message.rawTrailers) }),
  );
}

async function writeInPieces(socket, pieces) {
  for (const piece of pieces) {
    if (!socket.writable) return;
    socket.setNoDelay(true).write(piece, 'latin1');
    // The gateway runs in this process, so it reads between these two turns.
    await nextTurn();
    await nextTurn();
  }
}

/** What Node's server makes of the bytes: each request that began, with its contents if it ended, and the error. */
async function requestsByNode(text) {
  const seen = { messages: [], error: '' };
  const server = http.createServer({ ...LIMITS, requireHostHeader: false }, (request) => {
    const entry = { method: request.method, url: request.url };
    seen.messages.push(entry);
    whenWhole(request, (contents) => Object.assign(entry, { contents }));
  });
  const socket = new Duplex({ read: ignore, write: (_chunk, _encoding, done) => done() });
  server.on('clientError', ({ code }) => (seen.error ||= code)).emit('connection', socket);
  socket.push(text, 'latin1');
  await nextTurn();
  socket.destroy();
  return seen;
}

/** What Node's client makes of the reply at `url`. */
function replyByNode(url, options) {
  return new Promise((resolve) => {
    const seen = {};
    const request = (url.startsWith('https') ? https : http).get(
      url,
      { ...LIMITS, agent: false, ...options },
      (message) => {
        seen.status = message.statusCode;
        whenWhole(message, (contents) => Object.assign(seen, { contents }));
      },
    );
    request.on('error', ({ code }) => (seen.error = code)).on('close', () => setImmediate(resolve, seen));
  });
}

export class Fuzzer {
  /** How often each outcome came about. */
  outcomes = {};
  #replies = new Map();
  #parsersInUse = 0;
  #backendErrors = [];

  /** Starts a plain gateway, and one with TLS on both sides. */
  static async start(t) {
    const fuzzer = new Fuzzer();
    fuzzer.#countParsers(t);
    const certificate = await (await authority()).issue();
    const sides = [
      ['http', rig, http.createServer(LIMITS), net.createServer()],
      ['https', secureRig, https.createServer({ ...LIMITS, ...certificate }), tls.createServer(certificate)],
    ];
    fuzzer.gateways = [];
    for (const [scheme, start, echo, raw] of sides) {
      fuzzer.#serveEchoes(echo);
      raw.on(scheme === 'http' ? 'connection' : 'secureConnection', (socket) => fuzzer.#serveReply(socket));
      const [web, direct] = [await listen(t, echo), await listen(t, raw)].map(
        (port) => `${scheme}://127.0.0.1:${port}`,
      );
      const g = await start(t, {
        service: [`web=${web}`, ...LANES.map((lane) => `${lane}=${direct}`)],
        logger: { info: ignore, warn: ignore, error: (fields) => fuzzer.#backendErrors.push(fields) },
      });
      fuzzer.gateways.push(Object.assign(g, { direct }));
    }
    return fuzzer;
  }

  /** Runs the cases from `first` up to `end`. A failure names the case, which `seed` and its number repeat. */
  async run(seed, first, end) {
    let next = first;
    const work = async (lane) => {
      while (next < end) {
        const index = next++;
        const dice = new Dice(seed, index);
        const g = this.gateways[dice.below(8) === 0 ? 1 : 0];
        const clean = index % 2 ? reply(dice) : requests(dice, P);
        const text = mutated(dice, clean);
        const sample = { g, lane, index, text, pieces: reads(dice, text), clean: text === clean };
        await (index % 2 ? this.#compareReply(sample) : this.#compareRequests(sample)).catch((error) => {
          next = end;
          const shown = JSON.stringify(text.replace(/(.)\1{40,}/g, (run, letter) => `${letter}×${run.length}`));
          throw new Error(`seed ${seed}, case ${index}: ${shown}\n${error.message.slice(0, 2000)}`);
        });
      }
    };
    await Promise.all(LANES.map(work));
  }

  /** With every client gone, nothing is held, and the gateway has written nothing that Node could not read. */
  async checkAtRest() {
    for (const g of this.gateways) await g.untilAtRest();
    deepEqual([this.#parsersInUse, this.#backendErrors], [0, []]);
  }

  #note(outcome) {
    this.outcomes[outcome] = (this.outcomes[outcome] ?? 0) + 1;
  }

  #noteDifference(kind, cause, { text, clean }) {
    const matches = ([, rule]) => (rule instanceof RegExp ? rule.test(cause) : rule(cause, text));
    const [name] = Object.entries(DIFFERENCES[kind]).find(matches) ?? [];
    if (!name || clean) fail(`an unlisted difference, ${kind}: ${cause}`);
    this.#note(`${kind}: ${name}`);
  }

  async #compareRequests(sample) {
    const { g, text, pieces } = sample;
    const node = await requestsByNode(text);
    const whole = node.messages.filter(({ contents }) => contents).length;
    const client = g.connect();
    g.clients.length = 0;
    await writeInPieces(client.socket, pieces);
    const answered = () => client.replies().filter(({ complete }) => complete);
    await until('the replies', () => client.closed || answered().length >= whole);
    // The gateway may rightly wait for the rest of a line in which Node has already found fault.
    if (node.error) await until('a refusal', () => client.closed, 60).catch(ignore);
    const replies = answered();
    client.socket.destroy();

    for (const [i, { status, body, get }] of replies.entries()) {
      const expected = node.messages[i];
      const forwarded = get('x-echo') !== undefined;
      if (!expected?.contents) {
        if (forwarded) this.#noteDifference('requestTaken', node.error, sample);
        else this.#note('both refuse a request');
        // Node has stopped reading here, so it says nothing of what follows.
        return;
      }
      if (forwarded) {
        const { method, url, contents } = JSON.parse(Buffer.from(body, 'latin1'));
        deepEqual({ method, contents }, { method: expected.method, contents: expected.contents });
        if (!/[#%\\]|\/[/.]|proxy(?!\/)/.test(expected.url) && /^[!-~]+$/.test(expected.url))
          equal(P + url, expected.url);
        this.#note('both read the same request');
      } else {
        this.#noteDifference('requestRefused', `${status} ${body}`, sample);
      }
    }
    if (replies.length < whole) equal(replies.at(-1)?.get('connection'), 'close', 'a request was dropped');
  }

  async #compareReply(sample) {
    const { g, lane, index, text, pieces } = sample;
    const sockets = [];
    const tidied = withoutTabAfterChunked(text);
    const forNode = tidied === text ? pieces : [tidied];
    this.#replies.set(`/${index}`, { pieces, sockets }).set(`/node/${index}`, { pieces: forNode, sockets });
    const direct = `${this.gateways[0].direct}/node/${index}`;
    const node = await replyByNode(direct);
    const ours = await replyByNode(`${g.url}${NS}/services/${lane}/proxy/${index}`, { ca: g.ca });
    const refusal = ours.status === 503 && /error trying to reach service/.test(ours.contents?.body);
    if (/^HPE_/.test(ours.error)) fail(`Node cannot read what the gateway wrote: ${ours.error}`);
    const taken = ours.contents && !refusal;
    const pick = ({ status, contents }) => ({ status, contents });
    if (taken && node.contents) {
      deepEqual(pick(ours), pick(node));
      this.#note('both read the same reply');
    } else if (taken) {
      this.#noteDifference('replyTaken', node.error, sample);
      // Node's lenient parser keeps a fold's white space, and the space in a name. A test of its own has those.
      const lenient = UNTIDY_HEADER.test(text) ? {} : await replyByNode(direct, { insecureHTTPParser: true });
      if (lenient.contents && !SIZE_AND_TWO_LFS.test(text)) deepEqual(pick(ours), pick(lenient));
    } else if (node.contents) {
      this.#noteDifference('replyRefused', ours.contents?.body ?? 'it was cut off', sample);
    } else {
      this.#note('both refuse a reply');
    }
    await until("the backend's connections to close", () => sockets.every(({ destroyed }) => destroyed));
    for (const path of [`/${index}`, `/node/${index}`]) this.#replies.delete(path);
  }

  /** A strict server that answers with what it read. It knows fewer methods than the gateway passes on. */
  #serveEchoes(server) {
    server.on('request', (request, response) => {
      const { method, url, headers } = request;
      if (!headers['x-forwarded-prefix']) this.#backendErrors.push(`smuggled: ${method} ${url}`);
      whenWhole(request, (contents) =>
        response.setHeader('X-Echo', '1').end(JSON.stringify({ method, url, contents })),
      );
    });
    server.on('clientError', ({ code, rawPacket }, socket) => {
      const unknownMethod = /HPE_INVALID_(METHOD|CONSTANT)/.test(code);
      if (/^HPE_(?!INVALID_EOF)/.test(code) && !unknownMethod) this.#backendErrors.push(`${code}: ${rawPacket}`);
      socket.end('HTTP/1.1 400 Bad Request\r\nX-Echo: 0\r\nConnection: close\r\nContent-Length: 0\r\n\r\n');
    });
  }

  #serveReply(socket) {
    socket.on('error', ignore).once('data', async (request) => {
      const { pieces, sockets } = this.#replies.get(`${request}`.split(' ')[1]);
      sockets.push(socket);
      await writeInPieces(socket, pieces);
      socket.end();
    });
  }

  #countParsers(t) {
    const [{ take }, { handBack }, fuzzer] = [Parser, Parser.prototype, this];
    Parser.take = (kind) => {
      fuzzer.#parsersInUse++;
      return take(kind);
    };
    Parser.prototype.handBack = function () {
      fuzzer.#parsersInUse--;
      handBack.call(this);
    };
    t.after(() => {
      Parser.take = take;
      Parser.prototype.handBack = handBack;
    });
  }
}
