// Arithmetic on curves. A series holds epoch n at index n - 1, and NaN where there is no value.

/** Epochs that draw like the whole series: its ends, each stretch's extremes, and those to `keep`. */
export function thin(values, points, keep = []) {
  if (values.length <= points) return Array.from(values, (_, index) => index + 1);
  const width = Math.ceil((2 * values.length) / points);
  const epochs = new Set([1, values.length, ...keep.filter((epoch) => epoch && epoch <= values.length)]);
  for (let start = 0; start < values.length; start += width) {
    let [low, high] = [start, start];
    for (let index = start; index < Math.min(start + width, values.length); index++) {
      if (values[index] < values[low]) low = index;
      if (values[index] > values[high]) high = index;
    }
    epochs.add(low + 1).add(high + 1);
  }
  return [...epochs].sort((a, b) => a - b);
}

export const at = (values, epochs) => epochs.map((epoch) => values[epoch - 1]);

/** The series, staying at its last value up to `length`. */
export const held = (values, length) => values.concat(Array(length - values.length).fill(values.at(-1)));

/** At each epoch, the mean, lowest and highest of the series that reached it. */
export function summarise(series) {
  const length = Math.max(0, ...series.map((values) => values.length));
  const [sum, count, low, high] = [0, 0, Infinity, -Infinity].map((start) => new Float64Array(length).fill(start));
  for (const values of series) {
    values.forEach((value, index) => {
      if (Number.isNaN(value)) return;
      sum[index] += value;
      count[index] += 1;
      low[index] = Math.min(low[index], value);
      high[index] = Math.max(high[index], value);
    });
  }
  return { mean: sum.map((total, index) => total / count[index]), low, high };
}
