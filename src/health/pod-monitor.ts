import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../base/errors.js';
import type { Pacer } from '../base/pacer.js';
import { notice, type Report, type Subject, subjectOf, warning } from '../model/event.js';
import { type Container, HEALTHY, type Pod, type PodHealth } from '../model/pod.js';
import type { Network } from '../model/transport.js';
import { ContainerHealth } from './container-health.js';
import { pause } from './deadline.js';
import { ALONE, type Turn } from './prober.js';
import { runHook } from './run-hook.js';
import { runProbe } from './run-probe.js';

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 30_000;
const WORST_FIRST: PodHealth['state'][] = ['Ejected', 'NotReady', 'Starting', 'Ready'];

export interface MonitorContext {
  network: Network;
  report: Report;
  /** Starts every probe and hook, so that thousands that are due at once do not hold up traffic. */
  pacer: Pacer;
  /** Apart, so that a hook does not spend its grace period waiting behind probes. */
  hookPacer: Pacer;
  /** False leaves `postStart` and `preStop` to another gateway. */
  hooks: boolean;
  onHealth(pod: Pod, health: PodHealth): void;
  onFallback(): void;
}

function cancellation(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** One pod's life as the gateway sees it: `postStart`, probes, and `preStop`. */
export class PodMonitor {
  health: PodHealth = HEALTHY;
  containers: ContainerHealth[] = [];
  /** Settles when `preStop` has ended. Undefined unless the pod is draining. */
  stopping: Promise<void> | undefined;
  readonly #context: MonitorContext;
  /** Ends whatever the present stage of its life has under way, so that no late result counts. */
  #stage = cancellation();
  #probing = false;

  constructor(
    public pod: Pod,
    context: MonitorContext,
  ) {
    this.#context = context;
  }

  /** From the beginning, as for a pod that has just appeared. */
  start(turn: Turn = ALONE): void {
    const signal = this.#nextStage();
    this.stopping = undefined;
    const starters = this.#runsHooks ? this.pod.containers.filter(({ postStart }) => postStart) : [];
    if (starters.length === 0) {
      this.#probe(turn, false);
      return;
    }
    this.#set({ state: 'Starting', reason: 'its postStart hook has not finished', settling: true });
    this.#postStart(starters, signal).then(
      () => signal.aborted || this.#probe(turn, false),
      () => {},
    );
  }

  /** A new name or port changes nothing. Edited probes start over, but hooks that have run are not run again. */
  update(pod: Pod, nextTurn: () => Turn): void {
    const probesAndHooks = (of: Pod): unknown =>
      of.containers.map(({ name, probes, postStart }) => [name, probes, !this.#probing && postStart]);
    const edited = !isDeepStrictEqual(probesAndHooks(pod), probesAndHooks(this.pod));
    this.pod = pod;
    if (!edited || this.stopping) return;
    if (!this.#probing) {
      this.start(nextTurn());
      return;
    }
    this.#nextStage();
    this.#probe(nextTurn(), this.health.state === 'Ready');
  }

  /** `routed` settles once no new request can reach the pod; `preStop` waits for that. */
  drain(why: string, skipPreStop: boolean, routed: () => Promise<unknown>): Promise<void> {
    if (this.stopping) return this.stopping;
    const signal = this.#nextStage();
    this.#set({ state: 'Draining', reason: why });
    const stoppers = this.#runsHooks && !skipPreStop ? this.pod.containers.filter(({ preStop }) => preStop) : [];
    this.stopping = routed().then(async () => {
      await Promise.all(stoppers.map((container) => this.#hook(container, 'preStop', signal)));
    });
    return this.stopping;
  }

  stop(): void {
    this.#nextStage();
  }

  get #runsHooks(): boolean {
    return this.#context.hooks && this.pod.host !== undefined;
  }

  #nextStage(): AbortSignal {
    for (const container of this.containers) container.stop();
    this.#stage.abort();
    this.#stage = cancellation();
    this.#probing = false;
    return this.#stage.signal;
  }

  async #postStart(containers: Container[], signal: AbortSignal): Promise<void> {
    for (const container of containers) {
      for (let backoffMs = FIRST_BACKOFF_MS; ; backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS)) {
        const failure = await this.#hook(container, 'postStart', signal);
        signal.throwIfAborted();
        if (failure === undefined) break;
        this.#set({ state: 'Starting', reason: failure });
        await pause(backoffMs, signal);
      }
    }
  }

  /** Resolves to the failure, if there was one. */
  async #hook(container: Container, moment: 'postStart' | 'preStop', signal: AbortSignal): Promise<string | undefined> {
    const { network, report, hookPacer, onFallback } = this.#context;
    const { host = '', graceMs } = this.pod;
    const hook = container[moment];
    const warn = (reason: string, message: string): void => report(warning(this.#subject(container), reason, message));
    const [title, reason] =
      moment === 'postStart' ? ['PostStart', 'FailedPostStartHook'] : ['PreStop', 'FailedPreStopHook'];
    const fellBack = (address: string): void => {
      onFallback();
      const fix = 'set the scheme to HTTP';
      warn(
        'LifecycleHTTPFallback',
        `${title} hook to ${address} met plain HTTP, and is sent again without TLS or Authorization; ${fix}`,
      );
    };
    try {
      const status =
        hook &&
        (await hookPacer.run(() =>
          runHook(hook, host, {
            network,
            signal,
            graceMs,
            waitForPort: moment === 'postStart',
            onFallback: fellBack,
          }),
        ));
      if (status && status >= 400)
        warn(reason, `${title} hook was answered with statuscode ${status}, and counts as completed`);
      return undefined;
    } catch (error) {
      const message = `${title} hook failed: ${messageOf(error).trim()}`;
      if (!signal.aborted) warn(reason, message);
      return message;
    }
  }

  #probe(turn: Turn, serving: boolean): void {
    const { network, report, pacer } = this.#context;
    const { host } = this.pod;
    this.#probing = true;
    this.containers = (host === undefined ? [] : this.pod.containers).map(
      (container) =>
        new ContainerHealth(container, {
          run: ({ action, timeoutSeconds }, signal) =>
            pacer.run(() => runProbe(action, host as string, timeoutSeconds, { network, signal })),
          warn: (reason, message) => report(warning(this.#subject(container), reason, message)),
          onChange: () => this.#assess(),
        }),
    );
    for (const container of this.containers) container.start(turn, serving);
    this.#assess();
  }

  /** The pod is as well as its worst container. */
  #assess(): void {
    const all = this.containers.map(({ health }) => health);
    const rank = ({ state, settling }: PodHealth): number => 2 * WORST_FIRST.indexOf(state) + (settling ? 1 : 0);
    this.#set(all.sort((a, b) => rank(a) - rank(b))[0] ?? HEALTHY);
  }

  #set(health: PodHealth): void {
    const before = this.health;
    if (isDeepStrictEqual(health, before)) return;
    this.health = health;
    this.#context.onHealth(this.pod, health);
    const { state, reason } = health;
    if (state === before.state || state === 'Starting') return;
    const subject = subjectOf('Pod', this.pod);
    const newEvent = {
      Ready: notice(subject, state, 'Pod is ready, and gets traffic'),
      Draining: notice(subject, state, `Pod gets no new requests from its services: ${reason}`),
      NotReady: warning(subject, state, `Pod gets no traffic: ${reason}`),
      Ejected: warning(subject, state, `Pod is ejected, and its connections are closed: ${reason}`),
    }[state];
    this.#context.report(newEvent);
  }

  #subject({ name }: Container): Subject {
    return { ...subjectOf('Pod', this.pod), fieldPath: `spec.containers{${name}}` };
  }
}
