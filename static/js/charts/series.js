// Arithmetic on curves. A curve has `epoch`, ascending and with gaps where the server thinned it, and a list for
// each loss. Nothing here makes up a value between two that were stored, and nothing thins.

const LISTS = ["epoch", "train_loss", "val_loss", "batch_loss"];

const build = (make) => Object.fromEntries(LISTS.map((name) => [name, make(name)]));
const placeAfter = (curve, epoch) => curve.epoch.findLastIndex((each) => each <= epoch) + 1;

export const ascending = (values) => values.filter(Number.isFinite).sort((a, b) => a - b);
export const lastEpoch = (curve) => curve.epoch.at(-1) ?? 0;
export const lossAt = (curve, epoch) => curve.val_loss[curve.epoch.indexOf(epoch)];

export function upTo(curve, epoch) {
  const end = placeAfter(curve, epoch);
  return build((name) => curve[name].slice(0, end));
}

/** The curve with `part` in place of the stretch that it covers. */
export function spliced(curve, part) {
  if (!curve || !part?.epoch.length) return curve ?? part;
  const [start, end] = [placeAfter(curve, part.epoch[0] - 1), placeAfter(curve, lastEpoch(part))];
  return build((name) => curve[name].slice(0, start).concat(part[name], curve[name].slice(end)));
}

/** The mean, lowest and highest of the fits' losses, at each epoch that is known for all that reached it. */
export function summarise(fits, series) {
  const places = fits.map(() => 0);
  const summary = { x: [], mean: [], low: [], high: [] };
  for (const epoch of Uint32Array.from(new Set(fits.flatMap((fit) => fit.epoch))).sort()) {
    const values = [];
    let isKnown = true;
    fits.forEach((fit, index) => {
      const next = fit.epoch[places[index]];
      if (next === epoch) values.push(fit[series][places[index]++]);
      else if (next !== undefined) isKnown = false;
      // If fits dropped out as they stopped, the mean would drift towards the lucky ones that went on.
      else if (fit.ending) values.push(fit[series].at(-1));
    });
    if (!isKnown) continue;
    const finite = values.filter(Number.isFinite);
    summary.x.push(epoch);
    summary.mean.push(finite.reduce((sum, value) => sum + value, 0) / finite.length);
    summary.low.push(Math.min(...finite));
    summary.high.push(Math.max(...finite));
  }
  return summary;
}
