// Reads Prometheus's text format. A name with a typing mistake throws, since a 0 would let a test pass unseen.

/** A metric without samples shows no labels, so then a label need only be one that some metric has. */
const LABELS = 'code container file le namespace pod probe_type result service state version worker'.split(' ');

const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/g;
const SERIES = RegExp(`^(\\w+)(?:\\{((?:${LABEL.source},?)*)\\})?$`);

function parseSeries(series) {
  const [, name, labels = ''] = SERIES.exec(series) ?? [];
  if (!name) throw new Error(`not of the form name{label="value"}: ${series}`);
  return { name, labels: Object.fromEntries([...labels.matchAll(LABEL)].map(([, label, value]) => [label, value])) };
}

function declaredNames(text) {
  return [...text.matchAll(/^# TYPE (\w+) (\w+)$/gm)].flatMap(([, name, type]) =>
    type === 'histogram' ? [`${name}_bucket`, `${name}_sum`, `${name}_count`] : [name],
  );
}

/** The sum of the samples in `text` that match `selector`, which is `name` or `name{label="value"}`. 0 if none does. */
export function sumOf(text, selector) {
  const { name, labels } = parseSeries(selector);
  if (!declaredNames(text).includes(name)) throw new Error(`there is no metric ${name}`);
  const samples = [...text.matchAll(RegExp(`^(${name}(?:\\{.*\\})?) (\\S+)$`, 'gm'))].map(([, series, value]) => ({
    ...parseSeries(series),
    value: Number(value),
  }));
  for (const label of Object.keys(labels)) {
    const isKnown = samples.length > 0 ? samples.some((sample) => label in sample.labels) : LABELS.includes(label);
    if (!isKnown) throw new Error(`the metric ${name} has no label ${label}`);
  }
  return samples
    .filter((sample) => Object.entries(labels).every(([label, value]) => sample.labels[label] === value))
    .reduce((sum, { value }) => sum + value, 0);
}
