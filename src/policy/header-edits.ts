import { plainName } from '../model/own-headers.js';
import type { HeaderEdits } from '../model/settings.js';
import { type RawHeaders, withoutHeaders } from '../wire/headers.js';

/** Drops every spelling of the names that the edits set or remove. Trailers and interim replies get only this. */
export function withoutEdited(fields: RawHeaders, edits: HeaderEdits | undefined): RawHeaders {
  return edits ? withoutHeaders(fields, (name) => edits.replaced.includes(plainName(name))) : fields;
}

export function withEdits(headers: RawHeaders, edits: HeaderEdits | undefined): RawHeaders {
  return edits ? withoutEdited(headers, edits).concat(edits.added) : headers;
}
