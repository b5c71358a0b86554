// A gateway whose resolver answers every name with the address in a file: node dns-gateway.js FILE OPTIONS_AS_JSON
import { readFile } from 'node:fs/promises';
import { startGateway } from '../../dist/index.js';

const [file, options] = process.argv.slice(2);
await startGateway({ ...JSON.parse(options), lookup: async () => [await readFile(file, 'utf8')] });
