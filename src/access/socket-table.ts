// Linux lists each TCP socket of the network namespace with its user: https://docs.kernel.org/networking/proc_net_tcp.html
// Both ends of a loopback connection are in that list, so it says who is calling.
import { createReadStream } from 'node:fs';
import { isIPv4, SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { type HostPort, unmapped } from '../base/address.js';
import { ignoreError } from '../base/errors.js';
import { Multimap } from '../base/multimap.js';

/** Under `self`, since systemd's ProcSubset=pid hides /proc/net. */
export const TCP_TABLE = '/proc/self/net/tcp';

/** Two addresses with their ports, the state, and further on the uid and the inode. Only connected clients match. */
const ROW = /^ *\d+: (\w+):(\w{4}) (\w+):(\w{4}) 0[145] \S+ \S+ \S+ +(\d+) +\S+ +(\d+)/gm;
/** The table is read a page at a time, and a row can be passed over if another goes away between two pages. */
const MAX_READS = 3;

export interface ListedSocket {
  uid: number;
  /** No process holds the socket any more. The kernel may then list root in place of its user. */
  closed: boolean;
}

interface Question {
  client: HostPort;
  server: HostPort;
  reads: number;
  answer(found: ListedSocket | undefined): void;
}

/** An address is printed as 32-bit words, each in the machine's byte order. */
function addressIn(hex: string): string {
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  if (bytes.length === 4) return bytes.join('.');
  const address = bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  return unmapped(new SocketAddress({ address, family: 'ipv6' }).address);
}

function portsOf({ client, server }: Question): string {
  return [client, server].map(({ port }) => port.toString(16).toUpperCase().padStart(4, '0')).join('');
}

/** Answers the questions that `file` has a row for, and takes them out of `open`. It reads no further than it must. */
async function search(file: string, open: Set<Question>): Promise<void> {
  if (open.size === 0) return;
  const byPorts = new Multimap<string, Question>();
  for (const question of open) byPorts.add(portsOf(question), question);
  let unfinished = '';
  for await (const page of createReadStream(file, 'latin1')) {
    const text = unfinished + page;
    const end = text.lastIndexOf('\n') + 1;
    unfinished = text.slice(end);
    for (const [, from = '', fromPort, to = '', toPort, uid, inode] of text.slice(0, end).matchAll(ROW)) {
      for (const question of byPorts.get(`${fromPort}${toPort}`)) {
        if (addressIn(from) !== question.client.host || addressIn(to) !== question.server.host) continue;
        question.answer({ uid: Number(uid), closed: inode === '0' });
        open.delete(question);
      }
    }
    if (open.size === 0) return;
  }
}

/**
 * Finds clients' sockets in the kernel's table. Reading it takes time in proportion to the machine's sockets, and Node
 * cannot ask for just one. So it is read off the event loop, and once for all who have asked since the last read began.
 */
export class SocketTable {
  readonly #file: string;
  #waiting = new Set<Question>();
  #reading = false;

  /** The IPv6 table has the same name with a 6. */
  constructor(file: string = TCP_TABLE) {
    this.#file = file;
  }

  /** Resolves to undefined if the socket is not listed, or the table cannot be read. IPv4 addresses are given unmapped. */
  find(client: HostPort, server: HostPort): Promise<ListedSocket | undefined> {
    return new Promise((answer) => {
      this.#waiting.add({ client, server, reads: 0, answer });
      if (!this.#reading) void this.#readWhileAsked();
    });
  }

  async #readWhileAsked(): Promise<void> {
    this.#reading = true;
    while (this.#waiting.size > 0) {
      const open = this.#waiting;
      this.#waiting = new Set();
      if ([...open].some(({ client }) => isIPv4(client.host))) await search(this.#file, open).catch(ignoreError);
      // An IPv4 client is listed here if its socket is an IPv6 one, as Java's are.
      await search(`${this.#file}6`, open).catch(ignoreError);
      for (const question of open) {
        if (++question.reads < MAX_READS) this.#waiting.add(question);
        else question.answer(undefined);
      }
    }
    this.#reading = false;
  }
}
