// Puts test/fixtures/lab-app.cjs into the lab.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './cli.js';
import { app, labFolder, loadImage } from './lab.js';

const IMAGE = 'lab/app';

export function loadApp() {
  const folder = labFolder();
  cpSync(`${ROOT}node_modules/ws`, join(folder, 'node_modules/ws'), { recursive: true });
  cpSync(`${ROOT}test/fixtures/lab-app.cjs`, join(folder, 'app.cjs'));
  return loadImage(IMAGE, folder);
}

/** Its Deployment and Service. `env` is added to its variables, and the other options are those of `app`. */
export function labApp(name, { env = {}, container, ...options } = {}) {
  const objects = app(name, '', {
    ...options,
    container: { image: IMAGE, command: ['node', '/app.cjs'], ...container },
  });
  const [main] = objects[0].spec.template.spec.containers;
  main.env.push(...Object.entries(env).map(([variable, value]) => ({ name: variable, value })));
  return objects;
}
