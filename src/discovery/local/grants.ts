import type { Grant } from '../../model/identity.js';
import { keyOf } from '../../model/service.js';
import type { ManifestObject, RoleObject } from '../manifests/objects.js';

/** Joins bindings to their roles. A binding whose role is missing grants nothing, as in Kubernetes. */
export function grantsIn(objects: readonly ManifestObject[]): Grant[] {
  const roles = new Map(
    objects.flatMap((object) => ('rules' in object ? [[keyOf(object), object as RoleObject] as const] : [])),
  );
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
  return objects.flatMap((object) =>
    'subjects' in object
      ? rulesOf(roles.get(object.role)).map((rule) => ({
          ...rule,
          subjects: object.subjects,
          namespace: object.namespace || undefined,
        }))
      : [],
  );
}
