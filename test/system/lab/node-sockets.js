// Runs on the node's network, and hands the test sockets that are on it. See `nodeNetwork` in test/support/deployment.js.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

process.on('message', async ({ id, verb, host, port }) => {
  // Paused, or this process could take the first reply before it has closed its copy.
  const handle = verb === 'listen' ? createServer().listen(port, host) : connect(port, host).pause();
  try {
    await once(handle, verb === 'listen' ? 'listening' : 'connect');
    process.send({ id }, handle, () => verb === 'listen' && handle.close());
  } catch (error) {
    process.send({ id, error: error.message });
  }
});
