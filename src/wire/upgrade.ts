import { tokensOf } from './headers.js';

/** Whether a 101's `Upgrade` names only what was offered. A version may be left out on either side. */
export function wasOffered(chosen: string | undefined, offered: string): boolean {
  const withoutVersion = (protocol: string): string => protocol.split('/', 1)[0] as string;
  const offers = new Set(tokensOf(offered));
  const names = new Set([...offers].map(withoutVersion));
  const choices = tokensOf(chosen);
  const isOffered = (choice: string): boolean =>
    offers.has(choice) || offers.has(withoutVersion(choice)) || names.has(choice);
  return choices.length > 0 && choices.every(isOffered);
}

/** The protocols of an `Upgrade` that may be tunnelled. Never `h2c`: that would carry requests past routing and access. */
export function tunnellable(offered: string): string | undefined {
  const offers = offered.split(',').map((offer) => offer.trim());
  return offers.filter((offer) => offer && !/^(h2c?|http)(\/|$)/i.test(offer)).join(', ') || undefined;
}
