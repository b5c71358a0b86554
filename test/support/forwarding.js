// Drives `slashgate port-forward`, or kubectl's.
import net from 'node:net';
import { launch, MAIN } from './cli.js';
import { Peer, until } from './wire.js';

export const SLASHGATE = [process.execPath, MAIN];

/** Adds the `ports` that `forwarder` has printed, and `connect(index)` for a client of one. */
function withClients(t, forwarder) {
  const ports = [...forwarder.out.matchAll(/from 127[\d.]+:(\d+)/g)].map(([, port]) => Number(port));
  const connect = (index = 0) => {
    const client = new Peer(net.connect(ports[index], '127.0.0.1'));
    t.after(() => client.socket.destroy());
    return client;
  };
  /** Sends a line on a new connection, and resolves to the line that comes back. */
  const ask = (index, line = 'who') => {
    const client = connect(index);
    client.write(`${line}\n`);
    return lineFrom(client).finally(() => client.socket.end());
  };
  return Object.assign(forwarder, { ports, connect, ask });
}

/** Resolves to the process once it prints `count` ports. */
export async function forwarding(t, args, { program = SLASHGATE, count = 1, ...options } = {}) {
  const child = launch(t, [...program, 'port-forward', ...args], options);
  await child.untilOutput(RegExp(`(Forwarding from 127[^]*?\n){${count}}`), 60_000);
  return withClients(t, child);
}

/** The same in this process, for targets and ports without flags. */
export async function forwardingHere(t, args, { env }) {
  const { parseForwards } = await import('../../dist/forward/arguments.js');
  const { Forwards } = await import('../../dist/forward/forwards.js');
  const printed = { out: '', err: '', untilOutput: (pattern) => until(`${pattern}`, () => pattern.exec(printed.err)) };
  const forwards = new Forwards({
    access: { kubeconfig: env.KUBECONFIG },
    addresses: [{ host: '127.0.0.1', optional: false }],
    podTimeoutMs: 60_000,
    eager: true,
    onListening: (line) => (printed.out += `${line}\n`),
    onNotice: (line) => (printed.err += `${line}\n`),
  });
  t.after(() => forwards.close());
  await forwards.apply(parseForwards(args));
  return withClients(t, printed);
}

/** The first line that a client gets, or else how its connection ended. */
export async function lineFrom(client) {
  await until('a line', () => client.text.includes('\n') || client.closed, 60_000);
  return client.text.includes('\n') ? client.text.split('\n')[0] : (client.error?.code ?? 'closed');
}
