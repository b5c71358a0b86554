declare const normalized: unique symbol;

/**
 * A request target that is fit for a request line and begins with exactly one slash.
 * Only `normalizeTarget` makes one, and whatever writes a request line accepts nothing else.
 */
export type Target = string & { readonly [normalized]: true };

export type Scheme = 'http' | 'https';

/** What a URL asks of the gateway. Nothing in it has been looked up. */
export interface Route {
  action: 'proxy' | 'probe';
  kind: 'services' | 'pods';
  namespace: string;
  /** `[scheme:]name[:port]` as typed, percent-decoded. */
  id: string;
  scheme: Scheme | undefined;
  name: string;
  /** A name, a number, or empty. */
  port: string;
  /** The part of the path that chose the route, as the client spelt it. Empty under a service's own hostname. */
  prefix: string;
  /** What follows the prefix, query included, not yet normalized. */
  rest: string;
}
