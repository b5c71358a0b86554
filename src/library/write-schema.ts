// A step of the build. It writes the JSON Schema of a config file, which the package ships for editors.
import { writeFileSync } from 'node:fs';
import { fileSchema } from '../config/file-keys.js';

writeFileSync(new URL('../schema.json', import.meta.url), `${JSON.stringify(fileSchema(), null, 2)}\n`);
