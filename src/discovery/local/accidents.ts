// Tells a file that is half-written, emptied or deleted by mistake from an edit.
import { each, type Steps } from '../../base/pacer.js';
import { ConfigError } from '../../model/errors.js';
import { keyOf } from '../../model/service.js';
import type { Load } from './loader.js';
import type { LocalState } from './local-state.js';
import type { Plan } from './plan.js';

function* sizeOf({ services, pods }: LocalState): Steps<number> {
  let size = services.size;
  yield* each(services.values(), ({ ports }) => {
    for (const { endpoints } of ports) size += 1 + endpoints.length;
  });
  yield* each(pods.values(), ({ host, containers }) => {
    size += host === undefined ? 0 : 1 + containers.length;
  });
  return size;
}

/** A file cut short can still be valid YAML, so any change that leaves less than there was is suspect. */
export function* mayBeHalfWritten(
  { cutShort }: Load,
  { state, grantsChanged }: Plan,
  before: LocalState,
): Steps<boolean> {
  // A rule cut short before its resourceNames would grant more, not less.
  return cutShort || grantsChanged || (yield* sizeOf(state)) < (yield* sizeOf(before));
}

/** The keys of the pod manifests whose file has left its folder. @throws {ConfigError} if a file is emptied, or all are gone. */
export function* vanishedFrom(before: Load, load: Load): Steps<Set<string>> {
  const onPurpose = 'To remove its objects on purpose, write "kind: List" and "items: []" in it';
  const vanished = new Set<string>();
  for (const [path, { objects }] of before.manifests) {
    if (objects.length === 0) continue;
    const now = load.manifests.get(path);
    if (now?.objects.length === 0 && !now.hasList)
      throw new ConfigError(`${path}: the file is empty of objects that the gateway uses. ${onPurpose}`);
    if (!now && load.manifests.size === 0)
      throw new ConfigError(`${path}: this file and all others are gone. ${onPurpose}`);
    if (!now) yield* each(objects, (object) => object.kind === 'Pod' && vanished.add(keyOf(object)));
  }
  return vanished;
}
