import { isDeepStrictEqual } from 'node:util';
import { ignoreError } from '../base/errors.js';
import type { Pacer } from '../base/pacer.js';
import { pause, sharedAborter } from '../base/timeouts.js';
import { formatDuration } from '../base/units.js';
import { notice, subjectOf, warning } from '../model/event.js';
import { type Container, HEALTHY, type Pod, type PodHealth } from '../model/pod.js';
import type { ProbeType } from '../model/probe.js';
import { ContainerHealth } from './container-health.js';
import { containerSubject, type HookContext, type Moment, runPodHook } from './hooks.js';
import { ALONE, type Prober, type Turn } from './prober.js';
import { Restarter } from './restarter.js';
import { runProbe } from './run-probe.js';

const FIRST_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 30_000;
const WORST_FIRST: PodHealth['state'][] = ['Ejected', 'NotReady', 'Starting', 'Ready'];

const BEFORE_POST_START: PodHealth = {
  state: 'Starting',
  reason: 'its postStart hook has not finished',
  settling: true,
};

export interface MonitorContext extends HookContext {
  /** Starts every probe, so that thousands that are due at once do not hold up traffic. */
  pacer: Pacer;
  /** False leaves `postStart`, `preStop` and restarts to another gateway. */
  hooks: boolean;
  onHealth(pod: Pod, health: PodHealth): void;
  mayRunEarly(): boolean;
  /** Settles once the table has the health of this moment, so that no new request reaches a pod that is out. */
  routed(): Promise<unknown>;
}

/** One pod's life as the gateway sees it: `postStart`, probes, restarts, and `preStop`. */
export class PodMonitor {
  health: PodHealth = HEALTHY;
  containers: ContainerHealth[] = [];
  /** Settles when `preStop` has ended. Undefined unless the pod is draining. */
  stopping: Promise<void> | undefined;
  readonly #context: MonitorContext;
  /** Ends whatever the present stage of its life has under way, so that no late result counts. */
  #stage = sharedAborter();
  #probing = false;
  #restarting = false;
  #restarter: Restarter | undefined;
  #backoff: AbortController | undefined;
  /** The container that has had its `preStop`, and waits for its restart. */
  #stopped: string | undefined;
  /** The probe that caused a restart which was not done. The pod stays out until that has a verdict again. */
  #stillFailed: { name: string; type: ProbeType; health: PodHealth } | undefined;

  constructor(
    public pod: Pod,
    context: MonitorContext,
  ) {
    this.#context = context;
  }

  get restarts(): number {
    return this.#restarter?.count ?? 0;
  }

  /** Starts `postStart` and the probes from the beginning, as for a pod that has just appeared. */
  start(turn: Turn = ALONE): void {
    const signal = this.#nextStage();
    this.stopping = undefined;
    const starters = this.#runsHooks ? this.pod.containers.filter(({ postStart }) => postStart) : [];
    if (starters.length === 0) {
      this.#probe(turn, false);
      return;
    }
    this.#set(BEFORE_POST_START);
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
    if (pod.restartCommand !== this.pod.restartCommand) this.#backoff?.abort();
    this.pod = pod;
    if (!edited || this.stopping || this.#restarting) return;
    if (!this.#probing) {
      this.start(nextTurn());
      return;
    }
    this.#nextStage();
    this.#probe(nextTurn(), this.health.state === 'Ready');
  }

  /** `preStop` waits until no new request can reach the pod. */
  drain(why: string, skipPreStop: boolean): Promise<void> {
    if (this.stopping) return this.stopping;
    const running = this.pod.containers.filter(({ name }) => name !== this.#stopped);
    const signal = this.#nextStage();
    this.#set({ state: 'Draining', reason: why });
    const stoppers = this.#runsHooks && !skipPreStop ? running.filter(({ preStop }) => preStop) : [];
    this.stopping = this.#context.routed().then(async () => {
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
    this.#stage = sharedAborter();
    this.#backoff?.abort();
    this.#probing = this.#restarting = false;
    this.#stopped = this.#stillFailed = undefined;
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

  #hook(container: Container, moment: Moment, signal: AbortSignal): Promise<string | undefined> {
    return runPodHook(this.pod, container, moment, signal, this.#context);
  }

  /** In the kubelet's order: `Killing`, `preStop`, any backoff, the restart, and `postStart`. */
  async #restart({ container, health }: ContainerHealth, { type, probe }: Prober): Promise<void> {
    const { report, routed } = this.#context;
    const subject = containerSubject(this.pod, container);
    const signal = this.#nextStage();
    this.#restarting = true;
    this.#restarter ??= new Restarter();
    let isRestarted = false;
    for (let cause = `${type.toLowerCase()} probe`; ; cause = 'postStart hook') {
      report(notice(subject, 'Killing', `Container ${container.name} failed ${cause}, will be restarted`));
      this.#set(health);
      await routed();
      await this.#hook(container, 'preStop', signal);
      signal.throwIfAborted();
      this.#stopped = container.name;
      await this.#backOff(this.#restarter.nextBackoffMs(), container, health, signal);
      // A reload may have changed it by now.
      const command = this.pod.restartCommand;
      const failure = command && (await this.#restarter.run(command, this.pod, container.name, probe.action));
      isRestarted = command !== undefined && failure === undefined;
      if (isRestarted) report(notice(subject, 'Started', `Restarted container ${container.name}`));
      if (failure)
        report(warning(subject, 'FailedRestart', `Restart of container ${container.name} failed: ${failure}`));
      signal.throwIfAborted();
      this.#stopped = undefined;
      // Also after a failure: `preStop` has run, and the app may recover by itself.
      if (container.postStart && isRestarted) this.#set(BEFORE_POST_START);
      const hookFailure = await this.#hook(container, 'postStart', signal);
      signal.throwIfAborted();
      if (hookFailure === undefined || command === undefined) break;
      health = { state: 'Ejected', reason: hookFailure };
    }
    this.#restarting = false;
    this.#stillFailed = isRestarted ? undefined : { name: container.name, type, health };
    this.#probe(ALONE, false);
  }

  async #backOff(ms: number, container: Container, { reason }: PodHealth, signal: AbortSignal): Promise<void> {
    if (ms === 0) return;
    const message = `Back-off ${formatDuration(ms)} restarting failed container ${container.name}`;
    this.#context.report(warning(containerSubject(this.pod, container), 'BackOff', message));
    this.#set({ state: 'Ejected', reason: `${message}: ${reason}` });
    this.#backoff = new AbortController();
    await pause(ms, this.#backoff.signal).catch(ignoreError);
    signal.throwIfAborted();
  }

  #probe(turn: Turn, serving: boolean): void {
    const { network, report, pacer, mayRunEarly } = this.#context;
    const { host } = this.pod;
    this.#probing = true;
    this.containers = (host === undefined ? [] : this.pod.containers).map(
      (container) =>
        new ContainerHealth(container, {
          run: ({ action, timeoutSeconds }, signal) =>
            pacer.run(() => runProbe(action, host as string, timeoutSeconds, { network, signal })),
          warn: (reason, message) => report(warning(containerSubject(this.pod, container), reason, message)),
          mayRunEarly,
          onChange: () => this.#assess(),
        }),
    );
    for (const container of this.containers) container.start(turn, serving);
    this.#assess();
  }

  /** The pod is as well as its worst container. */
  #assess(): void {
    const failed = this.containers.find(({ fatal }) => fatal);
    if (failed?.fatal && this.pod.restartCommand && this.#runsHooks) {
      // A stage rejects only when another has taken over.
      this.#restart(failed, failed.fatal).catch(ignoreError);
      return;
    }
    const earlier = this.#stillFailed;
    const all = this.containers.map(({ container, probers, health }) => {
      const prober = earlier?.name === container.name ? probers[earlier.type] : undefined;
      return earlier && prober && prober.passing === undefined ? earlier.health : health;
    });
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
}
