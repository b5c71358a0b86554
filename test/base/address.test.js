import { equal, throws } from 'node:assert/strict';
import { test } from 'node:test';
import { Networks } from '../../dist/base/address.js';

test('a range is an address or a CIDR of either family, and anything else is refused by name', () => {
  const networks = new Networks(['127.1.0.0/16', '127.2.0.1', 'FD00::/8']);
  for (const inside of ['127.1.9.9', '127.2.0.1', '::ffff:127.1.0.1', 'fd12::1']) equal(networks.has(inside), true);
  for (const outside of ['127.2.0.2', '::1']) equal(networks.has(outside), false);
  for (const bad of ['', 'localhost', '127.1', '127.0.0.1/33', '::1/129', '127.0.0.1/', '::1%lo', '127.0.0.1\0x'])
    throws(() => new Networks([bad]), /is not an IP address or a CIDR/, bad);
});
