import { deepEqual } from 'node:assert/strict';
import { test } from 'node:test';
import { clusterNamesOf, spellingsOfName } from '../../dist/url/cluster-names.js';

const search = { namespace: 'shop' };

test("a host is read in the order of a pod's search path", () => {
  const read = (host) =>
    clusterNamesOf(host, search).map(
      ({ pod, service, namespace, certain }) => `${pod ?? ''}/${service}/${namespace}${certain ? '!' : ''}`,
    );
  for (const [host, readings] of Object.entries({
    Web: ['/web/shop'],
    'db-0.db': ['db-0/db/shop', '/db-0/db'],
    'db-0.db.data': ['db-0/db/data'],
    'web.data.svc': ['/web/data!'],
    'db-0.db.data.svc.cluster.local.': ['db-0/db/data!'],
    'web.svc': [],
    'a.b.c.d': [],
    'a..b': [],
    'a/b': [],
    '': [],
  }))
    deepEqual(read(host), readings, host);
});

test('only its own namespace knows a service by the short name', () => {
  const full = ['db-0.db.data.svc.cluster.local', 'db-0.db.data.svc', 'db-0.db.data'];
  const name = { pod: 'db-0', service: 'db', namespace: 'data' };
  deepEqual(spellingsOfName(name, search), full);
  deepEqual(spellingsOfName(name, { namespace: 'data' }), [...full, 'db-0.db']);
});
