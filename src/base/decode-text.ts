/** A text file as editors and shells save it: UTF-8 or UTF-16, with or without a BOM, with any line ending. */
export function decodeText(bytes: Uint8Array): string {
  const [first, second] = bytes;
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  const text = new TextDecoder(littleEndian ? 'utf-16le' : bigEndian ? 'utf-16be' : 'utf-8').decode(bytes);
  // Joining files leaves a BOM at the start of a line, and DOS's `copy` a Ctrl-Z at the end.
  const lines = text.replace(/\r\n?/g, '\n').replace(/^\ufeff+/gm, '');
  return lines.endsWith('\x1a') ? lines.slice(0, -1) : lines;
}
