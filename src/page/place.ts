// What is chosen on the page. It stands in the URL's fragment, so that it has a link and the Back button works.

export interface Place {
  /** `NAMESPACE/NAME`, or empty. */
  service: string;
  /** A request's id, or empty. */
  request: string;
}

export function currentPlace(): Place {
  const [service = '', query] = location.hash.slice(1).split('?');
  return { service, request: new URLSearchParams(query).get('request') ?? '' };
}

export function linkTo({ service, request }: Place): string {
  return `#${service}${request && `?${new URLSearchParams({ request })}`}`;
}
