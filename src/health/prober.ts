import { MAX_TIMER_MS } from '../base/units.js';
import type { Probe, ProbeOutcome, ProbeType } from '../model/probe.js';
import { emptyHistogram, observe } from '../model/traffic.js';

const MAX_RECENT = 20;
/** The gap between the turns of two pods. Many pods go round the period several times. */
const GAP_MS = 50;
/** Turns fall on a grid, because waking for a few probes at once costs half as much as waking for each. */
const SLOT_MS = 250;
/** The first probes of pods that appear together are due 1 ms apart, and after this long at the latest. */
const FIRST_ROUND_MS = 3000;

/** A probe that has never passed runs again after a quarter of the time that it has been failing, or this. */
const MIN_EARLY_MS = 200;

export interface ProberHooks {
  run(signal: AbortSignal): Promise<ProbeOutcome>;
  onOutcome(outcome: ProbeOutcome): void;
  /** Whether the gateway can afford a run before its turn. */
  mayRunEarly(): boolean;
}

/** A pod's place among those that appeared together. */
export interface Turn {
  rank: number;
  /** How long after the first of them it appeared. */
  lateMs: number;
}

export const ALONE: Turn = { rank: 0, lateMs: 0 };

/** Runs one probe on its schedule, and counts its results toward the thresholds. */
export class Prober {
  /** The verdict. Undefined until a threshold has been reached. */
  passing: boolean | undefined;
  /** In a row, and no higher than the threshold. */
  failures = 0;
  successes = 0;
  /** Oldest first. */
  readonly recent: (ProbeOutcome & { time: number })[] = [];
  readonly totals = { successful: 0, failed: 0 };
  readonly durations = emptyHistogram();
  readonly #hooks: ProberHooks;
  readonly #stopped = new AbortController();
  /** Node makes a controller's signal on first use, which would be too slow for the thousands of first probes that fall due together. */
  readonly #signal = this.#stopped.signal;
  #timer: NodeJS.Timeout | undefined;
  #firstTimer: NodeJS.Timeout | undefined;
  #earlyTimer: NodeJS.Timeout | undefined;
  /** The pod waits for it to pass for the first time. */
  #awaited = false;
  #firstFailureAt: number | undefined;
  #delayOver = false;
  #held = false;
  #running = false;
  /** Its turn came while it was held or still running. */
  #due = false;

  constructor(
    readonly type: ProbeType,
    readonly probe: Probe,
    hooks: ProberHooks,
  ) {
    this.#hooks = hooks;
  }

  /** `Liveness probe failed (1/3, will be ignored): CAUSE`, for the latest failure. */
  get failureMessage(): string {
    const { failureThreshold } = this.probe;
    const cause = this.recent.findLast(({ result }) => result === 'failure')?.message;
    const ignored = this.failures < failureThreshold ? ', will be ignored' : '';
    return `${this.type} probe failed (${this.failures}/${failureThreshold}${ignored}): ${cause}`;
  }

  /**
   * The first run comes soon after the initial delay. The first period is then stretched or cut by up to half,
   * so that pods which appeared together take their later turns spread over the whole period.
   */
  start({ rank, lateMs }: Turn, held: boolean): void {
    const periodMs = this.probe.periodSeconds * 1000;
    const staggerMs = Math.max(0, Math.min(rank, FIRST_ROUND_MS) - lateMs);
    const offsetMs = Math.floor((rank * GAP_MS) / SLOT_MS) * SLOT_MS;
    const leadMs = (lateMs + staggerMs + offsetMs) % periodMs;
    const firstMs = this.probe.initialDelaySeconds * 1000 + staggerMs;
    this.#held = held;
    this.#awaited = this.type !== 'Liveness' && !this.passing;
    // Both are set now, so that a first round that runs late does not bunch up the later ones.
    this.#firstTimer = setTimeout(() => this.#tick(), Math.min(firstMs, MAX_TIMER_MS));
    this.#schedule(firstMs + periodMs - leadMs + (leadMs > periodMs / 2 ? periodMs : 0));
  }

  /** Lets it run, and runs it now unless its initial delay is still on. */
  kick(): void {
    this.#held = false;
    if (this.#delayOver && !this.#signal.aborted) this.#beginPeriod();
  }

  /** Forgets the verdict, so that a threshold must be reached again. */
  reset(): void {
    this.passing = undefined;
    this.successes = 0;
  }

  stop(): void {
    clearTimeout(this.#firstTimer);
    clearTimeout(this.#earlyTimer);
    clearTimeout(this.#timer);
    this.#stopped.abort();
  }

  #schedule(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#beginPeriod(), Math.min(ms, MAX_TIMER_MS));
  }

  #beginPeriod(): void {
    this.#schedule(this.probe.periodSeconds * 1000);
    this.#tick();
  }

  /** A failure of an `early` run is not counted. */
  #tick(early = false): void {
    clearTimeout(this.#earlyTimer);
    this.#delayOver = true;
    this.#due = this.#held || this.#running;
    if (this.#due || this.#signal.aborted) return;
    this.#running = true;
    void this.#hooks.run(this.#signal).then((outcome) => {
      this.#running = false;
      if (this.#signal.aborted) return;
      const failed = outcome.result === 'failure';
      // Successes in a row are a period apart, so the period begins with this one.
      if (early && !failed && this.probe.successThreshold > 1) this.#schedule(this.probe.periodSeconds * 1000);
      if (!early || !failed) {
        this.#count(outcome);
        this.#hooks.onOutcome(outcome);
      }
      if (this.#due) this.#tick();
      else if (failed && this.#awaited) this.#scheduleEarly();
    });
  }

  #scheduleEarly(): void {
    this.#firstFailureAt ??= performance.now();
    const waitMs = Math.max(MIN_EARLY_MS, (performance.now() - this.#firstFailureAt) / 4);
    if (this.#signal.aborted || waitMs >= this.probe.periodSeconds * 1000) return;
    this.#earlyTimer = setTimeout(() => (this.#hooks.mayRunEarly() ? this.#tick(true) : this.#scheduleEarly()), waitMs);
  }

  #count(outcome: ProbeOutcome): void {
    const { successThreshold, failureThreshold } = this.probe;
    const failed = outcome.result === 'failure';
    this.failures = failed ? Math.min(this.failures + 1, failureThreshold) : 0;
    this.successes = failed ? 0 : Math.min(this.successes + 1, successThreshold);
    if (this.failures === failureThreshold) this.passing = false;
    if (this.successes === successThreshold) this.passing = true;
    if (this.passing) this.#awaited = false;
    this.totals[failed ? 'failed' : 'successful']++;
    observe(this.durations, outcome.durationMs / 1000);
    if (this.recent.push({ ...outcome, time: Date.now() }) > MAX_RECENT) this.recent.shift();
  }
}
