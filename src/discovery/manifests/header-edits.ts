import { quoted } from '../../base/text.js';
import { isIdentityHeader, plainName } from '../../model/own-headers.js';
import type { HeaderEdits } from '../../model/settings.js';

const LINE = /^(?:-\s*([\w!#$%&'*+.^`|~-]+)|(\w[\w!#$%&'*+.^`|~-]*)[ \t]*:[ \t]*(.*))$/s;
const FRAMING =
  /^(?:connection|keep-alive|proxy-(?:connection|authenticate|authentication-info|authorization)|te|trailer|transfer-encoding|upgrade|http2-settings|expect|content-(?:length|encoding|range)|sec-websocket-.*)$/;
const THE_GATEWAYS = /^(?:forwarded|x-forwarded-(?:for|host|proto|prefix|uri)|x-request-id|max-forwards|slashgate-.*)$/;

function checkName(name: string, inRequests: boolean): void {
  const plain = plainName(name);
  if (plain === 'host') throw new Error('Host cannot be edited here; use the setting host');
  if (FRAMING.test(plain))
    throw new Error(`${quoted(name)} frames the message or belongs to one connection, so it cannot be edited`);
  if (inRequests && (THE_GATEWAYS.test(plain) || isIdentityHeader(name)))
    throw new Error(`${quoted(name)} is the gateway's own, so it cannot be edited`);
}

/** Reads lines of `Name: value` and `-Name`. No message quotes a value, which may be a secret. */
export function parseHeaderEdits(text: string, inRequests: boolean): HeaderEdits {
  const edits: HeaderEdits = { replaced: [], added: [] };
  for (const [i, line] of text.split('\n').entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const [, removed, set, value = ''] = LINE.exec(line.trim()) ?? [];
    const name = removed ?? set;
    if (name === undefined) throw new Error(`line ${i + 1} is neither "Name: value" nor "-Name"`);
    checkName(name, inRequests);
    if (/[^\P{Cc}\t]/u.test(value)) throw new Error(`the value of ${quoted(name)} has a control character`);
    if (!edits.replaced.includes(plainName(name))) edits.replaced.push(plainName(name));
    // Headers travel as one character for each byte.
    if (set) edits.added.push(set, Buffer.from(value).toString('latin1'));
  }
  return edits;
}
