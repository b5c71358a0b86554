import { quoted } from './text.js';

/** From this length on, a word is still recognized with two slips in it. */
const LONG_WORD = 8;
const MOST_LISTED = 8;

/** Letter case, punctuation and invisible characters make no other word. */
function lettersOf(text: string): string {
  return text
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\d]/gu, '');
}

/** How many letters must be added, dropped, changed or swapped with a neighbour, or Infinity if more than `most`. */
function slipsBetween(a: string, b: string, most: number): number {
  if (a === b) return 0;
  if (most === 0 || Math.abs(a.length - b.length) > most) return Number.POSITIVE_INFINITY;
  let at = 0;
  while (a[at] === b[at]) at++;
  const without = (fromA: number, fromB: number): number =>
    slipsBetween(a.slice(at + fromA), b.slice(at + fromB), most - 1);
  const isSwap = a[at] === b[at + 1] && a[at + 1] === b[at];
  return 1 + Math.min(without(1, 0), without(0, 1), without(1, 1), isSwap ? without(2, 2) : Number.POSITIVE_INFINITY);
}

/** Gives the word that a text was most likely meant to be, which may be the text itself, or undefined if none is close. */
export type Speller = (text: string) => string | undefined;

export function spellerOf(words: readonly string[]): Speller {
  const known = words.map((word) => ({ word, letters: lettersOf(word) }));
  return (text) => {
    const given = lettersOf(text);
    let best: string | undefined;
    let fewest = Number.POSITIVE_INFINITY;
    for (const { word, letters } of known) {
      const slips = slipsBetween(given, letters, letters.length < LONG_WORD ? 1 : 2);
      if (slips < fewest) [best, fewest] = [word, slips];
    }
    return best;
  };
}

/** The message for a name that is not among the `known`. It suggests the nearest, or else lists them if they are few. */
export function whyUnknown(noun: string, name: string, known: readonly string[]): string {
  const meant = spellerOf(known)(name);
  const all = known.length <= MOST_LISTED ? `; the ${noun}s are ${known.join(', ')}` : '';
  return `unknown ${noun} ${quoted(name)}${meant ? `; did you mean ${meant}?` : all}`;
}
