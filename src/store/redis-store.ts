// Imported only for a redis:// URL, since its library takes a while to load.
import { randomUUID } from 'node:crypto';
import { isIP } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { createClient } from '@redis/client';
import { hostnameOf } from '../base/address.js';
import { ignoreError, messageOf } from '../base/errors.js';
import { withTimeout } from '../base/timeouts.js';
import { notice, THE_GATEWAY, warning } from '../model/event.js';
import type { RecordKind, SessionStore, StoredRecord, StoreOptions } from '../model/session-store.js';
import type { Spending } from '../model/traffic.js';
import { LOCK_MS, withLock } from './lock.js';
import { CHECK, HOLD, REMOVE, REPLACE, SAVE } from './redis-scripts.js';

const CHECK_EVERY_MS = 500;
/** After this long without an answer, a sign-out may have been missed. With the above, it is under 2 s. */
const DOUBT_AFTER_MS = 1000;
const GIVE_UP_AFTER_MS = 5000;
/** Past this many commands that wait for the server, more are refused. */
const MAX_WAITING = 10_000;

function clientFor(url: string) {
  const name = hostnameOf(new URL(url).host);
  return createClient({
    url,
    // Only RESP3 lets one connection both subscribe and send commands.
    RESP: 3,
    commandsQueueMaxLength: MAX_WAITING,
    // With this feature on, the client would move to any address that the server names.
    maintNotifications: 'disabled',
    socket: { reconnectStrategy: false, ...(!isIP(name) && { servername: name }) },
  }).on('error', ignoreError);
}

type Client = ReturnType<typeof clientFor>;

/**
 * An answer that came while this process was busy is read first, so that the delay does not count as the server's
 * timeout.
 */
async function isLate(answer: Promise<unknown>, ms: number): Promise<boolean> {
  const answered = answer.then(() => 'answered');
  return !((await withTimeout(answered, ms)) ?? (await Promise.race([answered, nextTurn()])));
}

function recordIn(text: unknown): StoredRecord | undefined {
  const record: StoredRecord | undefined = text ? JSON.parse(`${text}`) : undefined;
  return record && record.expiresAt > Date.now() ? record : undefined;
}

/**
 * The store that replicas share. Everything goes over one connection, in order, so each answer to the regular check
 * shows that no earlier sign-out is still on its way.
 */
export class RedisStore implements SessionStore {
  readonly #url: string;
  readonly #options: StoreOptions;
  readonly #prefix: string;
  readonly #id = randomUUID();
  readonly #stopper = new AbortController();
  readonly #running: Promise<void>;
  /** The first try at connecting, which the first requests wait for. */
  readonly #firstTry: Promise<void>;
  #client: Client | undefined;
  #whyAway: string | undefined;
  #signOutsSeen = 0;

  constructor(url: string, options: StoreOptions) {
    this.#url = url;
    this.#options = options;
    // Channels, unlike keys, are shared by all of a server's databases.
    this.#prefix = `slashgate:{${options.realm}}:${Number(new URL(url).pathname.slice(1))}:`;
    let onTried = ignoreError;
    this.#firstTry = new Promise((resolve) => {
      onTried = resolve;
    });
    this.#running = this.#stayConnected(onTried);
  }

  get isUp(): boolean {
    return this.#client !== undefined;
  }

  async save(kind: RecordKind, key: string, record: StoredRecord): Promise<void> {
    const { each, all } = this.#options.limits[kind];
    await this.#run(SAVE, kind, key, JSON.stringify(record), record.owner, Date.now(), record.expiresAt, each, all);
  }

  async replace(kind: RecordKind, key: string, record: StoredRecord): Promise<boolean> {
    return (await this.#run(REPLACE, kind, key, JSON.stringify(record))) === 1;
  }

  async load(kind: RecordKind, key: string): Promise<StoredRecord | undefined> {
    return recordIn(await (await this.#connection()).get(`${this.#prefix}${kind}:${key}`));
  }

  async remove(kind: RecordKind, key: string): Promise<StoredRecord | undefined> {
    return recordIn(await this.#run(REMOVE, kind, key));
  }

  exclusively<T>(key: string, work: () => Promise<T>): Promise<T> {
    const holder = randomUUID();
    const hold = async (ms: number): Promise<boolean> => (await this.#run(HOLD, key, holder, ms)) === 1;
    return withLock({ take: () => hold(LOCK_MS), keep: () => hold(LOCK_MS), release: () => hold(0) }, work);
  }

  shareSpending(spending: Spending): void {
    this.#client?.publish(`${this.#prefix}spending`, JSON.stringify([this.#id, spending])).catch(ignoreError);
  }

  close(): Promise<void> {
    this.#stopper.abort();
    return this.#running;
  }

  async #connection(): Promise<Client> {
    await this.#firstTry;
    if (this.#client?.isReady) return this.#client;
    throw new Error(this.#whyAway ?? `${new URL(this.#url).host}: the connection was lost`);
  }

  async #run(script: string, ...values: (string | number)[]): Promise<unknown> {
    return this.#runOn(await this.#connection(), script, values);
  }

  #runOn(client: Client, script: string, values: (string | number)[]): Promise<unknown> {
    return client.eval(script, { keys: [this.#prefix], arguments: values.map(String) });
  }

  async #stayConnected(onTried: () => void): Promise<void> {
    const { signal } = this.#stopper;
    while (!signal.aborted) {
      const client = clientFor(this.#url);
      // This also fails every command that is waiting.
      const hangUp = (): void => void (client.isOpen && client.destroy());
      signal.addEventListener('abort', hangUp);
      try {
        await this.#await(this.#connect(client));
        this.#setAway(undefined, client);
        onTried();
        for (;;) {
          await sleep(CHECK_EVERY_MS, undefined, { signal });
          await this.#await(this.#check(client));
        }
      } catch (error) {
        this.#setAway(`${new URL(this.#url).host}: ${messageOf(error)}`);
        onTried();
      }
      hangUp();
      signal.removeEventListener('abort', hangUp);
      await sleep(CHECK_EVERY_MS, undefined, { signal }).catch(ignoreError);
    }
  }

  async #await(answer: Promise<void>): Promise<void> {
    if (!(await isLate(answer, DOUBT_AFTER_MS))) return;
    this.#options.onSessionChange();
    if (await isLate(answer, GIVE_UP_AFTER_MS - DOUBT_AFTER_MS)) throw new Error('it does not answer');
  }

  async #connect(client: Client): Promise<void> {
    await client.connect();
    await client.subscribe(`${this.#prefix}sessions`, (message) => {
      const [count, key] = message.split(' ');
      this.#noteSignOuts(Number(count));
      this.#options.onSessionChange(key);
    });
    await client.subscribe(`${this.#prefix}spending`, (message) => this.#absorb(message));
    // A user who may not publish is refused here, and not in the middle of a sign-out.
    await client.publish(`${this.#prefix}spending`, JSON.stringify([this.#id, []]));
    await this.#check(client);
  }

  async #check(client: Client): Promise<void> {
    const [count, ended] = (await this.#runOn(client, CHECK, [this.#signOutsSeen])) as [number, number];
    this.#noteSignOuts(count);
    if (ended === 0) return;
    const message =
      'The session store came back without its latest sign-outs, so every session has been ended. With "appendonly yes" it keeps them';
    this.#options.report(warning(THE_GATEWAY, 'SessionStoreRolledBack', message));
  }

  #noteSignOuts(count: number): void {
    if (count > this.#signOutsSeen) this.#signOutsSeen = count;
  }

  #absorb(message: string): void {
    try {
      const [sender, spending] = JSON.parse(message) as [string, Spending];
      if (sender !== this.#id) this.#options.onSpending(spending.filter(([, costMs]) => costMs > 0));
    } catch {
      // Another program has written to the channel.
    }
  }

  #setAway(why: string | undefined, client?: Client): void {
    const { onSessionChange, report } = this.#options;
    const wasAway = this.#whyAway !== undefined;
    if (this.#client) onSessionChange();
    [this.#client, this.#whyAway] = [client, why];
    if (this.#stopper.signal.aborted || wasAway === (why !== undefined)) return;
    report(
      wasAway
        ? notice(THE_GATEWAY, 'SessionStoreBack', 'The session store answers again')
        : warning(THE_GATEWAY, 'SessionStoreAway', `Sessions get a 503 until the session store answers: ${why}`),
    );
  }
}
