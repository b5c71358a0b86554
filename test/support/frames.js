// HTTP/2 frames by hand, for what no library will send.
import net from 'node:net';
import tls from 'node:tls';

export const TYPE = {
  DATA: 0,
  HEADERS: 1,
  RST_STREAM: 3,
  SETTINGS: 4,
  PING: 6,
  GOAWAY: 7,
  WINDOW_UPDATE: 8,
  CONTINUATION: 9,
};
export const [ACK, END_STREAM, END_HEADERS] = [1, 1, 4];
export const MAGIC = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');

export function frame(type, flags, streamId, payload = '') {
  const bytes = Buffer.concat([Buffer.alloc(9), Buffer.from(payload)]);
  bytes.writeUIntBE(bytes.length - 9, 0, 3);
  bytes.set([type, flags], 3);
  bytes.writeUInt32BE(streamId, 5);
  return bytes;
}

function words(...values) {
  const bytes = Buffer.alloc(4 * values.length);
  for (const [i, value] of values.entries()) bytes.writeUInt32BE(value, 4 * i);
  return bytes;
}

/** Names and values must be ASCII, and shorter than 127 bytes. */
export function headersFrame(streamId, fields, flags = 0) {
  const literal = (text) => String.fromCharCode(text.length) + text;
  const block = Object.entries(fields).map(([name, value]) => `\0${literal(name)}${literal(value)}`);
  return frame(TYPE.HEADERS, END_HEADERS | flags, streamId, block.join(''));
}

export const getFrame = (streamId, path) =>
  headersFrame(streamId, { ':method': 'GET', ':scheme': 'http', ':authority': 'localhost', ':path': path }, END_STREAM);
export const resetFrame = (streamId, code) => frame(TYPE.RST_STREAM, 0, streamId, words(code));
export const goawayFrame = (lastStreamId, code) => frame(TYPE.GOAWAY, 0, 0, words(lastStreamId, code));

/** Each is an error of the whole connection, whichever side sends it. */
export const BAD_FRAMES = [
  frame(TYPE.DATA, 0, 0, 'no stream'),
  frame(TYPE.WINDOW_UPDATE, 0, 0, words(0)),
  frame(TYPE.PING, 0, 0, 'short'),
  frame(TYPE.SETTINGS, 0, 1),
];

export const SETTINGS = frame(TYPE.SETTINGS, 0, 0);

/** Acknowledges the other side's settings, and passes on each frame. */
function speak(socket, skip, onFrame) {
  let unread = Buffer.alloc(0);
  let start = skip;
  socket.on('error', () => {});
  socket.on('data', (data) => {
    unread = Buffer.concat([unread, data]);
    while (unread.length >= start + 9 && unread.length >= start + 9 + unread.readUIntBE(start, 3)) {
      const bytes = unread.subarray(start, start + 9 + unread.readUIntBE(start, 3));
      unread = unread.subarray(start + bytes.length);
      start = 0;
      if (bytes[3] === TYPE.SETTINGS && bytes[4] !== ACK) socket.write(frame(TYPE.SETTINGS, ACK, 0));
      onFrame({ type: bytes[3], flags: bytes[4], streamId: bytes.readUInt32BE(5), payload: bytes.subarray(9) });
    }
  });
}

/**
 * A client's connection to a port on loopback, over TLS if there is a `ca`. `tcp` is what carries `socket`, or the same.
 * `frames` is what it has received.
 */
export function frameClient({ port, ca }, firstFrames = []) {
  const host = '127.0.0.1';
  const tcp = net.connect(port, host);
  const socket = ca ? tls.connect({ socket: tcp, host, ca, ALPNProtocols: ['h2'] }) : tcp;
  const frames = [];
  socket.write(Buffer.concat([MAGIC, SETTINGS, ...firstFrames]));
  speak(socket, 0, (received) => frames.push(received));
  return { tcp, socket, frames };
}

/** A server that calls `onRequest(socket, streamId)` for each HEADERS frame. `secure` holds a `cert` and `key`. */
export function frameServer(onRequest, secure) {
  const serve = (socket) => {
    socket.write(SETTINGS);
    speak(socket, MAGIC.length, ({ type, streamId }) => type === TYPE.HEADERS && onRequest(socket, streamId));
  };
  return secure ? tls.createServer({ ...secure, ALPNProtocols: ['h2'] }, serve) : net.createServer(serve);
}
