// Drives `slashgate port-forward`, or kubectl's, as a process.
import net from 'node:net';
import { launch, MAIN } from './cli.js';
import { Peer, until } from './wire.js';

export const SLASHGATE = [process.execPath, MAIN];

/** Resolves once it prints `count` ports. The process has them as `ports`, and `connect(index)` for a client of one. */
export async function forwarding(t, args, { program = SLASHGATE, count = 1, ...options } = {}) {
  const child = launch(t, [...program, 'port-forward', ...args], options);
  await child.untilOutput(RegExp(`(Forwarding from 127[^]*?\n){${count}}`), 60_000);
  const ports = [...child.out.matchAll(/from 127[\d.]+:(\d+)/g)].map(([, port]) => Number(port));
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
  return Object.assign(child, { ports, connect, ask });
}

/** The first line that a client gets, or else how its connection ended. */
export async function lineFrom(client) {
  await until('a line', () => client.text.includes('\n') || client.closed, 60_000);
  return client.text.includes('\n') ? client.text.split('\n')[0] : (client.error?.code ?? 'closed');
}
