import { createRequire } from 'node:module';

const require = createRequire(import.meta.url);

/**
 * A package that is loaded when first used, so that the start does not wait for it. Unlike `import()`, this
 * answers at once, and tries again after a failure such as running out of file descriptors.
 */
export function lazy<Exports>(name: string): () => Exports {
  let exports: Exports | undefined;
  return () => {
    exports ??= require(name) as Exports;
    return exports;
  };
}
