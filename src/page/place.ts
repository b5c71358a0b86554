// What is chosen on the page. It stands in the URL's fragment, so that it has a link and the Back button works.

export interface Place {
  /** `NAMESPACE/NAME`, or empty. */
  service: string;
  /** A request's id, or empty. */
  request: string;
}

/**
 * The key if it could be a service's, and else empty. Any site can link to this page or have a request listed, and a key
 * becomes part of a route's path, from which `..` would lead to the Kubernetes API.
 */
export function serviceKey(text: string): string {
  return /^\w[\w.-]*\/\w[\w.-]*$/.test(text) ? text : '';
}

export function currentPlace(): Place {
  const [service = '', query] = location.hash.slice(1).split('?');
  const request = new URLSearchParams(query).get('request') ?? '';
  return { service: serviceKey(service), request: /^\w+-\d+$/.test(request) ? request : '' };
}

export function linkTo({ service, request }: Place): string {
  return `#${service}${request && `?${new URLSearchParams({ request })}`}`;
}
