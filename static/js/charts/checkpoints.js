// The diamonds that mark the epochs whose weights are kept.

import { thousands } from "../dom.js";
import { colour, plain, runLine } from "./theme.js";

const MOST_FOLDS_LISTED = 10;

function describe(fit) {
  const hasFolds = fit.run.fits.some(({ fold }) => fold);
  return `${hasFolds ? `fold ${fit.fold + 1}: ` : ""}epoch ${thousands(fit.best_epoch)}, loss ${fit.kept_loss?.toPrecision(4)}`;
}

/** A fit that stands for several `folds` lists them. */
function label(fit) {
  const folds = (fit.folds ?? [fit]).filter(({ best_epoch }) => best_epoch).map(describe);
  if (folds.length > MOST_FOLDS_LISTED) folds.splice(MOST_FOLDS_LISTED, Infinity, "…");
  return [`${plain(fit.run.name, 60)}, seed ${fit.seed}`, ...folds].join("<br>");
}

export function checkpoints(fits, opacity = () => 1) {
  const kept = fits.filter((fit) => fit.best_epoch && fit.run.iterative);
  const trace = (members, name, symbol) => ({
    x: members.map((fit) => fit.best_epoch),
    y: members.map((fit) => fit.kept_loss),
    text: members.map(label),
    name, mode: "markers", legendgroup: name, hovertemplate: `<b>${name}</b><br>%{text}<extra></extra>`,
    marker: {
      symbol, size: 11, color: members.map((fit) => runLine(fit.run.id).color), opacity: members.map((fit) => opacity(fit.run)),
      line: { color: colour("surface"), width: symbol === "diamond" ? 1.25 : 2 },
    },
  });
  return [
    trace(kept.filter((fit) => !fit.ending), "Best so far", "diamond-open"),
    trace(kept.filter((fit) => fit.ending), "Restored checkpoint", "diamond"),
  ].filter(({ x }) => x.length);
}
