// One way to send a request over each protocol, for what must hold on all three.
import { once } from 'node:events';
import { connectHttp2 } from './http2.js';
import { UPGRADE, until } from './wire.js';

function overHttp1(base) {
  return (_t, g, path, { headers = [], ...options } = {}) => {
    const client = g.open(path, { ...options, headers: [...base, ...headers] });
    const head = until(`the reply to ${path}`, () => client.reply() ?? client.closed).then(() => client.reply());
    return {
      head,
      isOver: () => client.closed || (client.reply()?.complete && client.reply().status !== 101),
      text: () => client.reply().body,
      close: () => client.socket.destroy(),
    };
  };
}

function overHttp2(t, g, path, { headers = [], host = g.host, method = 'GET' } = {}) {
  const fields = headers.map((line) => /^(.*?): ?(.*)/s.exec(line).slice(1));
  const session = connectHttp2(t, g);
  const stream = session.request({
    ':path': path,
    ':method': method,
    ':authority': host,
    ...Object.fromEntries(fields),
  });
  let [body, over] = ['', false];
  stream.on('error', () => {}).on('data', (data) => (body += data));
  stream.on('close', () => (over = true)).end();
  const head = once(stream, 'response').then(([, , raw]) => {
    const all = (name) => raw.filter((_, i) => i % 2 === 1 && raw[i - 1] === name);
    return { status: Number(all(':status')[0]), all, get: (name) => all(name)[0] };
  });
  return { head, isOver: () => over, text: () => body, close: () => session.destroy() };
}

function protocol(name, open, success) {
  /** Resolves when the reply is whole, or a tunnel is open. `seen` is what the backend got. */
  const send = async (t, g, path, options = {}) => {
    const before = g.backend?.seen.length;
    const call = open(t, g, path, options);
    const head = await call.head;
    if (head.status !== 101) await until('the end of the reply', call.isOver);
    const body = call.text();
    call.close();
    return { ...head, body, seen: g.backend?.seen.slice(before).at(-1) };
  };
  return { name, open, send, success };
}

/** `open` returns at once, with a promise of the reply's `head`. */
export const PROTOCOLS = [
  protocol('HTTP/1.1', overHttp1([]), 200),
  protocol('HTTP/2', overHttp2, 200),
  protocol('an upgrade', overHttp1(UPGRADE), 101),
];

/** A backend's answer with these headers: a 101 to an upgrade, and else a 200 whose body ends only if `body` is given. */
export function answerWith(headers, body) {
  return (_, request) => {
    const [status, ...own] = request.get('upgrade')
      ? ['101 Switching Protocols', 'Upgrade: websocket', 'Connection: Upgrade']
      : ['200 OK', `Content-Length: ${body?.length ?? 1000}`];
    return `${[`HTTP/1.1 ${status}`, ...own, ...headers].join('\r\n')}\r\n\r\n${(!request.get('upgrade') && body) || ''}`;
  };
}
