export const PREFIX = '/namespaces/default/services/web:http/proxy';

const row = (i) =>
  `<li class="row"><a href="/items/${i}" title="Item ${i}">Item ${i}</a> <span>${'Some words of text. '.repeat(12)}</span></li>\n`;

/** 32 KiB, with 100 links to rewrite. */
export const PAGE =
  `<!doctype html><title>Items</title><ul>\n${Array.from({ length: 100 }, (_, i) => row(i)).join('')}</ul>`.padEnd(
    32 * 1024,
  );

export const BROWSER_HEADERS = [
  'User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36',
  'Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8',
  'Accept-Encoding: gzip, deflate, br, zstd',
  'Accept-Language: en-GB,en;q=0.9',
  'Sec-Ch-Ua: "Chromium";v="140", "Not=A?Brand";v="24"',
  'Sec-Ch-Ua-Mobile: ?0',
  'Sec-Ch-Ua-Platform: "Linux"',
  'Sec-Fetch-Dest: document',
  'Sec-Fetch-Mode: navigate',
  'Sec-Fetch-Site: same-origin',
  'Referer: http://localhost/somewhere/else',
  `Cookie: session=${'s'.repeat(300)}; theme=dark`,
];
