import { type Limits, limitName, SETTING_NAMES, SETTINGS, type Settings, showSettings } from '../../model/settings.js';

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
