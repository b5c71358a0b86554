// As much of a browser as sign-in needs, with every step open to a test. test/system/browser has the real one.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';

const unescaped = (markup) => markup?.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));

export class Tab {
  /** `{ hostname, name, value, path }` */
  cookies = [];
  /** Every URL that was asked for. */
  history = [];
  keepsCookie = () => true;

  /** `portFor` says where a URL's requests really go, as a load balancer would. All go to loopback. */
  constructor({ ca, portFor = (url) => url.port } = {}) {
    Object.assign(this, { ca, portFor });
  }

  cookieFor(given) {
    const { hostname, pathname } = new URL(given);
    const sent = this.cookies.filter((cookie) => cookie.hostname === hostname && pathname.startsWith(cookie.path));
    return sent.map(({ name, value }) => `${name}=${value}`).join('; ');
  }

  /** One request, as a script of the page would make it. */
  async request(given, { method = 'GET', headers = {}, body, port } = {}) {
    const url = new URL(given);
    const cookie = this.cookieFor(url);
    const options = {
      host: '127.0.0.1',
      port: port ?? this.portFor(url),
      path: url.pathname + url.search,
      method,
      agent: false,
    };
    const request = (url.protocol === 'https:' && !port ? https : http).request({
      ...options,
      ca: this.ca,
      headers: { host: url.host, ...(cookie && { cookie }), ...headers },
    });
    this.history.push(url.href);
    const [reply] = await once(request.end(body), 'response');
    for (const line of reply.headers['set-cookie'] ?? []) this.#store(url.hostname, line);
    return { url: url.href, status: reply.statusCode, headers: reply.headers, body: await text(reply) };
  }

  /** Follows redirects and the sign-in page's script, and resolves to the page that stays. */
  async go(url, { form, stopAt } = {}) {
    for (let next = new URL(url), body = form && `${new URLSearchParams(form)}`, hops = 0; ; hops++, body = undefined) {
      if (stopAt?.test(next.href)) return { url: next.href };
      if (hops === 200) throw new Error(`going round in circles at ${next}`);
      const posted = body !== undefined && { origin: next.origin, 'content-type': 'application/x-www-form-urlencoded' };
      const headers = { accept: 'text/html', 'upgrade-insecure-requests': '1', ...posted };
      const page = await this.request(next, { method: posted ? 'POST' : 'GET', headers, body });
      const link = /id="next"[^>]* href="(.*?)"[^>]* data-go="(.*?)"/.exec(page.body);
      const onward = page.headers.location ?? (link?.[2] && unescaped(link[1]));
      if (!onward)
        return { ...page, link: unescaped(link?.[1]), alert: unescaped(/role="alert">(.*?)</.exec(page.body)?.[1]) };
      next = new URL(onward, next);
    }
  }

  submit(page, form, options) {
    const action = unescaped(/<form[^>]* action="(.*?)"/.exec(page.body)?.[1]) ?? '';
    return this.go(new URL(action, page.url), { form, ...options });
  }

  /** Opens `url`, and fills in the form that it leads to. */
  async signIn(url, form, options) {
    return this.submit(await this.go(url), form, options);
  }

  /** The cookies that lead to a session on the traffic listener. */
  get sessions() {
    return this.cookies.filter(({ name }) => /^(__Host-)?slashgate-token/.test(name));
  }

  copy() {
    return Object.assign(new Tab(this), { cookies: [...this.cookies] });
  }

  #store(hostname, line) {
    const [pair, name, value] = /^([^=]*)=([^;]*)/.exec(line);
    const path = /; path=([^;]*)/i.exec(line)?.[1] ?? '/';
    if (pair.length > 4096 || !this.keepsCookie(name)) return;
    this.cookies = this.cookies.filter((old) => old.hostname !== hostname || old.name !== name || old.path !== path);
    if (value && !/max-age=0/i.test(line)) this.cookies.push({ hostname, name, value, path });
  }
}
