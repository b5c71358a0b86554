import { type ChildProcess, fork } from 'node:child_process';
import { deserialize } from 'node:v8';
import { ignoreError } from '../../base/errors.js';
import { heapLimitBytes } from '../../base/heap.js';
import { ConfigError } from '../../model/errors.js';
import type { Entry, ParseJob } from '../manifests/manifest.js';
import { outOfMemory, requireRoom } from './memory.js';

export type ToParser = { kind: 'bytes'; chunk: Uint8Array } | { kind: 'parse'; job: ParseJob } | { kind: 'next' };

const CHUNK_BYTES = 1 << 20;
/** Objects in the heap are up to this many times larger than their serialized form. */
const UNPACKED_RATIO = 8;
const MIN_HEAP_BYTES = 48 * 2 ** 20;

/** As much as the gateway may have, but no more than its container has left: the kernel might end both. */
function parserHeapBytes(): number {
  const left = (process.constrainedMemory() || Number.POSITIVE_INFINITY) - process.memoryUsage.rss();
  return Math.max(MIN_HEAP_BYTES, Math.min(heapLimitBytes(), left / 2));
}

/**
 * Parses manifest files in a process of its own. A thread would not do: one that runs out of memory in a single
 * large step, such as `JSON.parse`, takes its whole process along.
 */
export class ParserProcess {
  readonly #heapBytes = parserHeapBytes();
  readonly #child: ChildProcess;
  /** Resolves to how it ended. */
  readonly #ended: Promise<string>;
  #hasEnded = false;
  #stderr = '';
  #onAnswer: (answer: Uint8Array | undefined) => void = ignoreError;

  constructor() {
    this.#child = fork(new URL('./parser-main.js', import.meta.url), {
      execArgv: [`--max-old-space-size=${Math.floor(this.#heapBytes / 2 ** 20)}`],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      // A SIGHUP to the gateway's process group must not end it. It ends by itself when the gateway is gone.
      detached: process.platform !== 'win32',
    });
    this.#child.stderr?.on('data', (data) => {
      this.#stderr = (this.#stderr + data).slice(0, 8192);
    });
    // Under `node --watch`, Node sends messages of its own.
    this.#child.on('message', (answer) => answer instanceof Uint8Array && this.#onAnswer(answer));
    this.#ended = new Promise((resolve) => {
      this.#child.on('error', (error) => resolve(error.message));
      this.#child.on('close', (code, signal) => resolve(signal ?? `exit code ${code}`));
    });
    void this.#ended.then(() => {
      this.#hasEnded = true;
      this.#onAnswer(undefined);
    });
  }

  /** One file at a time. @throws {ConfigError} if memory runs out, here or there. */
  async *parse(bytes: Buffer, job: ParseJob): AsyncGenerator<Entry[]> {
    for (let at = 0; at < bytes.length; at += CHUNK_BYTES)
      await this.#ask({ kind: 'bytes', chunk: bytes.subarray(at, at + CHUNK_BYTES) }, job);
    await this.#ask({ kind: 'parse', job }, job);
    for (;;) {
      const packed = await this.#ask({ kind: 'next' }, job);
      await requireRoom(UNPACKED_RATIO * packed.length, `${job.name}: its objects`);
      const entries: Entry[] = deserialize(packed);
      if (entries.length === 0) return;
      yield entries;
    }
  }

  close(): void {
    if (this.#child.pid !== undefined) this.#child.kill('SIGKILL');
  }

  async #ask(message: ToParser, { name }: ParseJob): Promise<Uint8Array> {
    const answer = await new Promise<Uint8Array | undefined>((resolve) => {
      this.#onAnswer = resolve;
      if (this.#hasEnded) resolve(undefined);
      else if (this.#child.connected) this.#child.send(message, ignoreError);
    });
    if (answer) return answer;
    if (/out of memory|invalid (\w+ )?(size|length)/i.test(this.#stderr))
      throw outOfMemory(`${name}: parsing it`, this.#heapBytes);
    const cause = /^\w*Error.*/m.exec(this.#stderr)?.[0] ?? (await this.#ended);
    throw new ConfigError(`${name}: the process that parses it failed: ${cause}`);
  }
}
