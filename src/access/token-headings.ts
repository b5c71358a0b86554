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

/** A number, `uid7`, or something as long as a UUID. A title such as Column3 has a digit too. */
function looksLikeId(uid: string): boolean {
  return /^(?:u(?:id|ser)?[-_]?)?\d+$|\d.*\d.*\d/i.test(uid);
}

/** `place` counts the rows that are not comments or headings. */
export function kindOfRow(cells: readonly string[], place: Place): 'data' | 'heading' | 'either' {
  const [token = '', user, uid = '', groups = ''] = cells.map((cell) => cell.replace(/^<(.*)>$/, '$1'));
  if (isNumberedTitles(cells.slice(0, 3))) return 'either';
  if (looksRandom(token) || looksLikeId(uid)) return 'data';
  // Files from Kubernetes' own set-up scripts repeat the name as the uid, and have its groups.
  if ((user === uid && !USER_TITLE.test(uid)) || /^system:/.test(groups)) return 'data';
  const namesColumns = USER_TITLE.test(user ?? '') && ID_TITLE.test(uid);
  // A heading is passed over only if it names the columns in the order that they are read in.
  if (TOKEN_TITLE.test(token)) return namesColumns ? 'heading' : 'either';
  // A bare token can be a heading only as the first of several rows.
  if (user === undefined) return place === 'first' ? 'either' : 'data';
  // Sorting a sheet, or joining two files, leaves a heading further down.
  return place !== 'later' || namesColumns || /^[\p{L} ]+$/u.test(token) ? 'either' : 'data';
}
