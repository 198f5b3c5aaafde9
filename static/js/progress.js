// How far each fit of a run has come, straight from the event stream.

import { counted, element, thousands } from "./dom.js";
import { live } from "./live.js";
import { morph } from "./morph.js";

const MOST_FITS_SHOWN = 5;

function meter(name, place, done, total, detail) {
  return element(
    "div",
    { className: "meter" },
    element("p", { className: "spread small" }, element("b", {}, name), element("span", {}, place)),
    element("progress", { max: total, value: done, ariaLabel: name }),
    element("p", { className: "help" }, detail),
  );
}

function fitMeter(fit, run) {
  const { max_epochs: most, patience } = run.settings;
  const name = `Seed ${fit.seed}${run.fits.length > run.seeds.length ? `, fold ${fit.fold + 1}` : ""}`;
  if (!run.iterative) return meter(name, fit.ending ? "Done." : "", fit.ending ? 1 : fit.within_epoch, 1, "");
  // Only epochs of a second or more are worth following from within.
  const within = fit.within_epoch && run.seconds >= fit.epochs_run ? ` + ${Math.floor(100 * fit.within_epoch)}%` : "";
  const place = `epoch ${thousands(fit.epochs_run)}${within} of ${thousands(most)}`;
  const waiting = patience ? `Patience left: ${thousands(patience - fit.stale)} of ${thousands(patience)}.` : "Patience is off.";
  const best = fit.best_epoch ? ` Best: epoch ${thousands(fit.best_epoch)}.` : "";
  return meter(name, place, fit.ending ? most : fit.epochs_run + fit.within_epoch, most, (fit.ending ? "Done." : waiting) + best);
}

function describe(run) {
  if (run.status === "queued") return [element("p", { className: "quiet" }, "Waiting for a worker…")];
  const training = run.fits.filter((fit) => !fit.ending);
  const done = run.fits.length - training.length;
  const parts =
    run.fits.length <= MOST_FITS_SHOWN
      ? run.fits.map((fit) => fitMeter(fit, run))
      : [
          meter("All fits", `${done} of ${counted(run.fits.length, "fit")} done`, done, run.fits.length, ""),
          ...training.slice(0, MOST_FITS_SHOWN - 1).map((fit) => fitMeter(fit, run)),
        ];
  return run.stop_requested ? [...parts, element("p", {}, "Stopping, and restoring the best weights…")] : parts;
}

document.addEventListener("trained", () => {
  const panel = document.querySelector("[data-progress] > div");
  const run = live.runs.get(Number(panel?.parentElement.dataset.progress));
  if (run) morph(panel, element("div", { className: "stack" }, ...describe(run)));
});
