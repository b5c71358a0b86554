// JSON that is too long to write at once, as pieces of text for `chunksInSlices`.

export const JSON_TYPE = 'application/json; charset=utf-8';

export async function* jsonArray<T>(
  items: Iterable<T> | AsyncIterable<T>,
  view: (item: T) => object = (item) => item as object,
): AsyncGenerator<string> {
  let separator = '';
  yield '[';
  for await (const item of items) {
    yield separator + JSON.stringify(view(item));
    separator = ',';
  }
  yield ']';
}

export async function* jsonRecord(entries: Iterable<[string, object]>): AsyncGenerator<string> {
  let separator = '';
  yield '{';
  for (const [key, value] of entries) {
    yield `${separator}${JSON.stringify(key)}:${JSON.stringify(value)}`;
    separator = ',';
  }
  yield '}';
}

/** A `T` whose long fields are given as the pieces of `jsonArray` or `jsonRecord`. */
export type InPieces<T> = { [Field in keyof T]: T[Field] | AsyncGenerator<string> };

export async function* jsonObject<T>(fields: InPieces<T>): AsyncGenerator<string> {
  let separator = '';
  yield '{';
  for (const [name, value] of Object.entries(fields)) {
    yield `${separator}${JSON.stringify(name)}:`;
    if (Symbol.asyncIterator in Object(value)) yield* value as AsyncGenerator<string>;
    else yield JSON.stringify(value);
    separator = ',';
  }
  yield '}';
}
