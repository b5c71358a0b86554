const ENCODING_BY_BOM: Record<string, string> = { '255,254': 'utf-16le', '254,255': 'utf-16be' };

/**
 * Decodes a file as https://encoding.spec.whatwg.org/#decode does: it is UTF-8 unless a BOM says otherwise, as
 * PowerShell's does. Line endings become LF.
 */
export function decodeText(bytes: Uint8Array): string {
  const text = new TextDecoder(ENCODING_BY_BOM[bytes.subarray(0, 2).join()] ?? 'utf-8').decode(bytes);
  // Joining files leaves a BOM at the start of a line, and DOS's `copy` a Ctrl-Z at the end.
  const lines = text.replace(/\r\n?/g, '\n').replace(/^\ufeff+/gm, '');
  return lines.endsWith('\x1a') ? lines.slice(0, -1) : lines;
}
