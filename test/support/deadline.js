// Preloaded into each test file. `--test-timeout` limits a whole file on Node 20, but only each test on Node 26, where a
// file whose tests leave a socket or a timer open would run for ever.
const LIMIT_MINUTES = 15;

setTimeout(() => {
  console.error(`still running after ${LIMIT_MINUTES} minutes, with: ${process.getActiveResourcesInfo().join(', ')}`);
  process.exit(1);
}, LIMIT_MINUTES * 60_000).unref();
