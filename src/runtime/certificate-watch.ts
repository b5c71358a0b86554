import { X509Certificate } from 'node:crypto';
import { quoted } from '../base/text.js';
import type { CertificateExpiry } from '../model/certificate.js';
import { type Report, THE_GATEWAY, warning } from '../model/event.js';
import type { Source } from '../model/source.js';
import type { Table } from '../table/table.js';

/** It polls, since timers do not follow a clock that is set, or a machine that sleeps. */
const CHECK_MS = 2000;
/** cert-manager and ACME clients renew with a third of the life left. A later warning never shows while they work. */
const WARNING_SHARE = 1 / 4;
const LONGEST_WARNING_MS = 30 * 24 * 3_600_000;
const PEM_CERTIFICATE = /-----BEGIN (?:\w+ )?CERTIFICATE-----[^-]+-----END (?:\w+ )?CERTIFICATE-----/g;

/** One certificate of a chain. */
interface Link {
  /** How a message names the certificate. */
  title: string;
  startsAt: number;
  warnsAt: number;
  expiresAt: number;
}

function chainIn(file: string, pem: string): Link[] {
  return (pem.match(PEM_CERTIFICATE) ?? []).flatMap((block, i) => {
    try {
      const { subject = '', validFrom, validTo } = new X509Certificate(block);
      const [startsAt, expiresAt] = [Date.parse(validFrom), Date.parse(validTo)];
      const warnsAt = expiresAt - Math.min((expiresAt - startsAt) * WARNING_SHARE, LONGEST_WARNING_MS);
      const which = i === 0 ? 'The certificate' : `The issuer's certificate ${quoted(subject.replaceAll('\n', ', '))}`;
      return { title: `${which} in ${file}`, startsAt, warnsAt, expiresAt };
    } catch {
      // TLS has accepted the file, so it skips this unreadable block too.
      return [];
    }
  });
}

const utc = (ms: number): string => new Date(ms).toISOString().replace('.000', '');

function problemOf(chain: Link[], now: number): CertificateExpiry['problem'] {
  const expired = chain.find(({ expiresAt }) => now > expiresAt);
  if (expired) {
    const message = `${expired.title} expired at ${utc(expired.expiresAt)}, so it is refused. Renew it.`;
    return { reason: 'CertificateExpired', message };
  }
  const early = chain.find(({ startsAt }) => now < startsAt);
  if (early) {
    const message = `${early.title} is not valid before ${utc(early.startsAt)}. Check it, and this machine's clock.`;
    return { reason: 'CertificateNotYetValid', message };
  }
  const due = chain.find(({ warnsAt }) => now >= warnsAt);
  return due && { reason: 'CertificateExpiring', message: `${due.title} expires at ${utc(due.expiresAt)}. Renew it.` };
}

/** Reports when a certificate in use is about to expire, and when it has: the listeners', and those for backends. */
export class CertificateWatch implements Source {
  readonly #table: Table;
  readonly #report: Report;
  /** PEM by file. */
  readonly #ofListeners = new Map<string, string>();
  /** By file. */
  #known = new Map<string, { pem: string; chain: Link[]; reported: string | undefined }>();
  #timer: NodeJS.Timeout | undefined;

  constructor(table: Table, report: Report) {
    this.#table = table;
    this.#report = report;
  }

  /** Notes a certificate that a listener has begun to present. */
  use(file: string, pem: string): void {
    this.#ofListeners.set(file, pem);
  }

  /** Every certificate as it stands now. A problem that is new is reported on the way. */
  readonly check = (): CertificateExpiry[] => {
    const [before, now] = [this.#known, Date.now()];
    this.#known = new Map();
    return [...this.#inUse()].flatMap(([file, pem]) => {
      const last = before.get(file);
      const chain = last?.pem === pem ? last.chain : chainIn(file, pem).sort((a, b) => a.expiresAt - b.expiresAt);
      const problem = problemOf(chain, now);
      this.#known.set(file, { pem, chain, reported: problem?.message });
      if (problem && problem.message !== last?.reported)
        this.#report(warning(THE_GATEWAY, problem.reason, problem.message));
      const warnsAt = Math.min(...chain.map((link) => link.warnsAt));
      return chain[0] ? { file, expiresAt: chain[0].expiresAt, warnsAt, problem } : [];
    });
  };

  start(): void {
    this.check();
    this.#timer = setInterval(this.check, CHECK_MS).unref();
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #inUse(): Map<string, string> {
    const forBackends = this.#table.services.all().flatMap(({ spec }) => spec.settings['tls-cert-file'] ?? []);
    return new Map([...forBackends.map(({ path, pem }): [string, string] => [path, pem]), ...this.#ofListeners]);
  }
}
