import type { Socket } from 'node:net';
import { joinHostPort } from '../base/address.js';
import { codeOf, messageOf } from '../base/errors.js';
import { ClusterApi } from '../kube/cluster-api.js';
import type { ClusterAccess } from '../kube/current-context.js';
import { loadKubeconfig } from '../kube/kubeconfig.js';
import { ConfigError } from '../model/errors.js';
import type { PortPair } from './arguments.js';
import { Forwarder } from './forwarder.js';
import type { Target } from './kinds.js';
import { LocalPort, type LocalPortOptions } from './local-port.js';
import { NoPodError } from './pod-finder.js';
import { awaitPod, type ListedSpec, type PlannedPort, planAllPorts, planPort, prepareTunnel } from './port-plan.js';

const WHY_MOVED: Record<string, string> = { EADDRINUSE: 'is taken', EACCES: 'is privileged' };
const LAST_PORT = 65_535;

export interface ForwardsOptions extends LocalPortOptions {
  access: ClusterAccess;
  /** The client for `access`, if there is one already. It is closed with the forwards. */
  api?: ClusterApi | undefined;
  /** For forwards that name none. Without it, each takes its context's. */
  namespace?: string | undefined;
  podTimeoutMs: number;
  /**
   * Starts as kubectl does: it waits for a first pod and opens tunnels before it listens, so that a script may connect
   * as soon as a port is open.
   */
  eager?: boolean;
  /** A line in kubectl's form for each address that is listened on, and one for each port that an edit closes. */
  onListening(line: string): void;
  onConnection?(localPort: number): void;
}

/** One port of a target that the user gave, or all its ports. */
interface Entry {
  /** Tells whether an edit has changed it. */
  key: string;
  title: string;
  forwarder: Forwarder;
  target: Target;
  spec: ListedSpec;
  pair: PortPair | undefined;
  planned: PlannedPort[];
  open: Map<PlannedPort, LocalPort>;
}

/** 80 becomes 8080, and 6379 becomes 16379. */
function movedFrom(port: number): number {
  return port + (port < 1024 ? 8000 : 10_000);
}

/** The local ports of `port-forward`, or of a config file. They may lead to several contexts. */
export class Forwards {
  readonly #options: ForwardsOptions;
  /** By context. The command's own has the empty name. */
  readonly #forwarders = new Map<string, Forwarder>();
  readonly #entries = new Map<string, Entry>();
  #ownContext: string | undefined;
  #applying: Promise<unknown> | undefined;
  #closed = false;

  constructor(options: ForwardsOptions) {
    this.#options = options;
  }

  /**
   * Opens the forwards that are new, and closes those that are gone, with their connections.
   * @throws {ConfigError} with each problem. If a target is wrong, nothing has changed.
   */
  apply(specs: readonly ListedSpec[]): Promise<void> {
    const isFirst = !this.#applying;
    const applied = Promise.resolve(this.#applying).then(() => this.#apply(specs, isFirst));
    this.#applying = applied.catch(() => this.#dropUnused());
    return applied;
  }

  close(): void {
    this.#closed = true;
    for (const entry of this.#entries.values()) this.#remove(entry);
    this.#dropUnused();
  }

  async #apply(specs: readonly ListedSpec[], isFirst: boolean): Promise<void> {
    if (this.#closed) return;
    const wanted = specs.flatMap((spec) => this.#entriesOf(spec));
    // The same words twice are two forwards, as in `:80 :80`.
    const counts = new Map<string, number>();
    for (const entry of wanted)
      entry.key += ` ${counts.set(entry.key, (counts.get(entry.key) ?? 0) + 1).get(entry.key)}`;
    const added = wanted.filter(({ key }) => !this.#entries.has(key));
    await forEach(added, (entry) => this.#plan(entry));
    for (const line of new Set(added.flatMap(waitsOf))) this.#options.onNotice(line);
    if (isFirst && this.#options.eager) await this.#getReady(added);
    const keys = new Set(wanted.map(({ key }) => key));
    for (const entry of this.#entries.values()) {
      if (keys.has(entry.key)) continue;
      for (const { port } of entry.open.values()) this.#options.onListening(`Closed port ${port} (${entry.title})`);
      this.#remove(entry);
    }
    await this.#open(added, isFirst);
    this.#dropUnused();
  }

  #entriesOf(spec: ListedSpec): Entry[] {
    const { kind, name, context, ports } = spec;
    const forwarder = this.#forwarderOf(context);
    const namespace = spec.namespace || this.#options.namespace || forwarder.api.namespace;
    const title = [`${kind.name}/${name}`, spec.namespace && `in ${namespace}`, context && `of ${context}`];
    return (ports.length > 0 ? ports : [undefined]).map((pair) => ({
      key: JSON.stringify([forwarder.api.contextName, namespace, kind.name, name, pair]),
      title: title.filter(Boolean).join(' '),
      forwarder,
      target: { kind, namespace, name },
      spec,
      pair,
      planned: [],
      open: new Map(),
    }));
  }

  /** Flags such as `--token` and `--server` are for the command's own context, and must not reach another cluster. */
  #forwarderOf(context = ''): Forwarder {
    const { access, api: own, podTimeoutMs, onNotice } = this.#options;
    const known = this.#forwarders.get(context);
    if (known) return known;
    // It is read once, since the user may switch contexts while this runs.
    this.#ownContext ??= own?.contextName ?? (access.context || loadKubeconfig(access.kubeconfig).currentContext || '');
    if (context && context === this.#ownContext) return this.#forwarderOf();
    const { kubeconfig, kuberc, as, asGroups, asUid } = access;
    const chosen = context
      ? { kubeconfig, kuberc, as, asGroups, asUid, context }
      : { ...access, context: this.#ownContext };
    const api = (!context && own) || new ClusterApi({ ...chosen, warn: onNotice });
    const forwarder = new Forwarder({ api, podTimeoutMs, onNotice });
    this.#forwarders.set(context, forwarder);
    return forwarder;
  }

  async #plan(entry: Entry): Promise<void> {
    const { forwarder, target, spec, pair } = entry;
    if (pair) entry.planned = [await planPort(forwarder.finderOf(target), pair, !spec.isTyped)];
    else entry.planned = spec.planned ?? (await planAllPorts(forwarder.finderOf(target), this.#options.onNotice));
  }

  /** One target with a pod is enough. Connections to the others wait for theirs. */
  async #getReady(entries: readonly Entry[]): Promise<void> {
    if (entries.length > 0 && entries.every((entry) => waitsOf(entry).length > 0)) {
      const found = new AbortController();
      await forEach(entries, async ({ forwarder, target, planned: [first] }) => {
        await awaitPod(forwarder.forwardTo(target, first?.remote ?? ''), found.signal);
        found.abort();
      });
      await forEach(entries, (entry) => this.#plan(entry));
    }
    await forEach(entries, async ({ forwarder, target, planned: [first] }) => {
      if (first?.pod && !(first.pod instanceof NoPodError))
        await prepareTunnel(forwarder.forwardTo(target, first.remote), first.pod);
    });
  }

  /** The user's own numbers are taken first, and moved ones last, so that no port loses its number to a moved one. */
  async #open(entries: readonly Entry[], isFirst: boolean): Promise<void> {
    const ports = entries.flatMap((entry) => entry.planned.map((port) => ({ entry, port, whyMoved: '' })));
    const problems = new Map<Entry, string>();
    for (const next of ports.toSorted((a, b) => Number(a.port.movable) - Number(b.port.movable))) {
      await this.#listen(next.entry, next.port, next.port.local).catch((error) => {
        next.whyMoved = (next.port.movable && WHY_MOVED[codeOf(error)]) || '';
        if (!next.whyMoved) problems.set(next.entry, messageOf(error));
      });
    }
    const tried = new Set<number>();
    for (const { entry, port } of ports.filter(({ whyMoved }) => whyMoved)) {
      for (let local = movedFrom(port.local); !entry.open.has(port) && !problems.has(entry); local++) {
        if (tried.has(local)) continue;
        tried.add(local);
        await this.#listen(entry, port, local > LAST_PORT ? 0 : local).catch((error) => {
          if (local > LAST_PORT || !WHY_MOVED[codeOf(error)]) problems.set(entry, messageOf(error));
        });
      }
    }
    for (const entry of entries) {
      if (this.#closed || problems.has(entry) || (isFirst && problems.size > 0)) this.#remove(entry);
      else this.#entries.set(entry.key, entry);
    }
    for (const { entry, port, whyMoved } of ports) this.#announce(entry, port, whyMoved);
    if (problems.size > 0) throw new ConfigError([...problems.values()]);
  }

  async #listen(entry: Entry, port: PlannedPort, local: number): Promise<void> {
    const onClient = (client: Socket): void => {
      this.#options.onConnection?.(client.localPort ?? 0);
      entry.forwarder.carry(client, entry.target, port.remote);
    };
    entry.open.set(port, await LocalPort.open(local, { ...this.#options, givesWay: port.movable }, onClient));
  }

  /** Scripts read kubectl's line, so it stays as it is for ports that were typed on the command line. */
  #announce({ title, spec, pair, open }: Entry, port: PlannedPort, whyMoved: string): void {
    const note =
      pair && spec.isTyped ? '' : ` (${title}, port ${port.remote}${whyMoved && `; ${port.local} ${whyMoved}`})`;
    for (const { address, port: local } of open.get(port)?.addresses ?? [])
      this.#options.onListening(`Forwarding from ${joinHostPort(address, local)} -> ${port.podPort}${note}`);
  }

  #remove({ key, open }: Entry): void {
    for (const local of open.values()) local.close();
    this.#entries.delete(key);
  }

  #dropUnused(): void {
    for (const [context, forwarder] of this.#forwarders) {
      const targets = [...this.#entries.values()].flatMap((entry) =>
        entry.forwarder === forwarder ? entry.target : [],
      );
      if (targets.length > 0 || !(context || this.#closed)) forwarder.keepOnly(targets);
      else if (this.#forwarders.delete(context)) forwarder.close();
    }
  }
}

function waitsOf({ title, planned }: Entry): string[] {
  return planned.flatMap(({ pod }) => (pod instanceof NoPodError ? `waiting for ${title}: ${pod.message}` : []));
}

/** Runs `act` for all entries at once, and throws one error that names each that failed. */
async function forEach(entries: readonly Entry[], act: (entry: Entry) => Promise<void>): Promise<void> {
  const problems = await Promise.all(
    entries.map((entry) => act(entry).catch((error) => `${entry.title}: ${messageOf(error)}`)),
  );
  const distinct = [...new Set(problems)].filter((problem) => problem !== undefined);
  if (distinct.length > 0) throw new ConfigError(distinct);
}
