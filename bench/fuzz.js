// Differential fuzzing of HTTP/1.1 against node:http, for as long as asked.
//
//   node --expose-gc bench/fuzz.js [--seconds 600] [--seed 1] [--from CASE]
//
// Both get the same seeded requests and replies, with mutated framing and cut into reads at any byte, over TCP and TLS.
// They must read the same messages, apart from the DIFFERENCES in test/fuzz/differential.js. Node must be able to read all
// that the gateway writes, every parser and connection must be released, and the heap must stay flat. A failure names its
// case, which --from repeats.
import { parseArgs } from 'node:util';
import { Fuzzer } from '../test/fuzz/differential.js';
import { judge, progress, short, table } from './lib/figures.js';

const text = (fallback) => ({ type: 'string', default: fallback });
const { values } = parseArgs({ options: { seconds: text('600'), seed: text('1'), from: text('0') } });
const [STAGES, BATCH, FLAT_MiB] = [4, 500, 2];

const cleanUps = [];
const fuzzer = await Fuzzer.start({ after: (cleanUp) => cleanUps.push(cleanUp) });
const heaps = [];
let next = Number(values.from);
for (let stage = 1; stage <= STAGES; stage++) {
  progress(`stage ${stage} of ${STAGES}, from case ${next}`);
  for (const end = Date.now() + (values.seconds * 1000) / STAGES; Date.now() < end; next += BATCH)
    await fuzzer.run(Number(values.seed), next, next + BATCH);
  await fuzzer.checkAtRest();
  for (let i = 0; i < 3; i++) globalThis.gc();
  heaps.push(process.memoryUsage().heapUsed / 2 ** 20);
}
table([['Outcome', 'Times'], ...Object.entries(fuzzer.outcomes).sort()]);
console.log(`${next - values.from} cases, with no unlisted difference, and every parser and connection released`);
judge(`heap after each stage: ${heaps.map(short).join(', ')} MiB`, heaps.at(-1) - heaps[1] < FLAT_MiB);
for (const cleanUp of cleanUps) await cleanUp();
process.exit();
