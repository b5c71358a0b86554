import { messageOf } from '../base/errors.js';
import { ApiServerError, type ClusterLink, UNAUTHORIZED } from '../model/cluster-link.js';
import type { BackendRequest, Call, ReplySink, Transport } from '../model/transport.js';
import { headerValue, isNamed, type RawHeaders, withoutHeaders } from '../wire/headers.js';

/** As in kubectl, a request that names a user of its own keeps it. */
function missingFrom(headers: RawHeaders, credentials: RawHeaders): RawHeaders {
  const signed = headerValue(headers, 'authorization') !== undefined;
  const impersonates = headerValue(headers, 'impersonate-user') !== undefined;
  return withoutHeaders(credentials, (name) => (isNamed(name, 'authorization') ? signed : impersonates));
}

/** An app behind the API server's proxy may answer 401 too, and that must not run a credential plugin each time. */
function isOwnRefusal(status: number, headers: RawHeaders): boolean {
  return status === UNAUTHORIZED && headerValue(headers, 'content-type') === 'application/json';
}

function withHeadListener(sink: ReplySink, onHead: (status: number, headers: RawHeaders) => void): ReplySink {
  return {
    onSent: () => sink.onSent(),
    onUploaded: (bytes) => sink.onUploaded(bytes),
    onInterim: (status, reason, headers) => sink.onInterim(status, reason, headers),
    onHead(status, reason, headers) {
      onHead(status, headers);
      sink.onHead(status, reason, headers);
    },
    onData: (chunk) => sink.onData(chunk),
    onEnd: (chunk, trailers) => sink.onEnd(chunk, trailers),
    onUpgrade: (headers, stream) => sink.onUpgrade(headers, stream),
    onError: (fault, cause) => sink.onError(fault, cause),
  };
}

/** Requests to the API server. This is the only transport that has the user's credentials. */
export class ApiTransport implements Transport {
  readonly #pool: Transport;
  readonly #link: ClusterLink;

  constructor(pool: Transport, link: ClusterLink) {
    this.#pool = pool;
    this.#link = link;
  }

  send(request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    let call: Call | undefined;
    let aborted = false;
    // A plugin may have to run first.
    new Promise<RawHeaders>((resolve) => resolve(this.#link.credentials())).then(
      (credentials) => {
        if (!aborted) call = this.#sendWith(credentials, request, sink, fresh);
      },
      (error) => {
        const message = `there are no credentials for the API server: ${messageOf(error)}`;
        if (!aborted) sink.onError('unsent', new ApiServerError(message));
      },
    );
    return {
      resume: () => call?.resume(),
      abort() {
        aborted = true;
        call?.abort();
      },
    };
  }

  close(): void {
    this.#pool.close();
  }

  #sendWith(credentials: RawHeaders, request: BackendRequest, sink: ReplySink, fresh: boolean): Call {
    const usesOurs = headerValue(request.headers, 'authorization') === undefined;
    const headers = [...request.headers, ...missingFrom(request.headers, credentials)];
    const listening = withHeadListener(sink, (status, replyHeaders) => {
      if (usesOurs && isOwnRefusal(status, replyHeaders)) this.#link.rejected(credentials);
    });
    return this.#pool.send({ ...request, headers }, listening, fresh);
  }
}
