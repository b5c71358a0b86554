// What a cluster's objects may not make the gateway do, since their authors are not its operator.
import { isIP } from 'node:net';
import { Networks } from '../../base/address.js';
import { type Limits, limitName, SETTING_NAMES, SETTINGS, type Settings, showSettings } from '../../model/settings.js';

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

/** Takes out what a cluster's annotations may not set. Returns why, by the setting's name. */
export function dropForbidden(settings: Settings, flags: Limits): Map<keyof Settings, string> {
  const dropped = new Map<keyof Settings, string>();
  for (const name of SETTING_NAMES)
    if (name in settings && !SETTINGS[name].inCluster)
      dropped.set(name, "a cluster's objects may not set this; give it with --set");
  if (settings.browse === 'prefix')
    dropped.set('browse', "a cluster's objects may not trust an app with the gateway's origin; give it with --set");
  for (const name of Object.keys(flags) as (keyof Limits)[]) {
    const value = settings[name];
    if (value === undefined || (value || Infinity) <= (flags[name] || Infinity)) continue;
    const limit = showSettings({ [name]: flags[name] })[name];
    dropped.set(
      name,
      `a cluster's objects may only tighten ${limitName(name, false)}, which is ${limit}; give more with --set`,
    );
  }
  for (const name of dropped.keys()) delete settings[name];
  return dropped;
}
