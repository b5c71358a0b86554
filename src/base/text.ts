const MAX_LISTED = 8;

/** Names for an error message: `a, b, c and 5 more`. */
export function listed(names: readonly (string | number)[]): string {
  const more = names.length - MAX_LISTED;
  return names.slice(0, MAX_LISTED).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

/** Somebody else's text in quotes, on one line and of bounded length. A no-break space is spelt out, or it would look plain. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 300 ? `${text.slice(0, 300)}…` : text).replaceAll('\u00a0', '\\u00a0');
}

/** Spells out control characters, so that the text cannot start a line or drive a terminal. */
export function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function escapeByte(byte: number): string {
  return `%${byte.toString(16).toUpperCase().padStart(2, '0')}`;
}

/** A request line is read as one character for each byte. This percent-encodes those beyond ASCII, one by one. */
export function escapeHighBytes(raw: string): string {
  return raw.replace(/[\x80-\xff]/g, (byte) => escapeByte(byte.charCodeAt(0)));
}

/** A copy of latin1 text that is to be kept for long. A slice would keep alive all that it was cut from, such as a whole head. */
export function detached(text: string): string {
  return Buffer.from(text, 'latin1').toString('latin1');
}

/** One word of a command to paste. A backslash stands outside the quotes, since fish gives it a meaning inside them. */
export function shellWord(text: string): string {
  return /^\w[\w@:./+-]*$|^--?[a-z-]+$|^\/[\w./-]*$/.test(text) ? text : `'${text.replace(/['\\]/g, "'\\$&'")}'`;
}
