import { quoted } from './text.js';

const MS_PER: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const BYTES_PER: Record<string, number> = { '': 1, k: 1e3, M: 1e6, G: 1e9, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30 };

/** Node's timers fire at once when given more than this, about 24 days. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Reads a duration as Kubernetes flags spell it: `500ms`, `30s`, `1m30s` or `0`. */
export function parseDurationMs(text: string): number {
  if (text === '0') return 0;
  if (!/^(\d+(\.\d+)?(ms|s|m|h))+$/.test(text)) {
    throw new Error(`${quoted(text)} is not a duration such as 500ms, 30s or 5m`);
  }
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(/([\d.]+)(ms|s|m|h)/g))
    total += Number(amount) * (MS_PER[unit] ?? 0);
  if (total > MAX_TIMER_MS) throw new Error(`${quoted(text)} is longer than the most allowed, 596h`);
  return Math.ceil(total);
}

export function formatDuration(ms: number): string {
  if (ms % 1000 !== 0) return `${ms}ms`;
  return ms >= 120_000 && ms % 60_000 === 0 ? `${ms / 60_000}m` : `${ms / 1000}s`;
}

/** Reads a size as Kubernetes spells it: `512`, `64Ki` or `10M`. */
export function parseBytes(text: string, maxGi = 1): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)(k|M|G|Ki|Mi|Gi)?$/.exec(text) ?? [];
  const bytes = Math.floor(Number(amount) * (BYTES_PER[unit] ?? 0));
  if (!(bytes >= 1 && bytes <= maxGi * 2 ** 30))
    throw new Error(`${quoted(text)} is not a size such as 64Ki or 8Mi, up to ${maxGi}Gi`);
  return bytes;
}

export function formatBytes(bytes: number): string {
  if (bytes % 2 ** 20 === 0) return `${bytes / 2 ** 20}Mi`;
  return bytes % 1024 === 0 ? `${bytes / 1024}Ki` : `${bytes} bytes`;
}

export function parseCount(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new Error(`${quoted(text)} is not a whole number of 1 or more`);
  return Number(text);
}

export interface Rate {
  count: number;
  periodMs: number;
}

/** Reads `10/s`, `600/m` or `1000/h`. */
export function parseRate(text: string): Rate {
  const [, count, unit = ''] = /^([1-9]\d{0,8}) ?\/ ?([smh])$/.exec(text) ?? [];
  if (!count) throw new Error(`${quoted(text)} is not a rate such as 10/s, 600/m or 1000/h`);
  return { count: Number(count), periodMs: MS_PER[unit] as number };
}

export function formatRate({ count, periodMs }: Rate): string {
  return `${count}/${Object.keys(MS_PER).find((unit) => MS_PER[unit] === periodMs)}`;
}

export function parseBoolean(text: string): boolean {
  if (/^(true|yes|on|1)$/i.test(text)) return true;
  if (/^(false|no|off|0)$/i.test(text)) return false;
  throw new Error(`${quoted(text)} is neither true nor false`);
}

export function parseChoice<const T extends string>(text: string, choices: readonly T[]): T {
  const choice = choices.find((candidate) => candidate === text);
  if (choice === undefined) throw new Error(`${quoted(text)} is not one of ${choices.join(', ')}`);
  return choice;
}
