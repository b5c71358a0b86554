// Joins the compiled modules of the command line into a few CommonJS files in dist/bin. Node takes twice as long to
// start on hundreds of ES modules. Packages stay outside, so that users can update them, and the library is not joined.
import { readFileSync } from 'node:fs';

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

export default {
  // Each program finds the ones that it forks beside itself.
  input: [
    'dist/cli/main.js',
    'dist/runtime/workers/worker-main.js',
    'dist/discovery/local/parser-main.js',
    'dist/run/guard-main.js',
  ],
  platform: 'node',
  external: Object.keys(dependencies).map((name) => new RegExp(`^${name}(/|$)`)),
  plugins: [
    {
      name: 'slashgate',
      // With tsc's source maps, stack traces and coverage lead back to src/.
      load: {
        filter: { id: /dist[/\\].*\.js$/ },
        handler: (path) => ({ code: readFileSync(path, 'utf8'), map: readFileSync(`${path}.map`, 'utf8') }),
      },
      generateBundle() {
        this.emitFile({ type: 'asset', fileName: 'package.json', source: '{ "type": "commonjs" }\n' });
      },
    },
  ],
  output: {
    dir: 'dist/bin',
    chunkFileNames: '[name].js',
    format: 'cjs',
    strict: true,
    cleanDir: true,
    // Node can fail when `require()` and `import()` load one ES module at the same time, so all become `require()`.
    dynamicImportInCjs: false,
    sourcemap: true,
  },
};
