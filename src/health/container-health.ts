import { type Container, HEALTHY, type PodHealth } from '../model/pod.js';
import { PROBE_TYPES, type Probe, type ProbeOutcome, type ProbeType } from '../model/probe.js';
import { Prober, type Turn } from './prober.js';

export interface ContainerHooks {
  run(probe: Probe, signal: AbortSignal): Promise<ProbeOutcome>;
  warn(reason: 'Unhealthy' | 'ProbeWarning', message: string): void;
  onChange(): void;
  mayRunEarly(): boolean;
}

/** Why a probe that has not passed keeps its pod out. */
function waitingFor(prober: Prober): PodHealth {
  const { type, probe, recent, failures, successes, passing } = prober;
  const state = passing === false ? 'NotReady' : 'Starting';
  const last = recent.at(-1);
  if (!last) return { state, reason: `${type} probe has not run yet`, settling: probe.initialDelaySeconds === 0 };
  if (failures === probe.failureThreshold) return { state, reason: prober.failureMessage };
  if (failures > 0) return { state, reason: `${type} probe failed, and has yet to pass: ${last.message}` };
  return {
    state,
    reason: `${type} probe has passed ${successes} of the ${probe.successThreshold} times in a row that it must`,
  };
}

/** One container's three probes, and what they say together. */
export class ContainerHealth {
  readonly probers: Partial<Record<ProbeType, Prober>> = {};
  readonly #hooks: ContainerHooks;
  #ejected = false;

  constructor(
    readonly container: Container,
    hooks: ContainerHooks,
  ) {
    this.#hooks = hooks;
    for (const type of PROBE_TYPES) {
      const probe = container.probes[type];
      if (!probe) continue;
      const prober: Prober = new Prober(type, probe, {
        run: (signal) => hooks.run(probe, signal),
        onOutcome: (outcome) => this.#onOutcome(prober, outcome),
        mayRunEarly: hooks.mayRunEarly,
      });
      this.probers[type] = prober;
    }
  }

  /** The probe for which a kubelet would restart the container. */
  get fatal(): Prober | undefined {
    return [this.probers.Startup, this.probers.Liveness].find((prober) => prober?.passing === false);
  }

  get health(): PodHealth {
    const { Startup: startup, Readiness: readiness } = this.probers;
    const { fatal } = this;
    if (fatal) return { state: 'Ejected', reason: fatal.failureMessage };
    const waiting = [startup, readiness].find((prober) => prober && !prober.passing);
    return waiting ? waitingFor(waiting) : HEALTHY;
  }

  /** `serving` is for a pod whose probes were edited: it keeps its traffic until the new ones say otherwise. */
  start(turn: Turn, serving: boolean): void {
    const { Startup: startup, Readiness: readiness, Liveness: liveness } = this.probers;
    if (serving) for (const prober of [startup, readiness]) if (prober) prober.passing = true;
    const held = startup !== undefined && !serving;
    if (held) startup.start(turn, false);
    readiness?.start(turn, held);
    liveness?.start(turn, held);
  }

  stop(): void {
    for (const prober of Object.values(this.probers)) prober.stop();
  }

  #onOutcome(prober: Prober, { result, message }: ProbeOutcome): void {
    const { Readiness: readiness, Liveness: liveness } = this.probers;
    if (result === 'failure') this.#hooks.warn('Unhealthy', prober.failureMessage);
    if (result === 'warning') this.#hooks.warn('ProbeWarning', `${prober.type} probe warning: ${message}`);
    if (prober.type === 'Startup' && prober.passing) {
      prober.stop();
      readiness?.kick();
      liveness?.kick();
    }
    if (prober === liveness && this.#ejected !== (prober.passing === false)) {
      // What readiness said before the ejection may have been about a process that is gone.
      this.#ejected = !this.#ejected;
      if (this.#ejected) readiness?.reset();
      else readiness?.kick();
    }
    this.#hooks.onChange();
  }
}
