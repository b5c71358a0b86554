import type { Steps } from '../../base/pacer.js';
import { listed, quoted } from '../../base/text.js';
import { ConfigError } from '../../model/errors.js';
import { keyOf } from '../../model/service.js';
import type { Settings } from '../../model/settings.js';
import { settingsProblem } from '../manifests/settings.js';
import type { Load } from './loader.js';

/** What is wrong with the flags and files taken together. Returns the errors, and adds to the load's warnings. */
export function* conflictsIn({ flagServices, manifests, overrides, warnings }: Load): Steps<string[]> {
  const errors: string[] = [];
  const firstPlaces = new Map<string, string>();
  const settings = new Map<string, Settings>();
  const byFlag = new Set(flagServices.map(({ service }) => keyOf(service)));
  const judge = (place: string, together: Settings): void => {
    const problem = settingsProblem(together);
    if (problem) errors.push(`${place}: ${problem}`);
  };
  for (const manifest of manifests.values()) {
    for (const [i, object] of manifest.objects.entries()) {
      yield;
      const [key, place] = [keyOf(object), manifest.placeOf(i)];
      const title = `${object.kind} ${key}`;
      const first = firstPlaces.get(title);
      if (first) errors.push(`${place}: metadata.name: ${title} is already defined at ${first}`);
      else firstPlaces.set(title, place);
      if (object.kind !== 'Service') continue;
      if (byFlag.has(key)) warnings.push(`${place}: the service ${key} is replaced by a --service of the same name`);
      else if (overrides.has(key)) settings.set(key, object.settings);
      else judge(`${place}: metadata.annotations`, object.settings);
    }
  }
  for (const [key, override] of overrides) judge(`--set ${quoted(key)}`, { ...settings.get(key), ...override });
  return errors;
}

/** A `--set` for a service that is not there is most likely a typo. */
export function checkOverrides({ overrides, flagServices, objects }: Load): void {
  const keys = [...flagServices.map(({ service }) => service), ...objects.filter(({ kind }) => kind === 'Service')].map(
    keyOf,
  );
  const stray = [...overrides.keys()].find((key) => !keys.includes(key));
  if (stray)
    throw new ConfigError(
      `--set: there is no service ${quoted(stray)}${keys.length > 0 ? `, only ${listed(keys)}` : ''}`,
    );
}
