import { isIP } from 'node:net';
import { Networks } from '../../base/address.js';

/**
 * This host, its link (where clouds keep their metadata service), multicast, broadcast, and the metadata service's
 * IPv6 address. The rest of 240.0.0.0/4 is not among them: GKE gives those addresses to pods.
 */
const NEVER = new Networks([
  '0.0.0.0/8',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '224.0.0.0/4',
  '255.255.255.255',
  '::/96',
  'fe80::/10',
  'ff00::/8',
  'fd00:ec2::254',
]);

/** Whether an address from a cluster object may be dialled at all. No allow-list changes this. */
export function isDiallable(address: string): boolean {
  return isIP(address) !== 0 && !address.includes('%') && !NEVER.has(address);
}
