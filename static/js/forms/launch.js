// The run form. A setting with several values or a range makes it a search, and the fits are counted as it is typed.

import { ApiError, call } from "../api.js";
import { counted, on, paced } from "../dom.js";
import { go } from "../page.js";
import { attempt, clearProblems, controlFor, showProblems } from "./problems.js";
import { meansOff, number, numberOrOff, pieces, valuesOf } from "./values.js";

const RANGE = /^(\S+?)\s*(?:to|\.\.)\s*(\S+)(\s+log)?$/i;
const TYPING_MS = 350;
// A comma before a space separates values, as does one between two decimal points. 0,5 and 1,000 are one value each.
const SEPARATOR = /;|,\s|(?<=\.\d+),(?=\d*\.)/;

const list = (text) => (meansOff(text) ? [] : pieces(text, /[,\s×x]/).map(number));

function searchOf(form, without = []) {
  const entered = Object.entries(valuesOf(form)).filter(([field]) => !without.includes(field));
  const { name, seeds, samples, sample_seed, ...given } = Object.fromEntries(entered);
  const model = form.parentElement.getAttribute("model");
  const search = { model, name, seeds, samples, sample_seed, settings: {}, grid: {}, ranges: {} };
  for (const [field, typed = ""] of Object.entries(given)) {
    const control = form.querySelector(`[name="${field}"]`);
    const { type } = control.dataset;
    const range = type === "values" && typed.match(RANGE);
    if (range) {
      search.ranges[field] = { low: number(range[1]), high: number(range[2]), log: Boolean(range[3]) };
      continue;
    }
    const single = (text) => numberOrOff(text, control);
    const values = type === "member" ? typed : type === "lists" ? pieces(typed, ";").map(list) : pieces(typed, SEPARATOR).map(single);
    if (!values.length) throw new ApiError({ errors: [{ field, message: "Give at least one value." }] });
    if (values.length > 1) search.grid[field] = values;
    else search.settings[field] = values[0];
  }
  return search;
}

const apiOf = (form) => `api/experiments/${form.parentElement.getAttribute("experiment")}`;

/** Checks come one after another, so one mistake can hide the next. Asking again without it brings them all out. */
async function preview(form, without = [], found = []) {
  let answer;
  try {
    answer = await call("POST", `${apiOf(form)}/searches/preview`, searchOf(form, without));
  } catch (error) {
    const faulty = (error.errors ?? []).map(({ field }) => controlFor(form, field)?.name).filter((name) => name && !without.includes(name));
    if (faulty.length) return preview(form, [...without, ...faulty], [...found, ...error.errors]);
    if (!found.length) throw error;
  }
  if (found.length) throw new ApiError({ errors: found });
  return answer;
}

const count = paced(async () => {
  const form = document.querySelector("launch-form form");
  if (!form) return;
  const [total, sampling] = ["#count", "#sampling"].map((id) => form.querySelector(id));
  sampling.hidden = sampling.disabled = ![...form.querySelectorAll("[data-type=values]")].some(({ value }) => RANGE.test(value.trim()));
  try {
    const { runs, fits, refusal, needed } = await preview(form);
    total.textContent = `${counted(runs, "run")}, ${counted(fits, "fit")}`;
    if (refusal) showProblems(form, new ApiError({ errors: [{ field: "", message: refusal, needed }] }));
    else clearProblems(form);
  } catch (error) {
    total.textContent = "Not ready to launch";
    showProblems(form, error);
  }
}, () => 0);

async function launch(form) {
  await preview(form);
  const search = searchOf(form);
  const { model, name, seeds, settings, grid, ranges } = search;
  const [kind, body] = Object.keys({ ...grid, ...ranges }).length ? ["searches", search] : ["runs", { model, name, seeds, ...settings }];
  const { id } = await call("POST", `${apiOf(form)}/${kind}`, body);
  await go(`${kind}/${id}`);
}

let typing;
on("input", "launch-form form", () => {
  clearTimeout(typing);
  typing = setTimeout(count, TYPING_MS);
});
on("submit", "launch-form form", (form) => {
  clearTimeout(typing);
  attempt(form, () => launch(form));
});
document.addEventListener("rendered", count);
count();
