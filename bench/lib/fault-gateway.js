import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { heapMiB, WITH_HEAP_REPORTS } from './heap.js';
import { descriptors, freePort, metric, program, scratch, startServer, startSlashgate, waitFor } from './processes.js';

const GAUGES = ['slashgate_requests_in_flight', 'slashgate_tunnels_open', 'slashgate_connections_open'];

/** Only the environment takes them to a gateway's workers. */
async function withNodeOptions(start) {
  const { env } = process;
  const options = ['--max-old-space-size=256', env.NODE_OPTIONS ?? '', ...WITH_HEAP_REPORTS];
  process.env = { ...env, NODE_OPTIONS: options.join(' ') };
  return start().finally(() => (process.env = env));
}

function childrenOf(parent) {
  const isChild = (pid) => {
    try {
      const [state, parentPid] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
      return state !== 'Z' && Number(parentPid) === parent;
    } catch {
      return false;
    }
  };
  return readdirSync('/proc').map(Number).filter(Number.isInteger).filter(isChild);
}

/** A gateway in the fault run, and what its processes hold. */
export class WatchedGateway {
  /** The lines of its log that report an error, or a crash. */
  errors = [];
  /** By name, the processes that last the whole run. The second worker does not: it is killed again and again. */
  lasting = {};
  #child;
  #workers;
  #descriptorsAtStart;

  static async start(name, flags, { ca, workers = 0 } = {}) {
    const child = await withNodeOptions(() => startSlashgate([...flags, ...(workers ? ['--workers', workers] : [])]));
    return new WatchedGateway(name, child, ca, workers);
  }

  /** Inside another server, which listens on a Unix socket. */
  static async mount(name, options) {
    const [socketPath, port] = [join(scratch, 'host.sock'), await freePort()];
    const command = [...program('mounted-host'), socketPath, JSON.stringify({ ...options, adminListen: port })];
    const child = await withNodeOptions(() => startServer(command, undefined, port));
    await waitFor('the Unix socket', () => existsSync(socketPath));
    return new WatchedGateway(
      name,
      Object.assign(child, { socketPath, admin: `http://127.0.0.1:${port}` }),
      undefined,
      0,
    );
  }

  constructor(name, child, ca, workers) {
    Object.assign(this, { name, ca, port: child.port, socketPath: child.socketPath, admin: child.admin });
    this.#child = child;
    this.#workers = workers;
    const [worker] = childrenOf(child.pid);
    this.lasting = workers ? { [`${name}, primary`]: child.pid, [`${name}, worker`]: worker } : { [name]: child.pid };
    this.#descriptorsAtStart = { own: descriptors(child.pid), worker: workers && descriptors(worker) };
    createInterface(child.stderr).on('line', (line) => {
      if (/"level":"(error|fatal)"|^\s+at /.test(line)) this.errors.push(line);
    });
    // The primary is killed when the run exits, and has no chance to stop them.
    process.prependListener('exit', () => {
      for (const pid of childrenOf(child.pid)) process.kill(pid, 'SIGKILL');
    });
  }

  get isIntact() {
    const running = [this.#child.pid, ...childrenOf(this.#child.pid)];
    const allThere = Object.values(this.lasting).every((pid) => running.includes(pid));
    return this.#child.exitCode === null && this.#child.signalCode === null && allThere;
  }

  /** Kills the worker that is not meant to last, and waits until its successor is up. */
  async killWorker() {
    const spare = () => childrenOf(this.#child.pid).find((pid) => !Object.values(this.lasting).includes(pid));
    const victim = await waitFor('a second worker', spare);
    process.kill(victim, 'SIGKILL');
    await waitFor('a new worker', () => ![undefined, victim].includes(spare()), { pollMs: 100 });
  }

  /** The sum of its gauges, and the most descriptors that any of its processes has gained. */
  async holdings() {
    const gauges = await Promise.all(GAUGES.map((gauge) => metric(this.admin, gauge)));
    const { pid } = this.#child;
    const { own, worker } = this.#descriptorsAtStart;
    const workers = this.#workers ? childrenOf(pid).map((child) => descriptors(child) - worker) : [];
    return {
      gauges: gauges.reduce((sum, value) => sum + Math.abs(value), 0),
      descriptors: Math.max(descriptors(pid) - own, ...workers),
    };
  }

  async heaps() {
    const entries = Object.entries(this.lasting).map(async ([name, pid]) => [name, await heapMiB({ pid })]);
    return Object.fromEntries(await Promise.all(entries));
  }
}
