import { explain } from '../api/explain.js';
import type { Config, FlagOptions } from '../config/options.js';
import { Catalog } from '../discovery/catalog.js';
import { Loader } from '../discovery/local/loader.js';
import { asWritten, NOTHING } from '../discovery/local/local-state.js';
import { planFor } from '../discovery/local/plan.js';
import { ConfigError } from '../model/errors.js';
import { readConfig } from '../runtime/read-config.js';
import { loaderOptions } from '../runtime/sources.js';
import { Table } from '../table/table.js';
import { columns } from './columns.js';

async function tableOf(config: Config): Promise<Table> {
  const load = await new Loader(loaderOptions(config)).load();
  const table = new Table();
  const { groups, state } = await planFor(load, NOTHING, asWritten);
  const publish = new Catalog({ ...config, publish: (batch) => table.apply(batch), report() {} }).addSource();
  publish([...groups.flat(), { kind: 'phase', phase: 'ready' }], state.overrides);
  return table;
}

/** Needs no running gateway: it resolves no names and runs no probes. */
export async function explainUrl(url: string, flags: FlagOptions): Promise<void> {
  const config = readConfig(flags);
  const { facts, refusal } = explain(url, config, flags.filename || flags.service ? await tableOf(config) : undefined);
  if (facts.length > 0) console.log(columns(facts.map(([label, value]) => [`${label}:`, value])));
  if (refusal) throw new ConfigError(`the gateway would answer ${refusal}`);
}
