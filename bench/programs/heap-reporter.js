// Loaded into the gateway with --import and --expose-gc. On SIGUSR2 it prints the memory that is really in use.
process.on('SIGUSR2', () => {
  for (let i = 0; i < 3; i++) globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log(`heap ${heapUsed + external}.`);
});
