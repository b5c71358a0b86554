import { Multimap } from '../../base/multimap.js';
import { each, type Steps } from '../../base/pacer.js';
import type { Grant, Rule } from '../../model/identity.js';
import { keyOf } from '../../model/service.js';
import type { BindingObject, LabelSelector, ManifestObject, RoleObject } from '../manifests/objects.js';

export function bindingsWithoutRole(objects: readonly ManifestObject[]): BindingObject[] {
  const roles = new Set(objects.filter((object) => 'rules' in object).map(keyOf));
  return objects.filter((object): object is BindingObject => 'subjects' in object && !roles.has(object.role));
}

/**
 * Whether RBAC is to be on without being asked for. A role that has a slip in it or has gone missing must not open every
 * service. Charts bind their service accounts to a cluster's own roles, which says nothing about users.
 */
export function meansToLimitAccess(objects: readonly ManifestObject[]): boolean {
  if (objects.some((object) => 'rules' in object && object.isAboutProxy)) return true;
  return bindingsWithoutRole(objects).some(({ subjects }) => subjects.some((subject) => !/^\w+:system:/.test(subject)));
}

/** Stands for the labels of a selector that has none, and so matches every ClusterRole. */
const ANY_LABEL = '';

function labelsOf(labels: Record<string, string>): string[] {
  return [ANY_LABEL, ...Object.entries(labels).map((pair) => JSON.stringify(pair))];
}

function meetsAll(expressions: LabelSelector['matchExpressions'], { labels }: RoleObject): boolean {
  return expressions.every(({ key, operator, values }) => {
    const isFound = Object.hasOwn(labels, key) && (values.length === 0 || values.includes(labels[key] as string));
    return isFound === (operator === 'In' || operator === 'Exists');
  });
}

/** The role's own rules, and those of the roles that it aggregates, at any depth. */
function* rulesOf(role: RoleObject, byLabel: Multimap<string, RoleObject>): Steps<Rule[]> {
  const family = new Set([role]);
  for (const { aggregates } of family) {
    for (const { matchLabels, matchExpressions } of aggregates) {
      const sets = labelsOf(matchLabels).map((label) => byLabel.get(label));
      const smallest = sets.reduce((a, b) => (b.size < a.size ? b : a));
      yield* each(
        smallest,
        (member) => sets.every((set) => set.has(member)) && meetsAll(matchExpressions, member) && family.add(member),
      );
    }
  }
  return [...family].flatMap(({ rules }) => rules);
}

/** Joins bindings to their roles. A binding whose role is missing grants nothing, as in Kubernetes. */
export function* grantsIn(objects: readonly ManifestObject[]): Steps<Grant[]> {
  const roles = new Map<string, RoleObject>();
  const bindings = new Multimap<string, BindingObject>();
  const byLabel = new Multimap<string, RoleObject>();
  yield* each(objects, (object) => {
    if ('rules' in object) roles.set(keyOf(object), object);
    if ('subjects' in object) bindings.add(object.role, object);
  });
  yield* each(roles.values(), (role) => {
    if (role.kind === 'ClusterRole') for (const label of labelsOf(role.labels)) byLabel.add(label, role);
  });
  const grants: Grant[] = [];
  for (const [key, role] of roles) {
    const bound = Array.from(bindings.get(key), ({ subjects, namespace }) => ({ subjects, namespace }));
    const rules = bound.length > 0 ? yield* rulesOf(role, byLabel) : [];
    if (rules.length > 0) grants.push({ rules, bindings: bound });
    yield;
  }
  return grants;
}
