// Headless Chromium, and the real programs that the browser tests put behind the gateway.
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';
import { needing, program } from './programs.js';

/** Only turns a hang into a message, so it allows for a slow and busy machine. */
export const PATIENCE_MS = 25_000;

const CHROMIUM = process.env.CHROMIUM || 'chromium';
const SCREENSHOTS = fileURLToPath(new URL('../system/browser/screenshots', import.meta.url));
const FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  // Whatever a page asks for, nothing leaves loopback.
  '--no-proxy-server',
  '--host-resolver-rules=MAP localhost 127.0.0.1, MAP *.localhost 127.0.0.1, MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

export const needs = (...programs) => needing(CHROMIUM, ...programs);

/** A Playwright page in a new browser, which is closed after the test. */
export async function openBrowser(t, contextOptions = {}, launchOptions = {}) {
  const options = { executablePath: program(CHROMIUM), args: FLAGS, timeout: PATIENCE_MS };
  const browser = await chromium.launch({ ...options, ...launchOptions });
  t.after(() => browser.close());
  const context = await browser.newContext({ viewport: { width: 1280, height: 720 }, ...contextOptions });
  context.setDefaultTimeout(PATIENCE_MS);
  return context.newPage();
}

export function screenshot(page, name) {
  return page.screenshot({ path: resolve(SCREENSHOTS, `${name}.png`), fullPage: true });
}
