// A process that parses manifest files for the gateway, and answers each message with one of its own.
import { serialize } from 'node:v8';
import { type Entry, readManifest } from '../manifests/manifest.js';
import type { ToParser } from './parser-process.js';

/** Few enough for the gateway to take in within a millisecond or two. */
const ENTRIES_AT_ONCE = 100;

let chunks: Uint8Array[] = [];
let entries: Iterator<Entry> = [].values();

function nextEntries(): Entry[] {
  const batch: Entry[] = [];
  while (batch.length < ENTRIES_AT_ONCE) {
    const next = entries.next();
    if (next.done) break;
    batch.push(next.value);
  }
  return batch;
}

process.on('message', (message: ToParser) => {
  if (message.kind === 'bytes') chunks.push(message.chunk);
  if (message.kind === 'parse') {
    entries = readManifest(Buffer.concat(chunks), message.job);
    chunks = [];
  }
  // Sent as bytes, so that the gateway can see their size before it unpacks them.
  process.send?.(serialize(message.kind === 'next' ? nextEntries() : []));
});
