import { each, type Steps } from '../../base/pacer.js';
import type { Grant } from '../../model/identity.js';
import { keyOf } from '../../model/service.js';
import type { BindingObject, ManifestObject, RoleObject } from '../manifests/objects.js';

export function bindingsWithoutRole(objects: readonly ManifestObject[]): BindingObject[] {
  const roles = new Set(objects.filter((object) => 'rules' in object).map(keyOf));
  return objects.filter((object): object is BindingObject => 'subjects' in object && !roles.has(object.role));
}

/** Joins bindings to their roles. A binding whose role is missing grants nothing, as in Kubernetes. */
export function* grantsIn(objects: readonly ManifestObject[]): Steps<Grant[]> {
  const roles = new Map<string, RoleObject>();
  yield* each(objects, (object) => 'rules' in object && roles.set(keyOf(object), object));
  const rulesOf = (role: RoleObject | undefined): RoleObject['rules'] => {
    const family = new Set(role ? [role] : []);
    for (const { aggregates } of family) {
      for (const wanted of aggregates) {
        const matches = ({ kind, labels }: RoleObject): boolean =>
          kind === 'ClusterRole' && Object.entries(wanted).every(([label, value]) => labels[label] === value);
        for (const member of [...roles.values()].filter(matches)) family.add(member);
      }
    }
    return [...family].flatMap(({ rules }) => rules);
  };
  const grants: Grant[] = [];
  yield* each(objects, (object) => {
    if (!('subjects' in object)) return;
    for (const rule of rulesOf(roles.get(object.role)))
      grants.push({ ...rule, subjects: object.subjects, namespace: object.namespace || undefined });
  });
  return grants;
}
