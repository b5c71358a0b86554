// The runtime's end of a port-forward, as containerd was seen to behave in test/system/lab. It shares no code with the client.
import { EventEmitter } from 'node:events';
import { constants, inflateSync } from 'node:zlib';
import { createWebSocketStream, WebSocketServer } from 'ws';

export const TYPE = { SYN_STREAM: 1, SYN_REPLY: 2, RST_STREAM: 3, SETTINGS: 4, PING: 6, GOAWAY: 7 };
export const FIN = 1;
const PROTOCOL = 'portforward.k8s.io';
const WORKERS = 5;

export const words = (...values) => Buffer.from(Uint32Array.from(values).buffer).swap32();
export const dataFrame = (id, bytes, flags = 0) => Buffer.concat([words(id, flags * 2 ** 24 + bytes.length), bytes]);
export const controlFrame = (type, bytes, flags = 0) => dataFrame(0x80030000 + type, bytes, flags);
const endFrame = (id) => dataFrame(id, Buffer.alloc(0), FIN);

/** One connection in a tunnel. It emits the client's `data`, and `end` at its half-close or the tunnel's close. */
class Forward extends EventEmitter {
  hasEnded = false;

  constructor(tunnel, port, errorId, dataId) {
    super();
    Object.assign(this, { tunnel, port, errorId, dataId });
  }

  send(text, done) {
    this.tunnel.socket.write(dataFrame(this.dataId, Buffer.from(text, 'latin1')), done);
  }

  /** As the pod's close. A `reason` follows the data stream's end. */
  close(reason = '') {
    const frames = [endFrame(this.dataId), dataFrame(this.errorId, Buffer.from(reason)), endFrame(this.errorId)];
    for (const frame of frames) this.tunnel.socket.write(frame);
  }

  refuse() {
    this.close(
      `error forwarding port: failed to connect to localhost:${this.port} inside namespace: connection refused`,
    );
  }

  onEnd() {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.emit('end');
  }
}

export class TunnelEnd {
  forwards = [];
  pings = 0;
  /** The ids in the client's answers to this end's pings. */
  pongs = [];
  /** With this, one ping in five gets no answer, as when a worker holds data that no pod reads. */
  hasBlockedWorker = false;
  #onForward;
  #unread = Buffer.alloc(0);
  #headerBlocks = Buffer.alloc(0);
  #headerBytes = 0;
  #errorIds = new Map();

  constructor(socket, onForward) {
    this.socket = socket;
    this.#onForward = onForward;
    socket
      .on('error', () => {})
      .on('data', (chunk) => {
        // Answers that need no wait go out together, so the client sees no time between them.
        socket.cork();
        this.#read(chunk);
        socket.uncork();
      });
    socket.on('end', () => socket.destroy());
    socket.on('close', () => {
      for (const forward of this.forwards) forward.onEnd();
    });
  }

  #read(chunk) {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    while (this.#unread.length >= 8 && this.#unread.length >= 8 + this.#unread.readUIntBE(5, 3)) {
      const frame = this.#unread.subarray(0, 8 + this.#unread.readUIntBE(5, 3));
      this.#unread = this.#unread.subarray(frame.length);
      if (frame[0] !== 0x80) this.#onData(frame.readUInt32BE(0), frame[4], frame.subarray(8));
      else if (frame[3] === TYPE.SYN_STREAM) this.#onStream(frame.readUInt32BE(8), frame.subarray(18));
      else if (frame[11] % 2 === 0) this.pongs.push(frame.readUInt32BE(8));
      else if (++this.pings % WORKERS !== 0 || !this.hasBlockedWorker) this.socket.write(frame);
    }
  }

  #onData(id, flags, bytes) {
    const forward = this.forwards.findLast(({ dataId }) => dataId === id);
    if (bytes.length > 0) forward.emit('data', bytes);
    if (flags & FIN) forward?.onEnd();
  }

  #onStream(id, block) {
    this.#headerBlocks = Buffer.concat([this.#headerBlocks, block]);
    const plain = inflateSync(this.#headerBlocks, { finishFlush: constants.Z_SYNC_FLUSH }).subarray(this.#headerBytes);
    this.#headerBytes += plain.length;
    let at = 4;
    const text = () => {
      const start = at + 4;
      at = start + plain.readUInt32BE(at);
      return plain.toString('latin1', start, at);
    };
    const fields = Array.from({ length: plain.readUInt32BE(0) }, () => [text(), text()]);
    const { streamtype, port, requestid } = Object.fromEntries(fields);
    this.socket.write(controlFrame(TYPE.SYN_REPLY, Buffer.concat([words(id), Buffer.from('a header block')])));
    if (streamtype === 'error') return this.#errorIds.set(requestid, id);
    this.forwards.push(new Forward(this, Number(port), this.#errorIds.get(requestid), id));
    return this.#onForward(this.forwards.at(-1));
  }
}

/** The verb that RBAC would check for this upgrade, which also tells its two kinds apart. */
export const verbOf = ({ method }) => (method === 'POST' ? 'create' : 'get');

export function refuseUpgrade(socket, status, body = '', ...headers) {
  socket.end(
    [`HTTP/1.1 ${status} No`, `Content-Length: ${Buffer.byteLength(body)}`, ...headers, '', body].join('\r\n'),
  );
}

/** Takes SPDY by itself or in a WebSocket. Resolves to the tunnel. */
export function acceptTunnel(request, socket, onForward) {
  const { headers } = request;
  socket.setNoDelay(true);
  if (
    verbOf(request) === 'create' &&
    headers.upgrade === 'SPDY/3.1' &&
    headers['x-stream-protocol-version'] === PROTOCOL
  ) {
    socket.write('HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n');
    return Promise.resolve(new TunnelEnd(socket, onForward));
  }
  const protocol = headers['sec-websocket-protocol'];
  if (protocol !== `SPDY/3.1+${PROTOCOL}`) throw new Error(`not a port-forward: ${JSON.stringify(headers)}`);
  // `ws` would refuse that name.
  delete headers['sec-websocket-protocol'];
  return new Promise((resolve) =>
    new WebSocketServer({ noServer: true })
      .on('headers', (lines) => lines.push(`Sec-WebSocket-Protocol: ${protocol}`))
      .handleUpgrade(request, socket, Buffer.alloc(0), (opened) =>
        resolve(new TunnelEnd(createWebSocketStream(opened), onForward)),
      ),
  );
}
