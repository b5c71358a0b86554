import { tokensOf } from './headers.js';

/** Whether a 101's `Upgrade` names only what was offered. A version may be left out on either side. */
export function wasOffered(chosen: string | undefined, offered: string): boolean {
  const offers = tokensOf(offered);
  const choices = tokensOf(chosen);
  const same = (a: string, b: string): boolean => a === b || a.startsWith(`${b}/`) || b.startsWith(`${a}/`);
  return choices.length > 0 && choices.every((choice) => offers.some((offer) => same(choice, offer)));
}

/** The protocols of an `Upgrade` that may be tunnelled. Never `h2c`: that would carry requests past routing and access. */
export function tunnellable(offered: string): string | undefined {
  const offers = offered.split(',').map((offer) => offer.trim());
  return offers.filter((offer) => offer && !/^(h2c?|http)(\/|$)/i.test(offer)).join(', ') || undefined;
}
