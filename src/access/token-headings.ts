// A token file has no heading, but a spreadsheet saves one, and its first title would be a token that anyone can guess.
// No list of words can find every heading, so a row that stands where one might has to show that it is none.

const TOKEN_TITLE = /^(?:(?:access|api|auth|bearer|static)[ _-]?)?(?:token|secret|password|key|credential)s?$/i;
const USER_TITLE = /^(?:user|owner|login|account|e-?mail|(?:user|full)?[ _-]?name)s?$/i;
const ID_TITLE = /(?:^|[ _-])(?:(?:u|uu|user)?id|no\.?|nr|number|#)$/i;
const MIN_RANDOM_LENGTH = 16;
/** A title such as k8sServiceAccountToken has fewer digits than this, and fewer places where a new word begins. */
const MIN_RANDOM_SIGNS = 6;

export type Place = 'only' | 'first' | 'later';

export function isTokenTitle(text: string): boolean {
  return TOKEN_TITLE.test(text);
}

function looksRandom(token: string): boolean {
  const signs = [/\d/g, /[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[a-zA-Z])/g].map((sign) => token.match(sign)?.length ?? 0);
  return token.length >= MIN_RANDOM_LENGTH && !/\s/.test(token) && Math.max(...signs) >= MIN_RANDOM_SIGNS;
}

/** The titles that programs make up, such as Column1,Column2,Column3 or 0,1,2. */
function isNumberedTitles(cells: readonly string[]): boolean {
  return (
    cells.length > 1 && new Set(cells.map((cell) => cell.replace(/\d{1,2}$/, ''))).size === 1 && new Set(cells).size > 1
  );
}

function isSurelyData([token = '', user, uid = '', groups = '']: readonly string[]): boolean {
  const isId = /\d$|\d.*\d.*\d/.test(uid);
  // No heading has one title twice, or a list as a title.
  return looksRandom(token) || isId || user === uid || /[,:]./.test(groups);
}

/** `place` counts the rows that are not comments or headings. */
export function kindOfRow(cells: readonly string[], place: Place): 'data' | 'heading' | 'either' {
  const [token = '', user, uid = ''] = cells;
  if (isNumberedTitles(cells.slice(0, 3))) return 'either';
  if (isSurelyData(cells)) return 'data';
  // A heading is passed over only if it names the columns in the order that they are read in.
  if (TOKEN_TITLE.test(token)) return USER_TITLE.test(user ?? '') && ID_TITLE.test(uid) ? 'heading' : 'either';
  // A token alone in its file heads nothing.
  if (user === undefined) return place === 'first' ? 'either' : 'data';
  // Sorting a sheet, or joining two files, leaves a heading further down.
  return place !== 'later' || /^[\p{L} ]+$/u.test(token) ? 'either' : 'data';
}
