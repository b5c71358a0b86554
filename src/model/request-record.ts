// What the inspector shows of requests. These are its routes on the admin listener:
//
//   GET    /api/v1/requests                  RequestList, filtered by a RequestQuery
//   GET    /api/v1/requests/har              the same requests as a HAR file
//   GET    /api/v1/requests/ID               RequestRecord
//   GET    /api/v1/requests/ID/curl          a shell command as text, for a captured request
//   GET    /api/v1/requests/ID/har           a HAR file
//   POST   /api/v1/requests/ID/replay        takes a Replay, and gives a ReplayResult
//   GET    /api/v1/captures                  CaptureList
//   PUT    /api/v1/captures/NAMESPACE/NAME   turns capture on, for 15 minutes or `?for=1h`, and gives the CaptureList
//   DELETE /api/v1/captures/NAMESPACE/NAME   turns it off, and gives the CaptureList
//
// An error is a `Status`, whose message is written for the user.

/** Stands where a credential was. */
export const MASK = '***masked***';

export type Header = [name: string, value: string];

/** One try at one endpoint. */
export interface AttemptSummary {
  endpoint: string;
  /** Counted from the request's `time`. */
  startMs: number;
  durationMs: number;
  /** The backend's, if a reply began. */
  status?: number | undefined;
  /** Why it failed, unless the status says it all. */
  cause?: string | undefined;
}

/** What is kept of a request without capture. It holds no query, header or body. */
export interface RequestSummary {
  id: string;
  /** When it was sent on or refused, as in RFC 3339. */
  time: string;
  method: string;
  /** As the client wrote it, without the query. A long one ends in `…`. For a `CONNECT`, it is `HOST:PORT`. */
  path: string;
  /** 101 for a tunnel, and 499 if the client left before a reply. 0 while it waits for one. */
  status: number;
  /** A status from 400 on, a reply that the backend broke off, or a gRPC error. */
  failed: boolean;
  /** It has not ended, and its backend has been silent for 2 s. When it ends, it is listed again under a new id. */
  waiting?: true | undefined;
  /** The gateway's own error, or what went wrong at the backend. */
  error?: string | undefined;
  namespace?: string | undefined;
  /** For a pod's own route, the pod's service. */
  service?: string | undefined;
  /** Only for a pod's own route. */
  pod?: string | undefined;
  user?: string | undefined;
  /** That of the last attempt. */
  endpoint?: string | undefined;
  /** Empty if the gateway answered by itself. */
  attempts: AttemptSummary[];
  durationMs: number;
  /** Known with capture or the access log, and for a reply that came in pieces. */
  firstByteMs?: number | undefined;
  /** Of the backend's body. */
  sentBytes: number;
  traceId?: string | undefined;
  /** The id of the request that this one replays. */
  replayOf?: string | undefined;
  /** Whether `/api/v1/requests/ID` has a `capture`. */
  captured: boolean;
}

export interface CapturedBody {
  /** The size of all that passed, before any decoding. */
  bytes: number;
  /** False if only its start is kept. */
  complete: boolean;
  /** The bytes that are kept, as they passed. If a field in them is masked, they are decompressed too. */
  base64: string;
  /** Those bytes decompressed, if they are UTF-8. It comes from a client or backend: show it only as text. */
  text?: string | undefined;
  /** For JSON, the text with indentation. For a form, a line for each field. */
  pretty?: string | undefined;
  /** Says what was decoded, or why something is missing. */
  note?: string | undefined;
}

export interface Capture {
  request: {
    /** The whole URL that the client asked for, with its query. */
    url: string;
    httpVersion: string;
    /** As the client sent them. */
    headers: Header[];
    body?: CapturedBody | undefined;
  };
  /** What the last attempt sent. Missing if there was none. */
  backendRequest?: { target: string; headers: Header[] } | undefined;
  /** As the backend sent it. Missing if no reply began. */
  backendReply?: { status: number; headers: Header[] } | undefined;
  /** As the client got it. Missing if the client left first. */
  reply?:
    | { status: number; headers: Header[]; trailers?: Header[] | undefined; body?: CapturedBody | undefined }
    | undefined;
  /** How a tunnel or gRPC call ended, as a sentence. A tunnel's changes when it closes. */
  outcome?: string | undefined;
}

/** What a replay sends unless it is edited. It has no masked header, and none that says who the user was. */
export interface ReplayDraft {
  method: string;
  /** The path and the query. A `MASK` in it has to be filled in or removed. */
  target: string;
  headers: Header[];
  /** Missing if there is none, or if it is not text. Unless it is edited, the captured bytes are sent, with no `MASK`. */
  body?: string | undefined;
  /** What the original had and this has not, such as `the header Authorization`. */
  leftOut: string[];
  /** Why it cannot be replayed. Missing if it can. */
  refusal?: string | undefined;
}

export interface RequestRecord extends RequestSummary {
  kind: 'Request';
  capture?: Capture | undefined;
  /** Comes with `capture`. */
  replay?: ReplayDraft | undefined;
}

/** The query parameters of a list. All are optional. */
export interface RequestQuery {
  namespace?: string;
  /** `NAMESPACE/NAME`, or a name in any namespace. */
  service?: string;
  /** `failed` (which includes `waiting`), a class such as `5xx`, or a code. Several are separated by commas. */
  status?: string;
  /** Words that must all be in the summary, in any case. */
  search?: string;
  /** A duration such as `5m`, or a time as in RFC 3339. */
  since?: string;
  /** An earlier list's `metadata.cursor`, for only the requests that have ended since. */
  after?: string;
  /** How many of the newest. 100 unless given, and at most 1000. */
  limit?: string;
}

export interface RequestList {
  kind: 'RequestList';
  apiVersion: 'v1';
  /** With `after`, `missed` counts the requests that are left out, as they are no longer kept or are over the limit. */
  metadata: { cursor: string; missed: number };
  /** Those that wait come first, and then the one that ended last. */
  items: RequestSummary[];
}

/** Edits of the `ReplayDraft`. Each field takes the place of the draft's, and none may hold `MASK`. */
export interface Replay extends Partial<Pick<ReplayDraft, 'method' | 'target' | 'headers' | 'body'>> {
  /** Needed for any method but GET, HEAD and OPTIONS. */
  confirm?: boolean;
}

/** The new request, once it has ended. */
export type ReplayResult = RequestRecord;

export interface CaptureList {
  kind: 'CaptureList';
  apiVersion: 'v1';
  /** `--inspect` is given. */
  all: boolean;
  /** False on a read-only listener, which refuses the switch and replays. */
  writable: boolean;
  /** `until` is when the switch turns itself off. Without it, capture is on by the setting `inspect`. */
  items: { namespace: string; name: string; until?: string | undefined }[];
}
