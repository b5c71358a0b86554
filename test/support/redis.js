// A real Redis on a free port.
import { launch } from './cli.js';
import { needing, program } from './programs.js';
import { tempFile, tempFolder } from './rig.js';
import { closedPort } from './wire.js';

export const needsRedis = needing('redis-server');

/** `options` are a gateway's for it. `start` brings it back after `kill`, with what it had saved. */
export async function redis(t, flags = ['--appendonly', 'yes']) {
  const [port, folder] = [await closedPort(), tempFolder(t)];
  const command = [program('redis-server'), '--bind', '127.0.0.1', '--port', `${port}`, '--dir', folder, '--save', ''];
  const server = {
    port,
    folder,
    options: {
      sessionStore: `redis://:pass%2Fword@127.0.0.1:${port}/1`,
      sessionKeyFile: tempFile(t, 'session.key', 'k'.repeat(44)),
    },
    async start() {
      server.child = launch(t, [...command, '--requirepass', 'pass/word', ...flags]);
      await server.child.untilOutput(/ready to accept/i);
    },
    async kill() {
      server.child.kill('SIGKILL');
      await server.child.ended;
    },
    async call(...words) {
      const { createClient } = await import('@redis/client');
      const client = await createClient({ url: server.options.sessionStore }).connect();
      return client.sendCommand(words).finally(() => client.destroy());
    },
  };
  await server.start();
  return server;
}
