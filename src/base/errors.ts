const NO_ADDRESS_SPACE =
  'Node cannot reserve the 10 GiB of address space that it wants for each HTTP parser, which is WebAssembly; raise "ulimit -v", or set NODE_OPTIONS=--disable-wasm-trap-handler';

/** `messageOf` replaces V8's message for this error, which names neither the limit nor the remedy. */
export function isOutOfAddressSpace(error: unknown): boolean {
  return error instanceof RangeError && (/Wasm memory/.test(error.message) || error.message === NO_ADDRESS_SPACE);
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join('; ');
  if (isOutOfAddressSpace(error)) return NO_ADDRESS_SPACE;
  return error instanceof Error ? error.message : String(error);
}

/** The `code` that Node puts on its errors, or an empty string. */
export function codeOf(error: unknown): string {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : '';
}

/** An error whose kind callers tell by `codeOf`, as they do Node's own. */
export function codedError(code: string, message: string): Error {
  return Object.assign(new Error(message), { code });
}

/** The `error` listener for a stream whose failure is dealt with on `close`, or by somebody else. */
export function ignoreError(): void {}

/** Such an error says nothing about the backend or file that could not be opened. */
export function isOutOfDescriptors(error: unknown): boolean {
  const code = codeOf(error);
  return code === 'EMFILE' || code === 'ENFILE';
}
